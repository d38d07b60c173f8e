"""Writes graph_weights.pth, and prints graph_weights.inc: the outputs of that model in PyTorch."""

from pathlib import Path

import torch
from torch import nn


class Model(nn.Module):
    """Input 0 is an index, and inputs 1 to 3 are numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(5, 2)
        self.body = nn.Sequential(
            nn.Linear(5, 4, bias=False),
            nn.BatchNorm1d(4),
            nn.ReLU(),
            nn.Dropout(),
            nn.Linear(4, 6),
            nn.BatchNorm1d(6, eps=1e-3, affine=False),
        )
        self.recurrence = nn.Linear(6, 6)
        self.head1 = nn.Linear(6, 2)
        self.head2 = nn.Linear(6, 2)
        self.offset = nn.Parameter(torch.zeros(2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.body(torch.cat([self.table(x[:, 0].long()), x[:, 1:]], 1))
        hidden = self.recurrence(self.recurrence(hidden).tanh()).tanh()
        return torch.cat([self.head1(hidden) + self.offset, self.head2(hidden)], 1)


torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
model = Model()
optimizer = torch.optim.Adam(model.parameters(), 0.1)
for _ in range(5):  # so that no tensor keeps its initial value
    optimizer.zero_grad()
    batch = torch.cat([torch.randint(5, (16, 1)), torch.randn(16, 3)], 1)
    (model(batch) - batch).square().mean().backward()
    optimizer.step()
torch.save(model.eval().state_dict(), Path(__file__).with_name("graph_weights.pth"))
outputs = model(torch.tensor([[0, 0.5, -1, 2], [4, 1, 1, -0.25], [2, -2, 0, 1]]))
print(f"// Written by record_graph_weights.py, with PyTorch {torch.__version__}.")
rows = ", ".join("{" + ", ".join(map(repr, row)) + "}" for row in outputs.T.tolist())
print(f"const Matrix<double> recorded_outputs{{{rows}}};")
