"""Checks that ffwd agrees with ONNX Runtime on each random ONNX graph, or rejects it.

usage: agreement.py BIN [COUNT]

BIN holds ffwd's programs. The graphs have the seeds from 0 up to COUNT, which is 1000 by default.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
from random_graphs import INPUT_SIZE, Graph


def run_onnx_runtime(graph: Graph, x: np.ndarray, run_count: int) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # The graph optimizer also fuses activations, with looser tolerances.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(graph.model.SerializeToString(), options)
    return np.array([session.run(None, {"x": x})[0].ravel() for _ in range(run_count)], np.float64)


def classify_graph(bridge: Path, seed: int, path: Path) -> str:
    graph = Graph(seed)
    path.write_bytes(graph.model.SerializeToString())
    sizes = [0, 1, 1, 3, 30, *np.logspace(-9, 9, 19)]
    x = (np.random.default_rng(seed).normal(size=(INPUT_SIZE, len(sizes))) * sizes).T.astype(
        np.float32
    )
    text = " ".join(map(str, x.ravel().tolist()))
    process = subprocess.run([bridge, "run", path], input=text, text=True, capture_output=True)
    if process.returncode != 0:
        return (
            "rejected" if process.returncode == 1 and "cannot load" in process.stderr else "wrong"
        )

    actual = np.array(process.stdout.split(), float)
    expected = run_onnx_runtime(graph, x, 1)[0]
    noise_bound = np.abs(run_onnx_runtime(Graph(seed, noisy=True), x, 16) - expected).max(axis=0)
    # Skips samples that overflow, and outputs that rounding noise dominates.
    finite = (
        np.isfinite(noise_bound).reshape(len(x), -1).all(axis=1).repeat(noise_bound.size // len(x))
    )
    comparable = finite & (noise_bound < np.maximum(np.abs(expected), 1e-3))
    if actual.shape != expected.shape or not np.all(
        (np.abs(actual - expected) <= 3 * noise_bound)[comparable]
    ):
        return "wrong"
    return (
        "agreed"
        if np.any(noise_bound[comparable] < 1e-4 * np.abs(expected[comparable]))
        else "too noisy"
    )


def main() -> None:
    bridge = Path(sys.argv[1]) / "ffwd-bridge"
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as temp_directory, np.errstate(all="ignore"):
        outcomes = [
            classify_graph(bridge, seed, Path(temp_directory) / "graph.onnx")
            for seed in range(count)
        ]
    failed_seeds = [seed for seed in range(count) if outcomes[seed] == "wrong"]
    for seed in failed_seeds[:10]:
        print(f"FAILED seed {seed}:", *(node.op_type for node in Graph(seed).nodes))
    print(f"{count} random graphs:", dict(Counter(outcomes)))
    if failed_seeds:
        sys.exit(f"{len(failed_seeds)} graphs loaded and gave other values, or crashed")
    if outcomes.count("agreed") < count / 2:
        sys.exit("fewer than half of the graphs loaded and could be compared")


if __name__ == "__main__":
    main()
