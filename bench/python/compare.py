"""Times ffwd and the installed peers, interleaved, and prints the ratios as Markdown tables."""

import argparse
import json
import math
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from workloads import WORKLOADS

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
# For each peer in Python: the variable that names its interpreter, and its packages.
PYTHON_PEERS = {
    "jax": ("FFWD_JAX_PYTHON", "jax"),
    "torch": ("FFWD_TORCH_PYTHON", "torch"),
    "onnxruntime": ("FFWD_ONNX_PYTHON", "onnxruntime onnx"),
}
DENSE_WORKLOADS = ("classic", "tutorial", "deep", "surrogate", "wide")


@dataclass(frozen=True)
class Comparison:
    """One table."""

    task: str
    workloads: tuple[str, ...]
    peers: tuple[str, ...]
    precision: str = "float"
    peer_precision: str | None = None  # if it is not ffwd's


COMPARISONS = {
    "train": Comparison("train", (*DENSE_WORKLOADS, "residual"), ("eigen", "jax")),
    "predict": Comparison("predict", DENSE_WORKLOADS, ("eigen", "onnxruntime")),
    "sparse": Comparison(
        "train", ("classic-sparse", "words", "words-10x"), ("eigen", "jax", "torch")
    ),
    "derivatives": Comparison("train", ("forces", "poisson"), ("jax",)),
    "bfloat16": Comparison("train", DENSE_WORKLOADS, ("torch",), "bfloat16"),
    "int16": Comparison("train", DENSE_WORKLOADS, ("eigen", "jax"), "int16", "float"),
    "int8": Comparison("predict", DENSE_WORKLOADS, ("onnxruntime",), "int8"),
}
# These programs time any peers themselves, and print their own tables. Each has its arguments.
PROGRAMS = {
    "small": [],
    "gemm": [],
    "sweep": ["--first", "1000", "--count", "70"],
    "latency": [],
    "interfaces": [],
    "features": [],
    "fit": [],
    "time-to-error": [],
    "exported-c": ["exported-c"],  # a directory
}
EQUATIONS = ("burgers", "heat", "noisy-heat", "helmholtz", "kovasznay")
TASKS = [*COMPARISONS, *PROGRAMS, "graphs", "equations", "poisson-solver"]


def run_pinned(command: list[str], cores: int) -> str:
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    pinned = ["taskset", "-c", ",".join(map(str, allowed)), *command]
    return subprocess.run(pinned, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_benchmark(programs: Path, name: str, cores: int) -> dict[str, Any]:
    flags = [f"--benchmark_filter=^{name}", "--benchmark_format=json"]
    return json.loads(run_pinned([str(programs / "ffwd-bench"), *flags], cores))["benchmarks"][0]


@cache
def find_interpreter(peer: str) -> str | None:
    """Returns None if the peer's packages cannot be imported."""
    variable, packages = PYTHON_PEERS[peer]
    python = os.environ.get(variable, sys.executable)
    imports = "import " + packages.replace(" ", ", ")
    if subprocess.run([python, "-c", imports], capture_output=True).returncode == 0:
        return python
    print(f"No {peer}: `pip install {packages}`, and set {variable} to that Python.\n")
    return None


def measure_time(
    programs: Path, comparison: Comparison, name: str, runner: str, cores: int
) -> float:
    """Returns milliseconds, or infinity for a peer that cannot run this workload."""
    if runner in comparison.peers and runner not in WORKLOADS[name].peers:
        return math.inf
    if runner not in PYTHON_PEERS:
        return run_benchmark(programs, f"{comparison.task}/{name}/{runner}", cores)["real_time"]
    script = str(SCRIPT_DIRECTORY / f"{runner}_peer.py")
    precision = comparison.peer_precision or comparison.precision
    return float(run_pinned([str(find_interpreter(runner)), "-B", script, name, precision], cores))


def print_table(options: argparse.Namespace, title: str, peak: float) -> None:
    comparison = COMPARISONS[title]
    peers = [
        peer for peer in comparison.peers if peer not in PYTHON_PEERS or find_interpreter(peer)
    ]
    ffwd_runners = ["ffwd"] if comparison.precision == "float" else [comparison.precision, "ffwd"]
    columns = [
        f"{title}, ms",
        "cores",
        "ffwd",
        *["ffwd in float"] * (len(ffwd_runners) - 1),
        *peers,
    ]
    columns += ["best peer ÷ ffwd"] + ["share of peak"] * (title == "train")
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for cores, name in product(options.cores, comparison.workloads):
        if name not in options.workloads:
            continue
        rounds = [
            [
                measure_time(options.programs, comparison, name, runner, cores)
                for runner in [*ffwd_runners, *peers]
            ]
            for _ in range(options.rounds)
        ]
        times = [min(runner_times) for runner_times in zip(*rounds, strict=True)]
        cells = [name, str(cores), *(f"{t:.1f}" for t in times)]
        cells.append(f"{min(times[len(ffwd_runners) :], default=math.inf) / times[0]:.2f}")
        if title == "train":
            flops = WORKLOADS[name].training_flops / (times[0] / 1000)
            cells.append(f"{flops / (peak * cores):.0%}")
        print("| " + " | ".join(cells).replace("inf", "") + " |", flush=True)
    print()


def print_solver_times(options: argparse.Namespace) -> None:
    """Each runner prints its seconds, its iterations and its error."""
    commands = {"ffwd": [str(options.programs / "ffwd-poisson")]}
    if python := find_interpreter("jax"):
        commands["jax"] = [python, "-B", str(SCRIPT_DIRECTORY / "jax_poisson.py")]
    print("| poisson-solver | seed | seconds | iterations | error |\n" + "|---" * 5 + "|")
    for seed, runner in product(range(options.rounds), commands):
        cells = run_pinned([*commands[runner], str(seed)], 1).split()
        print("| " + " | ".join([runner, str(seed), *cells]) + " |", flush=True)
    print()


def print_graph_times(options: argparse.Namespace) -> None:
    """Each runner prints a line for each model, with its microseconds per step."""
    program = str(options.programs / "ffwd-graphs")
    commands = {"ffwd": [program, "models"]}
    if python := find_interpreter("jax"):
        commands["jax"] = [python, "-B", str(SCRIPT_DIRECTORY / "jax_graphs.py")]
    for _, runner in product(range(options.rounds), commands):
        print(runner, *run_pinned(commands[runner], 1).split(), flush=True)
    print(run_pinned([program, "layers"], 1))


def print_equation_times(options: argparse.Namespace) -> None:
    print("problem, seed, seconds, iterations, error")
    for problem, seed in product(EQUATIONS, range(options.rounds)):
        command = [str(options.programs / "ffwd-equations"), problem, str(seed)]
        print(problem, seed, run_pinned(command, 1), end="", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("programs", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument(
        "--cores", nargs="+", type=int, default=sorted({1, len(os.sched_getaffinity(0))})
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.programs = options.programs.resolve()
    os.chdir(options.programs.parent)

    peak = max(run_benchmark(options.programs, "peak", 1)["flops"] for _ in range(3))
    print(f"One core's measured peak: {peak / 1e9:.0f} GFLOP/s\n")
    for task in options.tasks:
        if task in PROGRAMS:
            print(run_pinned([str(options.programs / f"ffwd-{task}"), *PROGRAMS[task]], 1))
        elif task == "graphs":
            print_graph_times(options)
        elif task == "equations":
            print_equation_times(options)
        elif task == "poisson-solver":
            print_solver_times(options)
        else:
            print_table(options, task, peak)


if __name__ == "__main__":
    main()
