"""Writes the torch and npz folders of the fuzzers' corpus, whose path it is given."""

import argparse
import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn


def counted(model: nn.Module) -> nn.Module:
    """Makes the parameters sin 1, sin 2, ..., in the order in which they were defined."""
    count = sum(p.numel() for p in model.parameters())
    nn.utils.vector_to_parameters(torch.arange(1.0, count + 1).sin(), model.parameters())
    return model


def chain() -> nn.Module:
    return counted(nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)))


directory = Path(sys.argv[1]) / "torch"
directory.mkdir(exist_ok=True)
state = chain().state_dict()  # all of them views of one storage
torch.save(state, directory / "views")
strided = {name: value.t().double().contiguous().t() for name, value in state.items()}
optimizer = torch.optim.Adam(chain().parameters()).state_dict()
extras = {"flags": argparse.Namespace(rate=0.1), "loss": np.float32(2), "step": torch.tensor(3)}
torch.save({"model": strided, "optimizer": optimizer, **extras}, directory / "checkpoint")
torch.save({"actor": state, "critic": nn.Linear(2, 1).state_dict()}, directory / "bad-actor-critic")
parts = {"stem": nn.Linear(2, 3), "up": nn.Linear(3, 3), "down": nn.Linear(3, 3)}
normed = counted(nn.ModuleDict({**parts, "head": nn.Linear(3, 1), "norm": nn.LayerNorm(3)}))
torch.save(normed.state_dict(), directory / "bad-normed")
torch.save(chain(), directory / "bad-module")
torch.jit.trace(nn.Linear(1, 1), torch.ones(1)).save(directory / "bad-script")
torch.save(state, directory / "bad-legacy", _use_new_zipfile_serialization=False)
torch.save({"weight": torch.ones(1).expand(30_000, 30_000)}, directory / "bad-expanded")

directory = Path(sys.argv[1]) / "npz"
directory.mkdir(exist_ok=True)
arrays = {name: value.numpy() for name, value in state.items()}
with open(directory / "named", "wb") as file:
    np.savez_compressed(file, allow_pickle=False, **arrays)
with open(directory / "unnamed", "wb") as file:
    np.savez(file, *(value.T for value in arrays.values()))
with zipfile.ZipFile(directory / "bad-bomb", "w", zipfile.ZIP_BZIP2) as archive:
    archive.writestr("weight.npy", bytes(1 << 28))

# The members alone, which a fuzzer can alter without mending a checksum.
(directory / "member").write_bytes(zipfile.ZipFile(directory / "unnamed").read("arr_0.npy"))
directory = directory.parent / "torch"
(directory / "member").write_bytes(
    zipfile.ZipFile(directory / "checkpoint").read("checkpoint/data.pkl")
)
