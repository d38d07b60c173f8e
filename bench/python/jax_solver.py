"""ffwd's Levenberg-Marquardt in JAX, with the same corrections and damping."""

import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

jax.config.update("jax_enable_x64", True)

MAX_CORRECTION_COUNT = 5
SUFFICIENT_GAIN = 0.9
TARGET_ERROR = 2e-6

# Takes the parameters and a point.
Function = Callable[[jax.Array, Any], jax.Array]


def make_network(random: np.random.Generator, sizes: Sequence[int]) -> tuple[jax.Array, Function]:
    """Returns the initial parameters of a tanh network with one output, and its function."""
    initial_parameters, unravel = ravel_pytree(
        [
            (random.uniform(-1, 1, (m, n)) * (6 / (m + n)) ** 0.5, np.zeros(n))
            for m, n in pairwise(sizes)
        ]
    )

    def evaluate(parameters: jax.Array, x: jax.Array) -> jax.Array:
        *hidden, (weights, biases) = unravel(parameters)
        for w, b in hidden:
            x = jnp.tanh(x @ w + b)
        return (x @ weights + biases)[..., 0]

    return initial_parameters, evaluate


class Solver:
    """Each condition is a scaled residual and its points."""

    def __init__(self, parameters: jax.Array, conditions: Sequence[tuple[Function, Any]]) -> None:
        def compute_residuals(weights: jax.Array) -> jax.Array:
            return jnp.concatenate([jax.vmap(f, (None, 0))(weights, x) for f, x in conditions])

        def linearize(weights: jax.Array, residuals: jax.Array) -> tuple[jax.Array, ...]:
            j = jnp.concatenate(
                [jax.vmap(jax.grad(f), (None, 0))(weights, x) for f, x in conditions]
            )
            return j, j.T @ j, residuals @ j

        def factor(gram: jax.Array, gradient: jax.Array, damping: float) -> tuple[jax.Array, ...]:
            lower = jnp.linalg.cholesky(gram + damping * jnp.identity(len(gradient)))
            velocity = jax.scipy.linalg.cho_solve((lower, True), -gradient)
            return lower, velocity, velocity @ (damping * velocity - gradient)

        def correct(
            j: jax.Array, lower: jax.Array, change: jax.Array, step: jax.Array
        ) -> jax.Array:
            return jax.scipy.linalg.cho_solve((lower, True), (j @ step - change) @ j)

        self.compute_residuals = jax.jit(compute_residuals)
        self.linearize = jax.jit(linearize)
        self.factor = jax.jit(factor)
        self.correct = jax.jit(correct)
        self.parameters = parameters
        self.residuals = self.compute_residuals(parameters)
        j, gram, gradient = self.linearize(parameters, self.residuals)
        self.damping = 1e-3 * float(gram.diagonal().max())
        lower, velocity, _ = self.factor(gram, gradient, self.damping)
        jax.block_until_ready(self.correct(j, lower, self.residuals, velocity))  # compiles it

    def advance(self) -> bool:
        j, gram, gradient = self.linearize(self.parameters, self.residuals)
        value = float(self.residuals @ self.residuals)
        for doublings in range(1, 20):
            lower, velocity, predicted = self.factor(gram, gradient, self.damping)

            def try_step(step: jax.Array, reduction: jax.Array = predicted) -> tuple[float, Any]:
                residuals = self.compute_residuals(self.parameters + step)
                return (value - float(residuals @ residuals)) / float(reduction), residuals

            step, count = velocity, 0
            gain, residuals = try_step(step)
            while count < MAX_CORRECTION_COUNT and gain <= SUFFICIENT_GAIN:
                count += 1
                correction = self.correct(j, lower, residuals - self.residuals, step)
                if correction @ correction > velocity @ velocity:
                    break
                next_gain, next_residuals = try_step(velocity + correction)
                if not next_gain > gain:
                    break
                step, gain, residuals = velocity + correction, next_gain, next_residuals
            if gain > 0:
                self.parameters, self.residuals = self.parameters + step, residuals
                self.damping *= max(max(1, count) / MAX_CORRECTION_COUNT, 1 - (2 * gain - 1) ** 3)
                return True
            self.damping *= 2**doublings
        return False


def solve(
    parameters: jax.Array,
    conditions: Sequence[tuple[Function, Any]],
    predict: Callable[[jax.Array], jax.Array],
    exact: jax.Array,
    max_iterations: int,
) -> None:
    """Prints the CPU seconds without compilation, the iterations and the relative L2 error."""
    solver = Solver(parameters, conditions)
    seconds, iterations, error = 0.0, 0, 1.0
    while error > TARGET_ERROR and iterations < max_iterations:
        start_time = time.process_time()
        if not solver.advance():
            break
        seconds += time.process_time() - start_time
        iterations += 1
        error = float(jnp.linalg.norm(predict(solver.parameters) - exact) / jnp.linalg.norm(exact))
    print(f"{seconds:.2f} {iterations} {error:.1e}")
