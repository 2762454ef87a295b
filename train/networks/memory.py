"""Recurrent memory. The carry travels inside an observation, so that losses need not know of it.

An observation with memory is a step of N worlds, whose arrays are (N, ...), or N sequences: (N, time, ...).
"""

from typing import TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from train.networks.encoders import Obs

Tree = TypeVar("Tree")

SIZE = 64  # of a carry
CARRY = "memory/carry"  # from the step before
FIRST = "memory/first"  # whether an episode has just begun


def with_memory(obs: Obs, carry: jax.Array | None, first: jax.Array) -> Obs:
    """Add to a step's observation the carry (N, SIZE), zeroed where `first` (N,). With no carry, return `obs`."""
    if carry is None:
        return obs
    return obs | {CARRY: jnp.where(first[:, None], 0, carry), FIRST: first}


def without_memory(obs: Obs) -> Obs:
    return {name: entry for name, entry in obs.items() if name not in (CARRY, FIRST)}


def rows(tree: Tree, like: Obs) -> Tree:
    """Flatten the arrays (N, time, ...) to (N * time, ...), if `like` holds sequences."""
    if not _holds_sequences(like):
        return tree
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), tree)


def sequences(x: jax.Array, like: Obs) -> jax.Array:
    """Undo `rows`."""
    return x.reshape(*like[FIRST].shape, *x.shape[1:]) if _holds_sequences(like) else x


def _holds_sequences(obs: Obs) -> bool:
    return FIRST in obs and obs[FIRST].ndim == 2


class GRU(nn.Module):
    """Last carry, and the output at each step. Of a sequence's stored carries, only the first is used."""

    @nn.compact
    def __call__(self, features: jax.Array, carry: jax.Array, first: jax.Array) -> tuple[jax.Array, jax.Array]:
        def step(cell: nn.GRUCell, carry: jax.Array, x: jax.Array, first: jax.Array) -> tuple[jax.Array, jax.Array]:
            return cell(jnp.where(first[:, None], 0, carry), x)

        cell = nn.GRUCell(SIZE, name="GRUCell_0")
        if first.ndim == 1:
            return step(cell, carry, features, first)
        over_time = nn.scan(step, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1)
        return over_time(cell, carry[:, 0], features, first)
