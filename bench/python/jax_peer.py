"""Trains with JAX, an epoch as one compiled scan."""

from collections.abc import Callable
from functools import partial
from typing import Any

import harness
import jax
import jax.numpy as jnp
from workloads import Workload

ACTIVATIONS = {
    "sigmoid": jax.nn.sigmoid,
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "identity": jnp.asarray,
}


def apply_dense(layer: Any, a: jax.Array) -> jax.Array:
    return a @ layer[0] + layer[1]


def apply_chain(workload: Workload, layers: Any, x: jax.Array) -> jax.Array:
    z = apply_dense(layers[0], x)
    for layer in layers[1:]:
        z = apply_dense(layer, ACTIVATIONS[workload.hidden](z))
    return z


def apply_residual(workload: Workload, layers: Any, x: jax.Array) -> jax.Array:
    """The norms' gains and shifts come after all the dense layers."""
    count = len(workload.shapes)
    norms = iter(layers[count:])

    def norm(a: jax.Array) -> jax.Array:
        gain, shift = next(norms)
        return jax.nn.standardize(a, epsilon=1e-5) * gain + shift

    a = apply_dense(layers[0], x)
    for i in range(1, count - 1, 2):
        a += apply_dense(
            layers[i + 1], ACTIVATIONS[workload.hidden](apply_dense(layers[i], norm(a)))
        )
    return apply_dense(layers[count - 1], norm(a))


def compute_laplacian(f: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """Forward-over-forward differentiation. `f` must map each row of `x` independently."""

    def compute_second_derivative(direction: jax.Array) -> jax.Array:
        tangent = (jnp.broadcast_to(direction, x.shape),)
        return jax.jvp(lambda at: jax.jvp(f, (at,), tangent)[1], (x,), tangent)[1]

    return sum(compute_second_derivative(direction) for direction in jnp.identity(x.shape[1]))


def compute_derivative_cost(
    workload: Workload, layers: Any, x: jax.Array, y: jax.Array
) -> jax.Array:
    """Summed over the batch, with the same targets as ffwd has."""
    f = partial(apply_chain, workload, layers)
    if workload.loss_target == "laplacian":
        return jnp.sum(jnp.square(compute_laplacian(f, x)[:, 0] - x[:, 0] * x[:, 1])) / 2
    values, vjp = jax.vjp(f, x)
    jacobians = vjp(jnp.ones_like(values))[0]
    return (jnp.sum(jnp.square(values - y)) + jnp.sum(jnp.square(jacobians - x))) / 2


def prepare(workload: Workload) -> Callable[[], object]:
    inputs, targets = jax.device_put(harness.make_data(workload))

    def compute_batch_cost(layers: Any, rows: jax.Array) -> jax.Array:
        if workload.loss_target != "values":
            return (
                compute_derivative_cost(workload, layers, inputs[rows], targets[rows])
                / workload.batch_size
            )
        z = (apply_residual if workload.residual_block_count else apply_chain)(
            workload, layers, inputs[rows]
        )
        if workload.output == "softmax":
            return -jnp.sum(targets[rows] * jax.nn.log_softmax(z)) / workload.batch_size
        return jnp.sum(jnp.square(ACTIVATIONS[workload.output](z) - targets[rows])) / (
            2 * workload.batch_size
        )

    def step(state: Any, rows: jax.Array) -> tuple[Any, None]:
        layers, first_moment, second_moment, count = state
        direction = gradient = jax.grad(compute_batch_cost)(layers, rows)
        rate = workload.rate
        if workload.uses_adam:
            count = count + 1
            rate = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
            first_moment = jax.tree.map(
                lambda old, g: old + 0.1 * (g - old), first_moment, gradient
            )
            second_moment = jax.tree.map(
                lambda old, g: old + 0.001 * (g * g - old), second_moment, gradient
            )
            direction = jax.tree.map(
                lambda m, s: m / (jnp.sqrt(s) + 1e-8), first_moment, second_moment
            )
        layers = jax.tree.map(lambda w, d: w - rate * d, layers, direction)
        return (layers, first_moment, second_moment, count), None

    scan = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches)[0])
    norm = (jnp.ones(workload.sizes[1]), jnp.zeros(workload.sizes[1]))
    norms = [norm] * (workload.residual_block_count + 1) if workload.residual_block_count else []
    layers = jax.device_put([*harness.make_layers(workload), *norms])
    zeros = jax.tree.map(jnp.zeros_like, layers)
    states = [(layers, zeros, zeros, jnp.float32(0))]

    def run_epoch() -> None:
        batches = harness.RANDOM.permutation(workload.sample_count).reshape(-1, workload.batch_size)
        states[0] = jax.block_until_ready(scan(states[0], batches))

    return run_epoch


if __name__ == "__main__":
    harness.main(prepare)
