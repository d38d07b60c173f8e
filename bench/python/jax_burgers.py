"""Does in JAX what `ffwd-equations burgers` does. usage: jax_burgers.py SEED [ITERATIONS]"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax_solver import make_network, solve

VISCOSITY = 0.01 / np.pi
RANDOM = np.random.default_rng(int(sys.argv[1]))
INITIAL_PARAMETERS, u = make_network(RANDOM, (2, 20, 20, 20, 1))
INTERIOR_POINTS, BOUNDARY_POINTS = (RANDOM.uniform((-1, 0), 1, (n, 2)) for n in (6000, 600))
INTERIOR_POINTS[:2000, 0] *= 0.05
BOUNDARY_POINTS[:300, 1] = 0
BOUNDARY_POINTS[300:, 0] = np.sign(BOUNDARY_POINTS[300:, 0])
GRID = np.stack(np.meshgrid(np.linspace(-1, 1, 256), np.linspace(0, 1, 100)), -1).reshape(-1, 2)


def compute_exact_solution(points: np.ndarray) -> jax.Array:
    s = np.linspace(-12, 12, 401)
    angle = np.pi * (points[:, :1] - np.sqrt(4 * VISCOSITY * points[:, 1:]) * s)
    weight = np.exp(-np.cos(angle) / (2 * np.pi * VISCOSITY) - s**2)
    return jnp.asarray(-(np.sin(angle) * weight).sum(1) / weight.sum(1))


def compute_interior_residual(parameters: jax.Array, x: jax.Array) -> jax.Array:
    along_x, along_t = jnp.identity(2)

    def differentiate(point: jax.Array, direction: jax.Array = along_x) -> tuple[jax.Array, ...]:
        return jax.jvp(lambda p: u(parameters, p), (point,), (direction,))

    (value, u_x), (_, u_xx) = jax.jvp(differentiate, (x,), (along_x,))
    u_t = differentiate(x, along_t)[1]
    return (u_t + value * u_x - VISCOSITY * u_xx) / len(INTERIOR_POINTS) ** 0.5


def compute_boundary_residual(parameters: jax.Array, x: jax.Array) -> jax.Array:
    return (u(parameters, x) + jnp.sin(jnp.pi * x[0])) * (100 / len(BOUNDARY_POINTS)) ** 0.5


if __name__ == "__main__":
    solve(
        INITIAL_PARAMETERS,
        [
            (compute_interior_residual, INTERIOR_POINTS),
            (compute_boundary_residual, BOUNDARY_POINTS),
        ],
        lambda parameters: u(parameters, GRID),
        compute_exact_solution(GRID),
        max_iterations=int(sys.argv[2]) if len(sys.argv) > 2 else 600,
    )
