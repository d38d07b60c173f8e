"""Saves random PyTorch modules in each weight format, and imports them as a user would.

usage: imports.py BIN [COUNT]

BIN holds ffwd's programs. The modules have the seeds from 0 up to COUNT, which is 600 by default.
Each has to agree with PyTorch once the advice of every error has been followed, or be rejected with
the cause. An ordinary state dict has to need no advice.
"""

import shlex
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from exchange import run_program
from random_modules import RandomModel, SavedFile
from torch import nn
from torch.nn.utils import parametrize, prune

REMOVAL_FUNCTIONS = {
    "torch.nn.utils.parametrize.remove_parametrizations": parametrize.remove_parametrizations,
    "torch.nn.utils.remove_weight_norm": nn.utils.remove_weight_norm,
    "torch.nn.utils.remove_spectral_norm": nn.utils.remove_spectral_norm,
    "torch.nn.utils.prune.remove": prune.remove,
}


def get_advised_flags(error: str, file: SavedFile) -> dict[str, str]:
    """Returns the flags that `error` asks for. Only names that it quotes are passed."""

    def is_quoted(names: list[str]) -> bool:
        return all(f"'{name}'" in error for name in names)

    flags = {}
    for flag, names in file.scalings.items():
        if flag in error and is_quoted(names.split(",")):
            flags[flag] = names
    if "--ignore" in error and file.irrelevant_names and is_quoted(file.irrelevant_names):
        flags["--ignore"] = ",".join(file.irrelevant_names)
    if "state dicts" in error and is_quoted(["model"]):
        flags["--layers"] = "model"
    elif "--layers" in error and is_quoted(file.layer_names):
        flags["--layers"] = ",".join(file.layer_names)
    if f"--layout {file.layout}" in error:
        flags["--layout"] = file.layout
    return flags


def check_outputs(path: Path, x: torch.Tensor, expected: torch.Tensor) -> None:
    output = run_program("ffwd-bridge", "run", path, text=" ".join(map(str, x.ravel().tolist())))
    np.testing.assert_allclose(np.array(output.split(), float), expected.ravel(), 1e-4, 1e-5)


def check_import(model: RandomModel, directory: Path) -> str:
    """Returns the outcome, or raises AssertionError."""
    x = 3 * torch.randn(6, model.widths[0])
    expected = model.compute_outputs(x)
    file = model.save(directory)
    converted = directory / "converted.safetensors"
    converted.unlink(missing_ok=True)
    flags: dict[str, str] = {}
    for attempt in range(8):
        arguments = [f"{flag}={value}" for flag, value in flags.items()]
        error = run_program("ffwd-convert", file.path, converted, *arguments)
        if " as in ffwd-convert " in error:  # Only the activations are missing.
            output = run_program(*shlex.split(error.split(" as in ")[-1]))
            assert converted.exists(), output
            assert model.batch_norm is None, "a batch normalization was dropped"
            check_outputs(converted, x, expected)
            return "agreed after advice" if attempt > 0 else "agreed"
        assert not model.is_ordinary(), error
        if model.batch_norm and "'bn' is a batch normalization" in error:
            assert "load_weights" in error, error
            return "referred to load_weights"
        removals = [function for name, function in REMOVAL_FUNCTIONS.items() if name in error]
        for remove in removals:
            remove(model.reparametrized_layer, "weight")
            file = model.save(directory)
        advised_flags = {**flags, **get_advised_flags(error, file)}
        assert removals or advised_flags != flags, f"no usable advice: {error}"
        flags = advised_flags
    raise AssertionError(f"the advice is circular: {error}")


def check_load_weights(model: RandomModel, directory: Path) -> str:
    """Fills a described network from a file whose tensors have PyTorch's names."""
    x = 3 * torch.randn(6, model.widths[0])
    file = model.save(directory)
    filled = directory / "filled.safetensors"
    widths = " ".join(map(str, model.widths))
    flags = [f"{flag}={names}" for flag, names in file.scalings.items()]
    flags += [f"--ignore={name}" for name in file.irrelevant_names]
    flags += ["--batch-norm"] if model.batch_norm else []
    error = run_program("ffwd-bridge", "fill", file.path, filled, *flags, text=widths)
    if error:
        assert not model.is_ordinary() and "in .layers" in error, error
        flags += file.layer_names
        flags += ["model.bn" if model.has_ema else "bn"] if model.batch_norm else []
        output = run_program("ffwd-bridge", "fill", file.path, filled, *flags, text=widths)
        assert not output, output
    check_outputs(filled, x, model.compute_outputs(x))
    return "load_weights agreed after advice" if error else "load_weights agreed"


def main() -> None:
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 600
    torch.set_num_threads(1)
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as directory, torch.no_grad():
        for seed in range(count):
            model = RandomModel(seed)
            outcomes["ordinary"] += model.is_ordinary()
            try:
                outcomes[check_import(model, Path(directory))] += 1
                if model.file_format != "renamed npz":
                    outcomes[check_load_weights(model, Path(directory))] += 1
            except AssertionError as error:
                outcomes["failed"] += 1
                print(f"FAILED seed {seed}, {model.file_format}, {model.names}: {error}")
    print(f"{count} random modules:", dict(outcomes))
    if outcomes["failed"]:
        sys.exit(f"{outcomes['failed']} modules were imported wrongly, or not at all")


if __name__ == "__main__":
    main()
