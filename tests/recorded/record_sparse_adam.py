"""Prints sparse_adam.inc: the parameters after eight steps of PyTorch's SparseAdam and Adam."""

import torch

start = torch.arange(1, 30, dtype=torch.float64).sin()
table, bias, weights, last_bias = (
    part.clone().requires_grad_()
    for part in (start[:18].view(6, 3), start[18:21], start[21:27].view(3, 2), start[27:])
)
optimizers = [
    torch.optim.SparseAdam([table], lr=0.1, eps=1e-3),
    torch.optim.Adam([bias, weights, last_bias], lr=0.1, eps=1e-3),
]
for step in range(8):
    rows = torch.nn.functional.embedding(torch.tensor([step % 5, step * 3 % 4]), table, sparse=True)
    hidden = torch.relu(rows * torch.tensor([[1.0], [-2.0]]) + bias)
    labels = torch.tensor([step % 2, 1])
    torch.nn.functional.cross_entropy(hidden @ weights + last_bias, labels).backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
for value in torch.cat([part.flatten() for part in (table, bias, weights, last_bias)]).tolist():
    print(f"{value!r},")
