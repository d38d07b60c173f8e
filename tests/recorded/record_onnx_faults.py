"""Prints onnx_faults.inc: inputs of many sizes, each followed by ONNX Runtime's outputs for it.

usage: record_onnx_faults.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

sizes = [[1e-5], [-1e-4], [1], [-300], [300], [1e7]]
x = (np.array([[1, -0.5, 0.75]]) * sizes).astype(np.float32)
print(f"// From record_onnx_faults.py, with ONNX Runtime {onnxruntime.__version__}.")
print("// clang-format off")
for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
    y = onnxruntime.InferenceSession(path).run(None, {"x": x})[0].reshape(len(x), -1)
    rows = [row for row in np.hstack([x, y]) if np.isfinite(row).all()]
    print(f'{{"{path.stem}", {{')
    for row in rows:
        print("  " + " ".join(f"{value:.9g}," for value in row))
    print("}},")
