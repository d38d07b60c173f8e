"""Random PyTorch modules that compute a chain of dense layers, and the files that hold them."""

import argparse
import itertools
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn.utils import parametrizations, prune

WORDS = ["stem", "hidden", "middle", "proj", "mix", "dense", "head", "out"]
NAMING_SCHEMES = ["sequential", "numbered", "blocks", "two sequentials", "words", "sizes"]
NAMING_SCHEMES += ["module lists", "numbered module lists", "misnumbered"]
FILE_FORMATS = ["pth", "checkpoint", "safetensors", "npz", "renamed npz"]
REPARAMETRIZATIONS = {
    "parametrized weight_norm": parametrizations.weight_norm,
    "parametrized spectral_norm": parametrizations.spectral_norm,
    "orthogonal": parametrizations.orthogonal,
    "weight_norm": nn.utils.weight_norm,
    "spectral_norm": nn.utils.spectral_norm,
    "pruning": lambda layer: prune.l1_unstructured(layer, "weight", 0.3),
}


def make_layer_names(scheme: str, widths: list[int], rng: random.Random) -> list[str]:
    """Returns the names of the layers in execution order."""
    indices = range(len(widths) - 1)
    half = len(indices) // 2
    names = {
        "sequential": [f"net.{2 * i}" for i in indices],
        "numbered": [f"fc{i + 1}" for i in indices],
        "blocks": [f"blocks.{i // 2}.fc{i % 2 + 1}" for i in indices],
        "two sequentials": [
            f"body.{2 * i}" if i < half else f"top.{2 * (i - half)}" for i in indices
        ],
        "words": rng.sample(WORDS, len(indices)),
        "sizes": [f"fc_{a}_{b}" for a, b in itertools.pairwise(widths)],
        "module lists": [f"{('first', 'second')[i % 2]}.{i // 2}" for i in indices],
        "numbered module lists": [f"fc{i % 2 + 1}.{i // 2}" for i in indices],
        "misnumbered": [f"fc{i + 1}" for i in rng.sample(indices, len(indices))],
    }[scheme]
    return names if len(set(names)) == len(names) else make_layer_names("words", widths, rng)


def add_nested_module(root: nn.Module, name: str, module: nn.Module) -> None:
    *parents, leaf = name.split(".")
    for parent in parents:
        if not hasattr(root, parent):
            root.add_module(parent, nn.Module())
        root = getattr(root, parent)
    root.add_module(leaf, module)


@dataclass
class SavedFile:
    """What the author of a file knows about it."""

    path: Path
    layer_names: list[str]  # in execution order
    scalings: dict[str, str] = field(default_factory=dict)  # from a flag to "MEAN,DEVIATION"
    irrelevant_names: list[str] = field(default_factory=list)
    layout: str = "outputs-by-inputs"


class RandomModel:
    def __init__(self, seed: int) -> None:
        rng = random.Random(seed)
        torch.manual_seed(seed)
        self.seed = seed
        self.scheme = rng.choice(NAMING_SCHEMES)
        # Numbers that misstate the order can be detected only from the order of definition.
        is_misleading = self.scheme == "misnumbered"
        self.file_format = rng.choice(FILE_FORMATS[:2] if is_misleading else FILE_FORMATS)
        layer_count = rng.randint(4 if self.scheme == "numbered module lists" else 1, 6)
        self.widths = [rng.choice([4, 7, 8, 8, 8]) for _ in range(layer_count + 1)]
        self.names = make_layer_names(self.scheme, self.widths, rng)
        self.layers = [
            nn.Linear(a, b, bias=rng.random() < 0.9) for a, b in itertools.pairwise(self.widths)
        ]
        for i, j in itertools.combinations(range(layer_count), 2):
            if self.layers[i].weight.shape == self.layers[j].weight.shape and rng.random() < 0.1:
                self.layers[j] = self.layers[i]

        self.is_shuffled = not is_misleading and rng.random() < 0.3
        order = rng.sample(range(layer_count), layer_count) if self.is_shuffled else None
        self.module = nn.Module()
        for i in order or range(layer_count):
            add_nested_module(self.module, self.names[i], self.layers[i])

        self.reparametrization, self.reparametrized_layer = None, rng.choice(self.layers)
        self.batch_norm = None
        if self.file_format != "renamed npz" and rng.random() < 0.15:
            self.reparametrization = rng.choice(list(REPARAMETRIZATIONS))
            REPARAMETRIZATIONS[self.reparametrization](self.reparametrized_layer)
        elif self.file_format != "renamed npz" and rng.random() < 0.05:
            self.batch_norm = nn.BatchNorm1d(self.widths[0], affine=seed % 4 > 0)
            for tensor in self.batch_norm.state_dict().values():
                if tensor.is_floating_point():
                    tensor.uniform_(0.5, 2)
            self.module.add_module("bn", self.batch_norm)

        self.scalings = {}
        for prefix, width in (("x", self.widths[0]), ("y", self.widths[-1])):
            if rng.random() < 0.2:
                shape = rng.choice([(width,), (1, width), ()])
                self.scalings[prefix] = (5 * torch.rand(shape), 2 + torch.rand(shape))
        self.has_ema = self.file_format == "checkpoint" and rng.random() < 0.2
        self.module.eval()

    def is_ordinary(self) -> bool:
        """Whether it has to load with no flag but the activations."""
        # The outputs of an autoencoder fit its inputs, so shapes do not order its two halves.
        has_evident_order = (
            (self.scheme in ("sequential", "numbered", "blocks") and not self.is_shuffled)
            or len(set(self.widths)) == len(self.widths)
            or (
                self.scheme == "two sequentials"
                and not self.is_shuffled
                and len(self.layers) > 3
                and self.widths[0] != self.widths[-1]
            )
        )
        has_extras = self.scalings or self.reparametrization or self.batch_norm or self.has_ema
        return has_evident_order and self.file_format != "renamed npz" and not has_extras

    def compute_outputs(self, x: torch.Tensor) -> torch.Tensor:
        if "x" in self.scalings:
            x = (x - self.scalings["x"][0]) / self.scalings["x"][1]
        if self.batch_norm:
            x = self.batch_norm(x)
        for i, layer in enumerate(self.layers):
            x = layer(x.relu() if i > 0 else x)
        if "y" in self.scalings:
            x = x * self.scalings["y"][1] + self.scalings["y"][0]
        return x

    def save(self, directory: Path) -> SavedFile:
        rng = random.Random(self.seed)
        file = SavedFile(directory / f"model.{self.file_format.split()[-1]}", self.names)
        statistics: dict[str, torch.Tensor] = {}
        mean, deviation = rng.choice([("mean", "std"), ("mu", "sigma"), ("offset", "scale")])
        for prefix, values in self.scalings.items():
            names = [f"{prefix}_{mean}", f"{prefix}_{deviation}"]
            statistics.update(zip(names, values, strict=True))
            file.scalings["--input-scaling" if prefix == "x" else "--target-scaling"] = ",".join(
                names
            )
        if self.file_format == "checkpoint":
            self.save_checkpoint(file, statistics, rng)
            return file
        for name, value in statistics.items():
            self.module.register_buffer(name, value)
        if self.file_format == "pth":
            torch.save(self.module.state_dict(), file.path)
        elif self.file_format == "safetensors":
            for tensor in self.module.state_dict(keep_vars=True).values():
                tensor.data = tensor.data.contiguous()
            safetensors.torch.save_model(self.module, file.path)
        else:
            arrays = self.module.state_dict()
            if self.file_format == "renamed npz":
                arrays = {**self.rename_arrays(file, rng), **statistics}
            dtype = rng.choice(["<f4", ">f4", "<f8"])
            np.savez(file.path, **{key: v.numpy().astype(dtype) for key, v in arrays.items()})
        return file

    def rename_arrays(self, file: SavedFile, rng: random.Random) -> dict[str, torch.Tensor]:
        weight_name, bias_name, layer_name = rng.choice(
            [
                ("W{i}", "b{i}", "W{i}"),
                ("coef_{i}", "intercept_{i}", "coef_{i}"),
                ("{word}_weight", "{word}_bias", "{word}"),
                ("{word}_w", "{word}_b", "{word}_w"),
            ]
        )
        file.layout = rng.choice(["outputs-by-inputs", "inputs-by-outputs"])
        bias_shape = rng.choice([(-1,), (1, -1), (-1, 1)])
        arrays, file.layer_names = [], []
        for i, (word, layer) in enumerate(zip(WORDS, self.layers, strict=False)):
            weight = layer.weight if file.layout == "outputs-by-inputs" else layer.weight.T
            file.layer_names.append(layer_name.format(i=i, word=word))
            arrays.append((weight_name.format(i=i, word=word), weight.detach()))
            if layer.bias is not None:
                bias = layer.bias.detach().reshape(bias_shape)
                arrays.append((bias_name.format(i=i, word=word), bias))
        if rng.random() < 0.5:
            rng.shuffle(arrays)
        return dict(arrays)

    def save_checkpoint(
        self, file: SavedFile, statistics: dict[str, torch.Tensor], rng: random.Random
    ) -> None:
        optimizer = torch.optim.Adam(self.module.parameters())
        optimizer.state.update({p: {"exp_avg": p.detach() / 2} for p in self.module.parameters()})
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10, eta_min=1e-5)
        checkpoint: dict[str, Any] = {
            "epoch": 3,
            "model": self.module.state_dict(),
            "optimizer": optimizer.state_dict(),
            "scheduler": scheduler.state_dict(),
            "scaler": torch.amp.GradScaler("cpu").state_dict(),
            "loss": rng.choice([0.5, np.float32(0.5), torch.tensor(0.5)]),
            "losses": [0.5] * self.widths[0],
            "rng_state": torch.get_rng_state(),
            "args": argparse.Namespace(max_lr=0.1, betas=(0.9, 0.999), widths=self.widths),
        }
        encoding = rng.choice(["tensor", "numpy", "python", "object"])
        if encoding == "object" and "x" in self.scalings:
            scaler = checkpoint["transform"] = StandardScaler()
            scaler.mean_, scaler.scale_ = (statistics.pop(n).numpy() for n in list(statistics)[:2])
            scaler.var_ = scaler.scale_**2
            file.scalings["--input-scaling"] = "transform.mean_,transform.scale_"
            file.irrelevant_names.append("transform.var_")
        for name, value in statistics.items():
            array = value.numpy()[()]  # a NumPy scalar if the rank is 0
            encodings = {"numpy": array, "python": value.squeeze().tolist()}
            checkpoint[name] = encodings.get(encoding, value)
        if self.has_ema:
            checkpoint["ema"] = {k: v * 0.9 for k, v in checkpoint["model"].items()}
            file.layer_names = [f"model.{name}" for name in self.names]
        torch.save(checkpoint, file.path, pickle_protocol=rng.choice([2, 2, 4, 5]))
