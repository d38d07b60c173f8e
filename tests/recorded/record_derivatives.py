"""Records derivatives.inc from JAX: a Hessian, and the gradients of costs that read derivatives."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

jax.config.update("jax_enable_x64", True)

# 2-3-3-2, with tanh and then SiLU. A weight matrix is inputs x outputs, as ffwd stores it.
SHAPES = [(2, 3), (3,), (3, 3), (3,), (3, 2), (2,)]
FLAT, UNRAVEL = ravel_pytree([jnp.zeros(shape) for shape in SHAPES])
START = jnp.sin(1.0 + jnp.arange(FLAT.size))
POINTS = jnp.cos(jnp.arange(8.0)).reshape(4, 2)


def net(parameters: jax.Array, x: jax.Array) -> jax.Array:
    w1, b1, w2, b2, w3, b3 = UNRAVEL(parameters)
    return jax.nn.silu(jnp.tanh(x @ w1 + b1) @ w2 + b2) @ w3 + b3


def sobolev_cost(parameters: jax.Array, x: jax.Array) -> jax.Array:
    targets = jnp.concatenate([x, x]).reshape(2, 2)
    residuals = jax.jacobian(net, 1)(parameters, x) - targets
    return (jnp.sum((net(parameters, x) - x) ** 2) + 3 * jnp.sum(residuals**2)) / 2


def condition_cost(parameters: jax.Array, x: jax.Array) -> jax.Array:
    u, d, dd = (f(parameters, x) for f in (net, jax.jacobian(net, 1), jax.hessian(net, 1)))
    first = dd[0, 0, 0] + 2 * dd[0, 1, 1] + u[1] * d[0, 1] - jnp.sin(x[0])
    return 5 * (first**2 + (x[1] * dd[1, 0, 1]) ** 2) / 2


def write(name: str, values: jax.Array) -> None:
    print(f"const std::vector<double> {name}{{{', '.join(map(repr, values.ravel().tolist()))}}};")


def mean_of(cost: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    return lambda parameters: jax.vmap(cost, (None, 0))(parameters, POINTS).mean()


print(f"// Recorded from JAX {jax.__version__} by record_derivatives.py.")
write("hessian", jax.hessian(net, 1)(START, POINTS[0])[1])
write("sobolev_gradient", jax.grad(mean_of(sobolev_cost))(START))
write("condition_gradient", jax.grad(mean_of(condition_cost))(START))
