"""Prints optimizers.inc: where PyTorch's optimizers take a small network, step by step."""

from collections.abc import Iterable

import torch
from torch import optim


def make_adamw_without_vector_decay(parameters: Iterable[torch.Tensor]) -> optim.Optimizer:
    tensors = list(parameters)
    groups = [
        {"params": [tensor for tensor in tensors if tensor.ndim > 1]},
        {"params": [tensor for tensor in tensors if tensor.ndim == 1], "weight_decay": 0},
    ]
    return optim.AdamW(groups, 0.1, (0.8, 0.9), 0.001, 0.2)


OPTIMIZERS = {
    "Sgd{.rate = 0.1, .momentum = 0.9}": lambda p: optim.SGD(p, 0.1, 0.9),
    "Sgd{0.1, 0.9, true}": lambda p: optim.SGD(p, 0.1, 0.9, nesterov=True),
    "Adam{}": optim.Adam,
    "AdamW{}": optim.AdamW,
    "AdamW{0.1, 0.8, 0.9, 0.001, 0.2}": lambda p: optim.AdamW(p, 0.1, (0.8, 0.9), 0.001, 0.2),
    "AdamW{0.1, 0.8, 0.9, 0.001, 0.2, false}": make_adamw_without_vector_decay,
    "RmsProp{}": optim.RMSprop,
    "AdaGrad{}": optim.Adagrad,
    "Rprop{}": optim.Rprop,
    "Rprop{0.3, 0.5, 1.2, 0.1, 0.4}": lambda p: optim.Rprop(p, 0.3, (0.5, 1.2), (0.1, 0.4)),
}


def record(name: str) -> list[float]:
    """After each step, a sum of the parameters in which each has its own factor."""
    net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh(), torch.nn.Linear(2, 1))
    torch.nn.utils.vector_to_parameters(torch.arange(1.0, 10).sin(), net.parameters())
    inputs = torch.tensor([[0.5, -1], [2, 0.25], [-1, 1]])
    targets = torch.tensor([[1.0], [-1], [0.5]])
    optimizer = OPTIMIZERS[name](net.parameters())
    sums = []
    for _ in range(8):
        optimizer.zero_grad()
        ((net(inputs) - targets).square().mean() / 2).backward()
        optimizer.step()
        parameters = torch.nn.utils.parameters_to_vector(net.parameters()).detach()
        sums.append(float(parameters @ torch.arange(1.0, 10).sqrt()))
    return sums


torch.set_default_dtype(torch.float64)
print(f"// Written by record_optimizers.py, with PyTorch {torch.__version__}.")
print("const std::pair<Optimizer<double>, std::vector<double>> recorded[] = {")
for optimizer_name in OPTIMIZERS:
    print(f"{{{optimizer_name}, {{{', '.join(map(repr, record(optimizer_name)))}}}}},")
print("};")
