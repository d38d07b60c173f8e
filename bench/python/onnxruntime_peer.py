"""Predicts with ONNX Runtime, 1,024 samples at a time. Its int8 is dynamic, as ffwd's is."""

import os
import tempfile
from collections.abc import Callable

import harness
import onnx
import onnxruntime
from onnxruntime.quantization import quantize_dynamic
from workloads import Workload


def prepare(workload: Workload) -> Callable[[], object]:
    lines, tensors = [], []
    for i, (weights, biases) in enumerate(harness.make_layers(workload)):
        activation = workload.output if i + 1 == len(workload.shapes) else workload.hidden
        lines += [f"z{i} = Gemm(a{i}, w{i}, b{i})", f"a{i + 1} = {activation.title()}(z{i})"]
        tensors += [(weights, f"w{i}"), (biases, f"b{i}")]
    model = onnx.parser.parse_model(
        f'<ir_version: 7, opset_import: ["" : 13]> net (float[N, {workload.sizes[0]}] a0)'
        f" => (float[N, {workload.sizes[-1]}] a{len(workload.shapes)}) {{ {' '.join(lines)} }}"
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(*tensor) for tensor in tensors)

    if harness.PRECISION == "int8":
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            quantize_dynamic(model, file.name, per_channel=True)
            model = onnx.load(file.name)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    inputs = harness.make_data(workload)[0]
    blocks = [
        {"a0": inputs[first : first + 1024]} for first in range(0, workload.sample_count, 1024)
    ]
    return lambda: [session.run(None, block) for block in blocks]


if __name__ == "__main__":
    harness.main(prepare)
