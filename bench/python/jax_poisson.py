"""Does in JAX what ../poisson.cpp does. usage: jax_poisson.py SEED"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax_solver import make_network, solve

RANDOM = np.random.default_rng(int(sys.argv[1]))
INITIAL_PARAMETERS, u = make_network(RANDOM, (2, 20, 20, 1))
INTERIOR_POINTS, BOUNDARY_POINTS, TEST_POINTS = (
    RANDOM.random((count, 2)) for count in (1000, 200, 2000)
)
BOUNDARY_POINTS[np.arange(200), np.arange(200) % 2] = np.arange(200) % 4 // 2


def compute_exact_solution(x: jax.Array) -> jax.Array:
    return jnp.sin(jnp.pi * x).prod(axis=-1)


def compute_interior_residual(parameters: jax.Array, x: jax.Array) -> jax.Array:
    laplacian = jnp.trace(jax.jacfwd(jax.jacfwd(u, 1), 1)(parameters, x))
    return (laplacian + 2 * jnp.pi**2 * compute_exact_solution(x)) / len(INTERIOR_POINTS) ** 0.5


def compute_boundary_residual(parameters: jax.Array, x: jax.Array) -> jax.Array:
    return u(parameters, x) * (900 / len(BOUNDARY_POINTS)) ** 0.5


if __name__ == "__main__":
    solve(
        INITIAL_PARAMETERS,
        [
            (compute_interior_residual, INTERIOR_POINTS),
            (compute_boundary_residual, BOUNDARY_POINTS),
        ],
        lambda parameters: u(parameters, TEST_POINTS),
        compute_exact_solution(jnp.asarray(TEST_POINTS)),
        max_iterations=1000,
    )
