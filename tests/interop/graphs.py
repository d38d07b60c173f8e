"""Networks with branches from both of PyTorch's exporters, and files of weights.

usage: graphs.py BIN [DATA]

BIN holds ffwd's programs. DATA holds published models, in graphs/ and weights/.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from exchange import Function, compare_outputs, failures, random, report_result, run_program
from torch import nn


class Composite(nn.Module):
    def __init__(self, forward_function: Callable[..., torch.Tensor], *parts: nn.Module) -> None:
        super().__init__()
        self.forward_function = forward_function
        self.parts = nn.ModuleList(parts)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.forward_function(x, *self.parts)


def make_branch() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 20), nn.GELU(), nn.Linear(20, 8))


def make_pre_norm(norm: nn.Module) -> nn.Module:
    return Composite(lambda x, n, f: x + f(n(x)), norm, make_branch())


def make_post_norm() -> nn.Module:
    return Composite(lambda x, n, f: n(x + f(x)), nn.LayerNorm(8), make_branch())


def apply_gate(z: torch.Tensor) -> torch.Tensor:
    a, b = z.chunk(2, dim=-1)
    return a * nn.functional.silu(b)


def make_bodies() -> dict[str, list[nn.Module]]:
    """Each body has 8 inputs and 8 outputs."""
    indices = torch.tensor([0, 0, 3])
    rms = Function(lambda z: z * torch.rsqrt(z.pow(2).mean(-1, keepdim=True) + 1e-6))
    return {
        "pre-norm": [
            make_pre_norm(nn.LayerNorm(8)),
            make_pre_norm(nn.LayerNorm(8)),
            nn.LayerNorm(8),
        ],
        "post-norm": [nn.ReLU(), make_post_norm(), make_post_norm()],
        "decomposed RMS norm": [nn.Tanh(), make_pre_norm(rms)],
        "RMS norm": [make_pre_norm(nn.RMSNorm(8))],
        "skip after an activation": [
            nn.ReLU(),
            Composite(lambda x, f: (x + f(x)).relu(), make_branch()),
        ],
        "batch norm after a sum": [make_pre_norm(nn.Identity()), nn.BatchNorm1d(8), nn.Mish()],
        "gate": [nn.Linear(8, 16), Function(apply_gate)],
        "per-unit PReLU": [nn.PReLU(8)],
        "slices": [
            Function(
                lambda z: torch.cat([z[:, 5:].tanh(), z.index_select(1, indices), z[:, 1:4:2]], 1)
            )
        ],
        "unit length": [Function(nn.functional.normalize)],
        "squared ReLU": [Function(lambda z: z.relu().square())],
        "minimum of twins": [
            Composite(lambda x, f, g: torch.minimum(f(x), g(x)), make_branch(), make_branch())
        ],
        "minimum over features": [Function(lambda z: z - z.min(1, keepdim=True).values)],
        "dueling head": [
            Composite(lambda x, v: v(x) + x - x.mean(1, keepdim=True), nn.Linear(8, 1))
        ],
    }


def check_graph(
    description: str, path: Path, x: np.ndarray, y: np.ndarray, flags: list[str], directory: Path
) -> None:
    native, reexported = directory / "copy.safetensors", directory / "copy.onnx"
    output_text = run_program("ffwd-convert", path, native, *flags) + run_program(
        "ffwd-convert", native, reexported
    )
    if output_text:
        return report_result(description, False, output_text)
    compare_outputs(description, native, x, y)
    compare_outputs("  ONNX round trip", reexported, x, y)
    compare_outputs(
        "  exported, in ONNX Runtime",
        native,
        x,
        onnxruntime.InferenceSession(reexported).run(None, {"input": x})[0],
    )
    # Concatenated outputs may include a softmax, and then have no default cost.
    command = "regress" if any("," in flag for flag in flags) else "tune"
    cost_ratio = run_program(
        "ffwd-bridge", command, native, text=" ".join(map(str, x.ravel().tolist()))
    )
    return report_result(
        "  fine-tuned", cost_ratio[0].isdigit() and float(cost_ratio) < 0.9, cost_ratio
    )


def check_exporters(directory: Path) -> None:
    x = torch.randn(12, 5)
    indices = torch.randint(7, (12, 2))
    models = {
        name: nn.Sequential(nn.Linear(5, 8), *body, nn.Linear(8, 3))
        for name, body in make_bodies().items()
    }
    parts = nn.Linear(5, 8), nn.Linear(13, 3)
    models["appended inputs"] = nn.Sequential(
        Composite(lambda x, f, g: g(torch.cat([f(x).relu(), x], -1)), *parts)
    )
    models["embedding"] = nn.Sequential(
        Composite(
            lambda x, e: torch.cat([e(x[:, :2].long()).flatten(1), x[:, 2:]], 1), nn.Embedding(7, 3)
        ),
        nn.Linear(9, 3),
    )
    exporters: list[dict[str, Any]] = [
        {"dynamo": False, "opset_version": 13, "dynamic_axes": {"x": [0]}},
        {"dynamo": False, "opset_version": 17},
        {"dynamo": True, "opset_version": 18, "dynamic_shapes": ({0: "batch"},)},
        {"dynamo": True, "opset_version": 23},
    ]
    for name, model in models.items():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) / 5
        inputs = torch.cat([indices, x[:, 2:]], 1) if name == "embedding" else x
        model(inputs if name == "embedding" else 3 * x + 1)  # moves the running statistics
        model.eval()
        for options in exporters:
            if ("RMS" in name and "decomposed" not in name and not options["dynamo"]) or (
                "norm" not in name and options["opset_version"] in (17, 23)
            ):
                continue
            path = directory / "torch.onnx"
            torch.onnx.export(model, (inputs,), path, input_names=["x"], verbose=False, **options)
            description = f"{name}, opset {options['opset_version']}"
            check_graph(description, path, inputs.numpy(), model(inputs).numpy(), [], directory)


def check_integer_input(directory: Path) -> None:
    model = nn.Sequential(nn.Embedding(7, 3), nn.Linear(3, 2)).eval()
    indices = torch.randint(7, (12,))
    path = directory / "embedding.onnx"
    torch.onnx.export(model, (indices,), path, dynamic_shapes=({0: "batch"},), verbose=False)
    x = indices[:, None].float().numpy()
    check_graph("a vector of indices", path, x, model(indices).numpy(), [], directory)


def check_regressions(directory: Path) -> None:
    for path in sorted((Path(__file__).parent.parent / "faults/onnx_branches").glob("*.onnx")):
        session = onnxruntime.InferenceSession(path)
        (port,) = session.get_inputs()
        outputs = [output.name for output in session.get_outputs()]
        x = random.normal(size=(24, port.shape[-1])).astype(np.float32)
        samples = x if len(port.shape) == 1 else x[:, None]
        y = np.array([np.hstack(session.run(outputs, {port.name: sample})) for sample in samples])
        check_graph(path.name, path, x, y, ["--output", ",".join(outputs)], directory)


def create_session(path: Path) -> onnxruntime.InferenceSession:
    """ONNX Runtime refuses a batch norm between transposes, so those become identities."""
    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type == "Transpose" and "batch_norm" in path.name:
            node.op_type = "Identity"
    return onnxruntime.InferenceSession(model.SerializeToString())


def check_published(data: Path, directory: Path) -> None:
    selected_outputs = {
        "godot_jumper": ["output"],
        "unity_3dball": ["deterministic_continuous_actions"],
    }
    for path in sorted((data / "graphs").glob("*.onnx")):
        session = create_session(path)
        outputs = selected_outputs.get(path.stem, [port.name for port in session.get_outputs()])
        first, *unused = session.get_inputs()
        x = random.normal(size=(24, first.shape[1]))
        if path.stem == "qlknn_7_11":  # Near zero its plasma is stable, and every output is zero.
            x = (1 + x / 4) * [7, 7, 2, 2, 3, 1.5, 0.5, 1, -1.5, 0.8]
        rows = x.astype(np.float32)
        unused_inputs = {port.name: np.zeros(1, np.float32) for port in unused}
        y = np.array(
            [
                np.hstack(session.run(outputs, {first.name: row[None], **unused_inputs}))
                for row in rows
            ]
        )
        check_graph(path.name, path, rows, y, ["--output", ",".join(outputs)], directory)

    for path in sorted((data / "weights").iterdir()):
        state = np.load(path) if path.suffix == ".npz" else torch.load(path, map_location="cpu")
        arrays = [np.asarray(value, np.float64) for value in state.values()]
        x = y = random.normal(size=(8, arrays[0].shape[1]))
        for weights, biases in zip(arrays[::2], arrays[1::2], strict=True):
            y = np.tanh(y @ weights.T + biases)
        activations = ",".join(["tanh"] * (len(arrays) // 2))
        run_program(
            "ffwd-convert",
            path,
            directory / f"{path.stem}.safetensors",
            "--activations",
            activations,
        )
        compare_outputs(path.name, directory / f"{path.stem}.safetensors", x, y)


with tempfile.TemporaryDirectory() as temp_directory, torch.no_grad():
    check_exporters(Path(temp_directory))
    check_integer_input(Path(temp_directory))
    check_regressions(Path(temp_directory))
    if len(sys.argv) > 2:
        check_published(Path(sys.argv[2]), Path(temp_directory))
sys.exit(f"{len(failures)} failed" if failures else 0)
