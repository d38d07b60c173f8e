"""Prints onnx_outputs.inc: what ONNX Runtime makes of each model in a directory, for one input."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

directory = Path(sys.argv[1])
print(f"// From record_onnx.py, with ONNX Runtime {onnxruntime.__version__}.")
print("// clang-format off")
for path in sorted(directory.rglob("*.onnx")):
    if "quantized" in path.name:
        continue
    session = onnxruntime.InferenceSession(path)
    port = session.get_inputs()[0]
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    x = (np.arange(np.prod(shape)) * 7 % 11 / 16).astype(np.float32).reshape(shape)
    y = session.run(None, {port.name: x})[-1][0]
    values = y.values() if isinstance(y, dict) else np.ravel(y)
    print(f'{{"{path.relative_to(directory)}", {{{", ".join(f"{v:.9g}" for v in values)}}}}},')
