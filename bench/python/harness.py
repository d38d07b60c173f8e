"""Data, initial weights and timing for the Python peers."""

import gzip
import os
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from workloads import WORKLOADS, Workload

RANDOM = np.random.default_rng(0)
WORKLOAD, PRECISION = sys.argv[1:]


def read_mnist(kind: str, header: int) -> np.ndarray:
    path = next(Path(os.environ["MNIST_DIR"]).rglob(f"train-{kind}*ubyte.gz"))
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8)[header:]


def make_data(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """Returns inputs and targets, one sample per row. Sparse inputs are word indices."""
    if workload.word_count:
        words = (
            workload.sizes[0] ** RANDOM.random((workload.sample_count, workload.word_count))
        ).astype(np.int64) - 1
        return words, np.identity(workload.sizes[-1], np.float32)[words[:, 0] % workload.sizes[-1]]
    if workload.sizes[0] == 784:
        inputs = read_mnist("images", 16).reshape(-1, 784) / np.float32(255)
        targets = np.identity(10, np.float32)[read_mnist("labels", 8)]
        return inputs[: workload.sample_count], targets[: workload.sample_count]
    dense = RANDOM.standard_normal((workload.sample_count, workload.sizes[0]), np.float32)
    return dense, (1 + np.sin(dense[:, : workload.sizes[-1]])) / 2


def make_layers(workload: Workload) -> list[tuple[np.ndarray, np.ndarray]]:
    return [
        (RANDOM.normal(0, shape[0] ** -0.5, shape).astype("f4"), np.zeros(shape[1], "f4"))
        for shape in workload.shapes
    ]


def main(prepare: Callable[[Workload], Callable[[], object]]) -> None:
    """Prints the milliseconds of one pass, measured as ffwd-bench does."""
    one_pass = prepare(WORKLOADS[WORKLOAD])
    one_pass()
    print(timeit.timeit(one_pass, number=3) / 3 * 1000)
