"""The workloads of ../workloads.cpp, for the peers that are written in Python."""

from dataclasses import dataclass, replace
from itertools import pairwise


@dataclass(frozen=True)
class Workload:
    sizes: tuple[int, ...]
    hidden: str
    output: str
    uses_adam: bool
    rate: float
    batch_size: int
    sample_count: int
    residual_block_count: int = 0
    peers: tuple[str, ...] = ("eigen", "jax", "torch", "onnxruntime")  # those that support it
    word_count: int = 0  # nonzeros per sample, if the inputs are sparse
    loss_target: str = "values"  # the quantity that the cost compares with the targets

    @property
    def shapes(self) -> list[tuple[int, int]]:
        if self.residual_block_count == 0:
            return list(pairwise(self.sizes))
        inputs, stream, hidden, outputs = self.sizes
        block = [(stream, hidden), (hidden, stream)]
        return [(inputs, stream), *block * self.residual_block_count, (stream, outputs)]

    @property
    def training_flops(self) -> int:
        """FLOPs per epoch: three GEMMs per layer, minus the first layer's input gradient."""
        weights = [inputs * outputs for inputs, outputs in self.shapes]
        return 2 * self.sample_count * (3 * sum(weights) - weights[0])


WORKLOADS = {
    "classic": Workload((784, 30, 10), "sigmoid", "sigmoid", False, 3, 10, 50_000),
    "tutorial": Workload((784, 128, 10), "relu", "softmax", True, 0.001, 32, 60_000),
    "deep": Workload((784, 512, 512, 10), "relu", "softmax", True, 0.001, 128, 59_904),
    "surrogate": Workload((16, 64, 64, 1), "tanh", "identity", True, 0.001, 256, 102_400),
    "wide": Workload((1024, 1024, 1024, 16), "relu", "identity", True, 0.001, 512, 10_240),
    "residual": Workload(
        (48, 128, 512, 12), "relu", "identity", True, 0.001, 256, 25_600, 2, ("jax",)
    ),
}
WORKLOADS["classic-sparse"] = replace(WORKLOADS["classic"], peers=("eigen", "jax"))
for name, features in ("words", 100_000), ("words-10x", 1_000_000):
    WORKLOADS[name] = Workload(
        (features, 64, 20),
        "relu",
        "softmax",
        True,
        0.001,
        64,
        25_600,
        peers=("torch",),
        word_count=50,
    )
WORKLOADS["forces"] = replace(WORKLOADS["surrogate"], loss_target="jacobians")
WORKLOADS["poisson"] = replace(
    WORKLOADS["surrogate"], sizes=(2, 64, 64, 64, 1), sample_count=25_600, loss_target="laplacian"
)
