"""What every learner does about gradients."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

_CACHED_ROWS = 512  # beyond this, a layer's activations fall out of a CPU's cache
FEWEST_ROWS = 128  # a batch is never cut finer


class Learner(NamedTuple):
    params: Any
    optimizer: Any  # and whatever else learning carries along


def finite(batch: Any) -> Any:
    """Zero what is not finite, since a weight of zero does not hide a NaN from the gradient."""
    return jax.tree.map(lambda x: jnp.where(jnp.isfinite(x), x, 0) if x.dtype.kind == "f" else x, batch)


def average(tree: Any, axes: tuple[str, ...]) -> Any:
    """The mean over the devices of the mesh's `axes`."""
    if not axes:
        return tree
    flat, unflatten = ravel_pytree(tree)  # one message, since each costs a round trip between hosts
    return unflatten(jax.lax.pmean(flat, axes))


def mean_gradient(loss: Callable[[Any, Any], tuple[Any, Any]], params: Any, batch: Any) -> tuple[Any, Any]:
    """jax.value_and_grad(loss, has_aux=True)(params, batch), for a loss and statistics that are means over rows."""
    gradient, rows = jax.value_and_grad(loss, has_aux=True), len(jax.tree.leaves(batch)[0])
    size = next((n for n in range(_CACHED_ROWS, FEWEST_ROWS, -1) if rows % n == 0), rows)
    if size == rows or jax.default_backend() != "cpu":
        return gradient(params, batch)

    def add(total: Any, part: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, gradient(params, part)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(gradient, params, batch))
    total = jax.lax.scan(add, zeros, jax.tree.map(lambda x: x.reshape(rows // size, size, *x.shape[1:]), batch))[0]
    return jax.tree.map(lambda x: x * (size / rows), total)
