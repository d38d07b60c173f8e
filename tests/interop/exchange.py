"""Helpers for the interop scripts, whose first argument is the directory of ffwd's programs."""

import logging
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import nn

BIN = Path(sys.argv[1])
random = np.random.default_rng(0)
failures: list[str] = []


class Function(nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return self.function(z)


def run_program(name: str, *arguments: Any, text: str = "") -> str:
    """Returns the program's standard output and standard error."""
    command = [BIN / name, *arguments]
    return subprocess.run(
        command,
        input=text,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    ).stdout


def report_result(description: str, passed: bool, detail: str = "") -> None:
    print(f"{'ok    ' if passed else 'FAILED'} {description} {detail.strip()}")
    if not passed:
        failures.append(description)


def compare_outputs(description: str, model: Path, x: np.ndarray, expected: np.ndarray) -> None:
    output_text = run_program(
        "ffwd-bridge", "run", model, text=" ".join(map(str, x.ravel().tolist()))
    )
    if "cannot load" in output_text:
        return report_result(description, False, output_text)
    error = (
        np.abs(np.array(output_text.split(), float) - expected.ravel()).max()
        / np.abs(expected).max()
    )
    return report_result(description, error < 1e-5, f"{error:.1e}")


warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
onnxruntime.set_default_logger_severity(3)
torch.manual_seed(0)
