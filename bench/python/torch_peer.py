"""Trains with PyTorch: a fused optimizer, denormals flushed, and autocast for bfloat16."""

import os
from collections.abc import Callable

import harness
import torch
from torch import nn
from workloads import Workload

ACTIVATIONS = {"sigmoid": nn.Sigmoid, "relu": nn.ReLU, "tanh": nn.Tanh}


def prepare(workload: Workload) -> Callable[[], object]:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.set_flush_denormal(True)
    inputs, targets = (torch.from_numpy(values) for values in harness.make_data(workload))
    cost = nn.functional.mse_loss
    if workload.output == "softmax":
        targets, cost = targets.argmax(dim=1), nn.functional.cross_entropy

    first_shape, *later_shapes = workload.shapes
    input_layer = (
        nn.EmbeddingBag(*first_shape, mode="sum", sparse=True)
        if workload.word_count
        else nn.Linear(*first_shape)
    )
    later_layers = nn.Sequential()
    for shape in later_shapes:
        later_layers.extend([ACTIVATIONS[workload.hidden](), nn.Linear(*shape)])
    later_layers.append(ACTIVATIONS.get(workload.output, nn.Identity)())

    dense_parameters = [
        *later_layers.parameters(),
        *([] if workload.word_count else input_layer.parameters()),
    ]
    optimizers = [
        (torch.optim.Adam if workload.uses_adam else torch.optim.SGD)(
            dense_parameters, workload.rate, fused=True
        )
    ]
    if workload.word_count:
        optimizers.append(torch.optim.SparseAdam(input_layer.parameters(), workload.rate))
    autocast = torch.autocast("cpu", torch.bfloat16, enabled=harness.PRECISION == "bfloat16")

    def run_epoch() -> None:
        for rows in torch.randperm(workload.sample_count).view(-1, workload.batch_size):
            with autocast:
                batch_cost = cost(later_layers(input_layer(inputs[rows])), targets[rows])
            batch_cost.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    return run_epoch


if __name__ == "__main__":
    harness.main(prepare)
