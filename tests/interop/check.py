"""Exchanges models with the real PyTorch, scikit-learn and ONNX Runtime, in both directions.

usage: check.py BIN [DIRECTORY]

BIN holds ffwd's programs. Every .onnx file under DIRECTORY is compared too.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import safetensors.torch
import skl2onnx
import torch
from exchange import Function, compare_outputs, failures, random, report_result, run_program
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from torch import nn

# With the parameters that ffwd-bridge gives them.
ACTIVATIONS = {
    "identity": nn.Identity(),
    "sigmoid": nn.Sigmoid(),
    "tanh": nn.Tanh(),
    "relu": nn.ReLU(),
    "leaky-relu": nn.LeakyReLU(0.25),
    "elu": nn.ELU(0.5),
    "selu": nn.SELU(),
    "gelu": nn.GELU(),
    "gelu-tanh": nn.GELU("tanh"),
    "silu": nn.SiLU(),
    "softplus": nn.Softplus(),
    "exponential": Function(torch.exp),
    "sine": Function(lambda z: torch.sin(2 * z)),
    "clip": nn.Hardtanh(-0.5, 0.75),
    "mish": nn.Mish(),
    "softsign": nn.Softsign(),
    "hard-swish": nn.Hardswish(),
    "softmax": nn.Softmax(1),
    "log-softmax": nn.LogSoftmax(1),
}


# Equivalent forms that export to other operators.
EQUIVALENT_FORMS = {
    "clamp": Function(lambda z: z.clamp(min=0)),
    "prelu": nn.PReLU(),
    "relu6": nn.ReLU6(),
    "softplus with a beta": nn.Softplus(3),
    "quick gelu": Function(lambda z: z * torch.sigmoid(1.702 * z)),
    "clamped tanh": Function(lambda z: torch.tanh(z).clamp(-1, 1)),
    "a view by the batch size": Function(lambda z: z.relu().view(z.size(0), -1)),
}


def get_hidden_activation(name: str) -> nn.Module:
    return nn.Tanh() if name.endswith("softmax") else ACTIVATIONS[name]


def run_onnx_runtime(path: Path, x: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(path)
    y = session.run(None, {session.get_inputs()[0].name: x})[-1]
    return np.array([list(row.values()) for row in y]) if isinstance(y, list) else y


def check_from_ffwd(directory: Path) -> None:
    run_program("ffwd-bridge", "make", directory)
    models = sorted(directory.glob("*.safetensors"))
    report_result("ffwd wrote its models", len(models) > 4 * len(ACTIVATIONS))
    for path in models:
        name, scaling, scalar, _ = path.name.split(".")
        x = random.normal(size=(8, 3)).astype(np.float32 if scalar == "float" else np.float64)
        if scaling == "indices":
            x[:, :2] = random.integers(5, size=(8, 2))
            invalid = np.array([[index, 0, 0] for index in (-1, 0.5, 5, 1e30, np.nan)], x.dtype)
            y = run_onnx_runtime(path.with_suffix(".onnx"), invalid)
            report_result(f"{path.stem}: an invalid index gives NaN", bool(np.isnan(y).all()))
        onnx.checker.check_model(path.with_suffix(".onnx"), full_check=True)
        compare_outputs(
            f"{path.stem} in ONNX Runtime", path, x, run_onnx_runtime(path.with_suffix(".onnx"), x)
        )
        if scaling in ("layered", "indices"):
            continue
        model = nn.Sequential(
            nn.Linear(3, 9), get_hidden_activation(name), nn.Linear(9, 4), ACTIVATIONS[name]
        ).double()
        unused = model.load_state_dict(
            safetensors.torch.load_file(path), strict=False
        ).unexpected_keys
        if scaling == "scaled":
            report_result(
                f"{path.stem}: PyTorch notices the scaling", "input_scaling.mean" in unused
            )
        else:
            compare_outputs(
                f"{path.stem} in PyTorch", path, x, model(torch.tensor(x).double()).numpy()
            )


def check_from_torch(directory: Path) -> None:
    x = torch.randn(8, 2, 3)
    for name, activation in ACTIVATIONS.items():
        model = nn.Sequential(
            nn.Flatten(),
            nn.Linear(6, 40),
            nn.BatchNorm1d(40),
            get_hidden_activation(name),
            nn.Dropout(),
            nn.Linear(40, 5, bias=False),
            activation,
        )
        model(3 * x + 1)  # moves the running statistics
        model.eval()
        for dynamo in (False, True):
            path = directory / f"torch-{name}-{dynamo}.onnx"
            torch.onnx.export(model, (x,), path, dynamo=dynamo, verbose=False)
            compare_outputs(
                f"{name} from torch.onnx, dynamo={dynamo}", path, x.numpy(), model(x).numpy()
            )

    # Before opset 20, Gelu is decomposed.
    for name, activation in {
        **EQUIVALENT_FORMS,
        "gelu": nn.GELU(),
        "gelu-tanh": nn.GELU("tanh"),
    }.items():
        model = nn.Sequential(nn.Flatten(), nn.Linear(6, 9), activation, nn.Linear(9, 2)).eval()
        path = directory / "spelled.onnx"
        exporters: list[dict[str, Any]] = [
            {"dynamo": False, "opset_version": 13, "dynamic_axes": {"x": [0]}},
            {"dynamo": True, "opset_version": 18, "dynamic_shapes": ({0: "batch"},)},
        ]
        for options in exporters:
            torch.onnx.export(model, (x,), path, input_names=["x"], verbose=False, **options)
            description = f"{name} from torch.onnx, opset {options['opset_version']}"
            compare_outputs(description, path, 10 * x.numpy(), model(10 * x).numpy())

    for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
        model = nn.Sequential(nn.Linear(6, 6), nn.ReLU(), nn.Linear(6, 2)).to(dtype)
        safetensors.torch.save_file(model.state_dict(), directory / "torch.safetensors")
        run_program(
            "ffwd-convert",
            directory / "torch.safetensors",
            directory / "named.safetensors",
            "--activations=relu,identity",
        )
        compare_outputs(
            f"a state dict in {dtype}",
            directory / "named.safetensors",
            x.numpy(),
            model.double()(x.flatten(1).double()).numpy(),
        )

    unsupported = {
        "Conv": nn.Sequential(nn.Conv1d(2, 2, 1), nn.Flatten(), nn.Linear(6, 2)),
        "Floor": nn.Sequential(nn.Flatten(), nn.Linear(6, 2), Function(torch.floor)),
    }
    for operator, model in unsupported.items():
        torch.onnx.export(model.eval(), (x,), directory / "refused.onnx", verbose=False)
        output_text = run_program("ffwd-convert", directory / "refused.onnx")
        report_result(
            f"{operator} is rejected", "cannot load" in output_text and operator in output_text
        )


def check_from_sklearn(directory: Path) -> None:
    x = random.normal(5, 3, size=(60, 4))
    tasks = {
        "two classes": np.array(["no", "yes"] * 30),
        "three classes": np.array([7, 2, 4] * 20),
        "one number": x[:, 0],
        "two numbers": x[:, :2],
    }
    for task, y in tasks.items():
        for activation, scaler, dtype in (
            ("relu", StandardScaler, np.float32),
            ("tanh", MinMaxScaler, np.float32),
            ("logistic", StandardScaler, np.float64),
        ):
            estimator_type = MLPClassifier if "classes" in task else MLPRegressor
            model = make_pipeline(
                scaler(),
                estimator_type(hidden_layer_sizes=(7, 5), activation=activation, max_iter=20),
            ).fit(x, y)
            path = directory / "sklearn.onnx"
            options = (
                {"zipmap": False} if estimator_type is MLPClassifier and dtype is np.float64 else {}
            )
            onnx.save(
                skl2onnx.to_onnx(model, x[:1].astype(dtype), options={estimator_type: options}),
                path,
            )
            expected = (
                model.predict_proba(x) if estimator_type is MLPClassifier else model.predict(x)
            )
            compare_outputs(
                f"scikit-learn, {task}, {activation}, {scaler.__name__}", path, x, expected
            )
            if estimator_type is MLPClassifier:
                report_result(
                    "its class names",
                    f"class 1: {model.classes_[1]}\n" in run_program("ffwd-convert", path),
                )


def check_published(directory: Path) -> None:
    for path in sorted(directory.rglob("*.onnx")):
        output_text = run_program("ffwd-convert", path)
        if "Quantize" in output_text:
            report_result(f"{path.name} is rejected", "cannot load" in output_text)
            continue
        shape = onnxruntime.InferenceSession(path).get_inputs()[0].shape
        x = random.uniform(size=[size if isinstance(size, int) else 20 for size in shape]).astype(
            np.float32
        )
        compare_outputs(path.name, path, x, run_onnx_runtime(path, x))


with tempfile.TemporaryDirectory() as temp_directory, torch.no_grad():
    for check in (check_from_ffwd, check_from_torch, check_from_sklearn):
        check(Path(temp_directory))
if len(sys.argv) > 2:
    check_published(Path(sys.argv[2]))
sys.exit(f"{len(failures)} failed" if failures else 0)
