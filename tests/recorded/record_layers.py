"""Prints layers.inc: where AdamW takes a network with norms and skips in PyTorch, step by step."""

import torch
from torch import nn

torch.set_default_dtype(torch.float64)
first = nn.Linear(3, 5)
branch = nn.Sequential(nn.LayerNorm(5), nn.Linear(5, 7), nn.Mish(), nn.Linear(7, 5))
middle = nn.Sequential(nn.RMSNorm(5, eps=1e-5), nn.Hardswish())
head = nn.Sequential(
    nn.Linear(8, 6), nn.Softsign(), nn.LayerNorm(6), nn.Hardtanh(), nn.Linear(6, 2)
)
parameters = list(nn.ModuleList([first, branch, middle, head]).parameters())


def counting(*shape: int) -> torch.Tensor:
    return torch.arange(1.0, 1 + torch.Size(shape).numel()).reshape(shape)


# ffwd lists a matrix column after column.
views = [parameter.detach().t() for parameter in parameters]
count = sum(view.numel() for view in views)
for view, values in zip(
    views, counting(count).sin().split([v.numel() for v in views]), strict=True
):
    view.copy_(values.reshape(view.shape))

inputs, targets = counting(10, 3).cos(), counting(10, 2).sqrt()
optimizer = torch.optim.AdamW(parameters, 0.05)
print(f"// Written by record_layers.py, with PyTorch {torch.__version__}.")
print("// Each step's cost, and then a sum of the parameters in which each has its own factor.")
print("const std::pair<double, double> recorded[] = {")
for _ in range(8):
    optimizer.zero_grad()
    a = first(inputs)
    outputs = head(torch.cat([middle(a + branch(a)), inputs], 1))
    cost = (outputs - targets).square().sum(1).mean() / 2
    cost.backward()
    nn.utils.clip_grad_norm_(parameters, 2)
    optimizer.step()
    total = torch.cat([view.flatten() for view in views]) @ counting(count).sqrt()
    print(f"{{{cost.item()!r}, {total.item()!r}}},")
print("};")
