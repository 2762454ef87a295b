"""Learner's state, and gradients over chunks of a batch and over devices."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import PyTree

from train.networks import Params, resnet

Stats = dict[str, jax.Array]  # scalars, under the names that they are logged by
Tree = TypeVar("Tree")

MIN_CHUNK_ROWS = 128  # a batch is never cut finer
_MAX_CHUNK_ROWS = 512  # beyond this, a layer's activations fall out of a CPU's cache
_PRETRAINED_RATE = 0.01  # of the learning rate; at the whole of it, a few updates would undo ImageNet's weights


class Learner(NamedTuple):
    """State that an update changes. Checkpoints store both fields, leaf by leaf under their paths."""

    params: Params
    optimizer: PyTree  # Optax's state, and an off-policy learner's target networks


def zero_non_finite(batch: Tree) -> Tree:
    """Zero every NaN and infinity of a batch, since a weight of zero does not hide those from the gradient."""
    return jax.tree.map(lambda x: jnp.where(jnp.isfinite(x), x, 0) if x.dtype.kind == "f" else x, batch)


def apply_updates(params: Params, updates: PyTree) -> Params:
    """Do `optax.apply_updates`, with smaller steps for pretrained weights."""

    def scale(path: jax.tree_util.KeyPath, update: jax.Array) -> jax.Array:
        return update * _PRETRAINED_RATE if jax.tree_util.DictKey(resnet.NAME) in path else update

    return optax.apply_updates(params, jax.tree.map_with_path(scale, updates))  # type: ignore[return-value]


def weighted_means(terms: dict[str, jax.Array], weight: jax.Array) -> Stats:
    """Compute the mean of each term over the rows of a batch, each row multiplied by its weight."""
    return {name: (term * weight).mean() for name, term in terms.items()}


def mean_over_devices(tree: Tree, axes: tuple[str, ...]) -> Tree:
    """Compute the mean over the devices along the mesh's `axes`. With no axes there is one device."""
    if not axes:
        return tree
    flat, unflatten = ravel_pytree(tree)  # one message, since each costs a round trip between hosts
    return unflatten(jax.lax.pmean(flat, axes))


def chunked_value_and_grad(
    loss: Callable[[Params, Tree], tuple[jax.Array, Stats]], params: Params, batch: Tree
) -> tuple[tuple[jax.Array, Stats], Params]:
    """Do `jax.value_and_grad(loss, has_aux=True)(params, batch)`; on a CPU, summed over chunks that fit its cache.

    The loss and its statistics must be means over the rows of the batch.
    """
    value_and_grad = jax.value_and_grad(loss, has_aux=True)
    rows = len(jax.tree.leaves(batch)[0])
    chunk_rows = _chunk_rows(rows)
    if chunk_rows == rows or jax.default_backend() != "cpu":
        return value_and_grad(params, batch)

    def accumulate(total: PyTree, chunk: Tree) -> tuple[PyTree, None]:
        return jax.tree.map(jnp.add, total, value_and_grad(params, chunk)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(value_and_grad, params, batch))
    chunks = jax.tree.map(lambda x: x.reshape(rows // chunk_rows, chunk_rows, *x.shape[1:]), batch)
    total, _ = jax.lax.scan(accumulate, zeros, chunks)
    return jax.tree.map(lambda x: x * (chunk_rows / rows), total)


def _chunk_rows(rows: int) -> int:
    """Compute the largest size of chunk that divides the batch, or else the whole batch."""
    for size in range(_MAX_CHUNK_ROWS, MIN_CHUNK_ROWS, -1):
        if rows % size == 0:
            return size
    return rows
