"""Makes small random ONNX graphs: networks as exporters emit them, and near misses."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
INPUT_SIZE = 3
ROUNDING_ERROR = 1e-6


class Graph:
    """A chain of random steps from "x". The same seed always gives the same chain.

    In a noisy graph each operator's result gets random noise slightly above float's rounding error
    on each run. The spread of its outputs bounds the difference between two correct results.
    """

    def __init__(self, seed: int, noisy: bool = False) -> None:
        self.random = np.random.default_rng(seed)
        self.noisy = noisy
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.width = INPUT_SIZE
        y = self.add_noise("x")
        for _ in range(self.random.integers(1, 3)):
            for steps, probability in ((RESCALINGS, 0.3), (PRODUCTS, 1), (RESCALINGS, 0.3)):
                y = self.choose(*steps)(self, y) if self.random.random() < probability else y
            for steps, probability in ((ACTIVATIONS, 0.85), (NEAR_MISSES, 0.15), (RESCALINGS, 0.3)):
                y = self.choose(*steps)(self, y) if self.random.random() < probability else y
        y = self.choose(*OUTPUT_STEPS)(self, y) if self.random.random() < 0.3 else y
        graph = helper.make_graph(
            self.nodes,
            f"seed {seed}",
            [helper.make_tensor_value_info("x", FLOAT, ["batch", INPUT_SIZE])],
            [helper.make_tensor_value_info(y, FLOAT, None)],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 20)]
        self.model = helper.make_model(graph, ir_version=9, opset_imports=opsets)

    def choose(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def random_magnitude(self) -> float:
        """A positive number. Half are near 1, and the others are between 1e-9 and 1e9."""
        return float(10 ** (self.choose(0.5, 9) * self.random.uniform(-1, 1)))

    def random_number(self) -> float:
        return float(self.choose(-1, 1) * self.random_magnitude())

    def random_array(self, *shape: int) -> np.ndarray:
        return (self.random.normal(size=shape) * self.choose(1, self.random_magnitude())).astype(
            np.float32
        )

    def random_per_unit(self) -> Any:
        return self.choose(
            self.random_number(), self.random_array(self.width), self.random_array(1, self.width)
        )

    def perturb(self, value: float) -> float:
        """Returns `value`, with a relative error from 1e-5 to 0.1 in a quarter of the calls."""
        return float(value * self.choose(1, 1, 1, 1 + 10 ** self.random.uniform(-5, -1)))

    def add_exact_node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node. An input is a name, an array, or a number for a float constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        node = helper.make_node(op, names, [f"{op}_{len(self.nodes)}"], **attributes)
        for attribute in node.attribute:  # A proto3 writer leaves zeros out.
            for field in ("f", "i"):
                if getattr(attribute, field) == 0:
                    attribute.ClearField(field)
        self.nodes.append(node)
        return str(node.output[0])

    def constant(self, value: Any) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node whose result is rounded."""
        y = self.add_noise(self.add_exact_node(op, *inputs, **attributes))
        # ONNX Runtime computes these as a difference, so their error does not shrink with them.
        if op in ("Sigmoid", "Erf", "LogSoftmax"):
            return self.add_noise(y, 0.3)
        if op == "BatchNormalization":
            return self.add_noise(y, inputs[2])
        if op in ("Elu", "Selu"):
            return self.add_noise(y, attributes["alpha"] * attributes.get("gamma", 1))
        return self.add_noise(y, inputs[0]) if op == "Gelu" else y

    def add_noise(self, y: str, size: Any = None) -> str:
        if not self.noisy:
            return y
        seed = float(len(self.nodes))
        noise = self.add_exact_node(
            "RandomUniformLike", y, low=-ROUNDING_ERROR, high=ROUNDING_ERROR, seed=seed
        )
        if size is None:  # The constant models the error from underflow.
            size = self.add_exact_node("Add", self.add_exact_node("Abs", y), 1e-31)
        return self.add_exact_node("Add", y, self.add_exact_node("Mul", noise, size))


Step = Callable[[Graph, str], str]


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def batch_size(g: Graph, z: str) -> str:
    return g.add_exact_node("Gather", g.add_exact_node("Shape", z), integers(0))


def matmul(g: Graph, z: str) -> str:
    inputs, g.width = g.width, g.choose(1, 2, 3)
    return g("Add", g("MatMul", z, g.random_array(inputs, g.width)), g.random_array(g.width))


def gemm(g: Graph, z: str) -> str:
    inputs, g.width, is_transposed = g.width, g.choose(1, 2, 3), g.choose(0, 1)
    weights = g.random_array(g.width, inputs) if is_transposed else g.random_array(inputs, g.width)
    alpha, beta = g.choose(1.0, g.random_number()), g.choose(1.0, 0.0, g.random_number())
    return g(
        "Gemm", z, weights, g.random_array(g.width), alpha=alpha, beta=beta, transB=is_transposed
    )


def batch_norm(g: Graph, z: str) -> str:
    gain, bias, mean, root = (g.random_array(g.width) for _ in range(4))
    epsilon = g.choose(0.0, g.random_magnitude())
    return g("BatchNormalization", z, gain, bias, mean, root * root, epsilon=epsilon)


def gelu(g: Graph, z: str) -> str:
    erf = g("Erf", g("Div", z, g.perturb(math.sqrt(2))))
    return g("Mul", g("Mul", z, g("Add", erf, g.perturb(1))), 0.5)


def gelu_tanh(g: Graph, z: str) -> str:
    cubic = g("Add", z, g("Mul", g("Pow", z, 3), g.perturb(0.044715)))
    tanh = g("Tanh", g("Mul", cubic, g.perturb(math.sqrt(2 / math.pi))))
    return g("Mul", g("Mul", z, 0.5), g("Add", tanh, 1))


def softplus(g: Graph, z: str) -> str:
    beta = g.random_magnitude()
    u = g("Mul", z, beta)
    above = g.add_exact_node("Greater", u, g.choose(20, g.random_magnitude()))
    return g("Where", above, z, g("Div", g("Softplus", u), g.perturb(beta)))


def elu(g: Graph, z: str) -> str:
    below = g("Mul", g("Sub", g("Exp", z), g.perturb(1)), g.random_magnitude())
    return g("Where", g.add_exact_node("Greater", z, g.choose(0, 0, g.random_number())), z, below)


def unary(op: str) -> Step:
    return lambda g, z: g(op, z)


def integer_quotient(g: Graph, z: str) -> str:
    quotient = g.add_exact_node("Div", integers(g.choose(7, -7, 49)), integers(g.choose(2, 49)))
    return g("Mul", z, g.add_exact_node("Cast", quotient, to=FLOAT))


PRODUCTS: list[Step] = [matmul, gemm]
RESCALINGS: list[Step] = [
    lambda g, z: g(g.choose("Add", "Sub", "Mul", "Div"), z, g.random_per_unit()),
    lambda g, z: g(g.choose("Add", "Sub", "Mul"), g.random_per_unit(), z),
    lambda g, z: g("Add", g("Mul", z, g.random_per_unit()), g.random_per_unit()),
    lambda g, z: g("Div", g("Sub", z, g.random_per_unit()), g.random_per_unit()),
    lambda g, z: g(
        "Reshape", z, g.add_exact_node("Concat", batch_size(g, z), integers(-1), axis=0)
    ),
    batch_norm,
    integer_quotient,
]
ACTIVATIONS: list[Step] = [
    *map(unary, ("Relu", "Sigmoid", "Tanh", "Softplus", "Exp", "Sin", "Abs", "Neg")),
    lambda g, z: g("LeakyRelu", z, alpha=g.choose(0.0, g.random_number())),
    lambda g, z: g("PRelu", z, g.random_number()),
    lambda g, z: g("Elu", z, alpha=g.choose(0.0, g.random_magnitude())),
    lambda g, z: g("Selu", z, alpha=g.random_magnitude(), gamma=g.random_magnitude()),
    lambda g, z: g("Gelu", z, approximate=g.choose("none", "tanh")),
    lambda g, z: g("Mul", z, g("Sigmoid", g("Mul", z, g.random_number()))),
    lambda g, z: g(g.choose("Max", "Min"), z, g("Mul", z, g.random_number())),
    lambda g, z: g("Reciprocal", g("Add", g("Exp", z), g.perturb(1))),
    gelu,
    gelu_tanh,
    softplus,
    elu,
]
NEAR_MISSES: list[Step] = [
    *map(unary, ("Relu", "Tanh", "Erf", "Softsign", "HardSwish", "Mish")),
    lambda g, z: g(g.choose("Max", "Min"), z, g.choose(0, g.random_number())),
    lambda g, z: g(
        "Clip", z, g.choose(0, -g.random_magnitude()), g.choose("", g.random_magnitude())
    ),
    lambda g, z: g(g.choose("Max", "Min"), z, g.random_per_unit()),
    lambda g, z: g("Pow", z, g.choose(2, 3, -1, 5)),
    lambda g, z: g(
        g.choose("Mul", "Div", "Max"),
        z,
        g(g.choose("ReduceL2", "ReduceMax", "ReduceMin"), z, integers(g.choose(1, -1, 1, 0))),
    ),
    lambda g, z: g("Add", z, g("Mul", g("Tanh", z), g.random_number())),
    lambda g, z: g("Div", z, g.add_exact_node("Cast", batch_size(g, z), to=FLOAT)),
    lambda g, z: g.add_exact_node("Cast", g.add_exact_node("CastLike", z, integers(0)), to=FLOAT),
]
OUTPUT_STEPS: list[Step] = [
    lambda g, z: g(g.choose("Softmax", "LogSoftmax"), z, axis=g.choose(-1, 1, 1, 0)),
    lambda g, z: g(
        "Softmax", g("Add", z, g.random_array(1, 1, g.choose(1, g.width))), axis=g.choose(1, 2)
    ),
    lambda g, z: g("Softmax", g("Flatten", z, axis=g.choose(0, 1, 2))),
    lambda g, z: g("Softmax", g("Reshape", z, g.choose(integers(0, -1), integers(1, -1)))),
    lambda g, z: g("Reshape", z, integers(-1, 1)),
]
