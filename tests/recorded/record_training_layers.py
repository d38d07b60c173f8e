"""Prints training_layers.inc: every tensor after six steps in PyTorch, for three optimizers."""

import torch
from torch import nn

torch.set_default_dtype(torch.float64)


def record(optimizer_name: str) -> None:
    table = nn.Embedding(7, 3, sparse=optimizer_name == "sparse_adam")
    first = nn.Linear(7, 4, bias=False)
    first_norm = nn.BatchNorm1d(4, eps=1e-3, momentum=0.3)
    shared = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.BatchNorm1d(4))
    last = nn.Linear(4, 2)
    model = nn.ModuleList([table, first, first_norm, shared, last])
    with torch.no_grad():
        for index, tensor in enumerate(model.parameters()):
            tensor.copy_((torch.arange(tensor.numel()) + index).sin().view_as(tensor))
    optimizers: list[torch.optim.Optimizer]
    if optimizer_name == "sgd":
        optimizers = [torch.optim.SGD(model.parameters(), lr=0.1)]
    elif optimizer_name == "adam":
        optimizers = [torch.optim.Adam(model.parameters(), lr=0.1, eps=1e-3)]
    else:
        optimizers = [
            torch.optim.SparseAdam(table.parameters(), lr=0.1, eps=1e-3),
            torch.optim.Adam(model[1:].parameters(), lr=0.1, eps=1e-3),
        ]
    for step in range(6):
        sample = torch.arange(5) + step
        embedded = [table(sample % 3 + step % 4), table(sample * sample % 7)]
        features = torch.cat([*embedded, sample[:, None].double().cos()], 1)
        outputs = last(shared(shared(first_norm(first(features)).relu())))
        nn.functional.cross_entropy(outputs, sample % 2).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    tensors = [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
    values = torch.cat([tensor.flatten() for tensor in tensors]).tolist()
    print("{" + ", ".join(repr(value) for value in values) + "},")


for name in ("sgd", "adam", "sparse_adam"):
    record(name)
