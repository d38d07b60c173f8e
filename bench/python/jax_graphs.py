"""Does in JAX what `ffwd-graphs models` does. An epoch is one compiled scan, with its shuffle."""

import gzip
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

BATCH_SIZE, STEP_COUNT = 128, 50
RANDOM = np.random.default_rng(0)
Loss = Callable[[Any, jax.Array, jax.Array], jax.Array]


def make_layers(*shapes: tuple[int, int]) -> list[Any]:
    return [
        (RANDOM.normal(0, shape[0] ** -0.5, shape).astype("f4"), np.zeros(shape[1], "f4"))
        for shape in shapes
    ]


def apply_dense(layer: Any, a: jax.Array) -> jax.Array:
    return a @ layer[0] + layer[1]


def compute_deep_onet_loss(layers: Any, batch: jax.Array, _key: jax.Array) -> jax.Array:
    """A row of `batch` is 100 sensors, 2 coordinates and the target."""
    branch = apply_dense(layers[1], jnp.tanh(apply_dense(layers[0], batch[:, :100])))
    trunk = jnp.tanh(apply_dense(layers[2], batch[:, 100:102]))
    trunk = apply_dense(layers[4], jnp.tanh(apply_dense(layers[3], trunk)))
    return jnp.mean(jnp.square(jnp.sum(branch * trunk, 1) + layers[5] - batch[:, 102])) / 2


def compute_autoencoder_loss(layers: Any, images: jax.Array, key: jax.Array) -> jax.Array:
    hidden = jax.nn.relu(apply_dense(layers[0], images))
    mean, log_deviation = apply_dense(layers[1], hidden), apply_dense(layers[2], hidden)
    deviation = jnp.exp(log_deviation)
    latent = mean + deviation * jax.random.normal(key, mean.shape)
    logits = apply_dense(layers[4], jax.nn.relu(apply_dense(layers[3], latent)))
    divergence = (mean * mean + deviation * deviation - 1) / 2 - log_deviation
    return (jnp.sum(jax.nn.softplus(logits) - images * logits) + jnp.sum(divergence)) / BATCH_SIZE


def measure_step(compute_loss: Loss, layers: Any, data: np.ndarray) -> float:
    """Returns the processor microseconds of one Adam step, in the fastest of 12 epochs."""

    def run_epoch(state: Any, samples: jax.Array, order: jax.Array) -> Any:
        def take_step(state: Any, indices: jax.Array) -> Any:
            weights, means, squares, step = state
            key = jax.random.fold_in(jax.random.key(0), step)
            loss, gradient = jax.value_and_grad(compute_loss)(weights, samples[indices], key)
            means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradient)
            squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradient)
            rate = 1e-3 * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            weights = jax.tree.map(
                lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, means, squares
            )
            return (weights, means, squares, step + 1), loss

        return jax.lax.scan(take_step, state, order)

    compiled_epoch = jax.jit(run_epoch, donate_argnums=0)
    zeros = [jax.tree.map(jnp.zeros_like, layers) for _ in range(2)]
    state = (jax.tree.map(jnp.array, layers), *zeros, jnp.array(1))
    samples = jnp.array(data)
    seconds = []
    for _ in range(13):  # The first one compiles.
        order = RANDOM.permutation(len(data)).reshape(STEP_COUNT, BATCH_SIZE).astype(np.int32)
        start = time.process_time()
        state, _losses = jax.block_until_ready(compiled_epoch(state, samples, order))
        seconds.append(time.process_time() - start)
    return 1e6 * min(seconds) / STEP_COUNT


def main() -> None:
    sample_count = STEP_COUNT * BATCH_SIZE
    layers = make_layers((100, 64), (64, 32), (2, 64), (64, 64), (64, 32))
    data = RANDOM.uniform(-1, 1, (sample_count, 103)).astype("f4")
    microseconds = measure_step(compute_deep_onet_loss, [*layers, np.zeros(1, "f4")], data)
    print(f"deep_onet {microseconds:.1f}")

    path = next(Path(os.environ["MNIST_DIR"]).rglob("train-images*ubyte.gz"))
    pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8)[16:].reshape(-1, 784)
    layers = make_layers((784, 256), (256, 16), (256, 16), (16, 256), (256, 784))
    images = pixels[:sample_count] / np.float32(255)
    print(f"autoencoder {measure_step(compute_autoencoder_loss, layers, images):.1f}")


if __name__ == "__main__":
    main()
