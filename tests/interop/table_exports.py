"""Checks on random tables that the C and ONNX exports give what `ffwd-tabular predict` gives.

usage: table_exports.py BIN [COUNT]

BIN holds ffwd's programs. The tables have the seeds from 0 up to COUNT, which is 24 by default.
The inputs of an export are built from their names alone, as a user would build them.
"""

import csv
import ctypes
import datetime
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

ROW_COUNT = 120
EPOCH = datetime.datetime(1970, 1, 1)
Row = dict[str, str]

C_WRAPPER = """
#include "model.h"
const char *get_input_name(int i) { return model_input_name(i); }
const char *get_output_name(int i) { return model_output_name(i); }
void predict(const void *input, void *output) { model_predict(input, output); }
"""


def make_table(seed: int) -> tuple[list[Row], list[str]]:
    """Returns the rows and the target names. The seed selects the law, offsets and gaps."""
    random = np.random.default_rng(seed)
    a, b = random.uniform(size=(2, ROW_COUNT))
    material = random.integers(3, size=ROW_COUNT)
    hours = random.integers(24 * 30, size=ROW_COUNT)
    laws = [
        a + 2 * b + material,
        np.sin(3 * a) * b + material / 3,
        np.exp(8 * a + b),
        (a > 0.5) + b + random.normal(size=ROW_COUNT) / 3,
    ]
    y = laws[seed % 4] * random.choice([1, 1, 1e-38]) if seed % 3 else laws[seed % 4] + 1e7
    columns = {
        "a": (a * random.choice([1, 1e4, 1e-30]) if seed % 5 else a * 100 + 1.7e9).tolist(),
        "b": (b - 0.5).tolist(),
        "material": [["Brass", "Steel", "TiN"][i] for i in material],
        "y": y.tolist() if seed % 8 != 7 else [["low", "high"][int(x > 1)] for x in laws[3]],
    }
    if seed % 3 == 1:
        start = datetime.datetime(2024, 3, 1)
        columns["when"] = [(start + datetime.timedelta(hours=int(h))).isoformat() for h in hours]
    if seed % 8 == 2:
        columns["z"] = (a - b).tolist()
    rows = [{name: str(cells[i]) for name, cells in columns.items()} for i in range(ROW_COUNT)]
    targets = [name for name in columns if name in "yz"]
    for name in columns:
        if name not in targets and random.uniform() < 0.3:
            for row in rows[random.integers(9) :: 30]:
                row[name] = ""
    return rows, targets


def get_input(name: str, row: Row) -> float:
    column, _, category = name.partition(" is ")
    if category:
        return float(row[column] == ("" if category == "missing" else category))
    column, _, feature = name.partition(": ")
    if not row[column]:
        return 0
    if not feature:
        return float(row[column])
    date = datetime.datetime.fromisoformat(row[column])
    return {
        "whole days since 1970": (date - EPOCH).days,
        "weekday, from Monday as 0": date.weekday(),
        "hour": date.hour,
    }[feature]


def run_program(name: str, *arguments: str | Path) -> str:
    command = [Path(sys.argv[1]) / name, *arguments]
    return subprocess.run(command, check=True, text=True, capture_output=True).stdout


def check_table(seed: int, directory: Path) -> bool:
    rows, targets = make_table(seed)
    data, model = directory / "data.csv", directory / "model.safetensors"
    with data.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    flags = [f"--target={','.join(targets)}", f"--model={model}", "--effort=0.1", "--threads=1"]
    recipe = run_program("ffwd-tabular", "train", data, *flags).split("recipe: ")[1].split("\n")[0]
    output = run_program("ffwd-tabular", "predict", model, data)
    predictions = list(csv.DictReader(io.StringIO(output)))
    for name in ("model.onnx", "model.h"):
        run_program("ffwd-convert", model, directory / name)

    session = onnxruntime.InferenceSession(directory / "model.onnx")
    notes = session.get_modelmeta().custom_metadata_map
    input_names = notes["input_names"].splitlines()
    output_names = notes["output_names"].splitlines()
    scalar = np.float64 if "double" in session.get_inputs()[0].type else np.float32
    inputs = np.array([[get_input(name, row) for name in input_names] for row in rows], scalar)
    expected = np.array(
        [
            [row.get(name) or row[f"predicted {name}"] for name in output_names]
            for row in predictions
        ],
        np.float64,
    )

    command: list[str | Path] = ["cc", "-shared", "-fPIC", "-I", directory, "-xc", "-", "-lm"]
    subprocess.run(
        [*command, "-o", directory / f"{seed}.so"], input=C_WRAPPER, text=True, check=True
    )
    library = ctypes.CDLL(str(directory / f"{seed}.so"))
    library.get_input_name.restype = library.get_output_name.restype = ctypes.c_char_p
    c_names = [library.get_input_name(i).decode() for i in range(len(input_names))]
    c_names += [library.get_output_name(i).decode() for i in range(len(output_names))]
    c_outputs = np.zeros(expected.shape, scalar)
    for x, y in zip(inputs, c_outputs, strict=True):
        library.predict(ctypes.c_void_p(x.ctypes.data), ctypes.c_void_p(y.ctypes.data))

    error = max(
        float((np.abs(outputs - expected) / np.ptp(expected, axis=0)).max())
        for outputs in (c_outputs, session.run(None, {"input": inputs})[0])
    )
    print(f"table {seed}: {recipe}, {scalar.__name__}, error {error:.1e} of the range")
    return error < 1e-5 and c_names == input_names + output_names


with tempfile.TemporaryDirectory() as temp_directory:
    seeds = range(int(sys.argv[2]) if len(sys.argv) > 2 else 24)
    failures = [seed for seed in seeds if not check_table(seed, Path(temp_directory))]
sys.exit(f"tables {failures} failed" if failures else 0)
