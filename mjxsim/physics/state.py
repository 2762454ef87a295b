"""State of a batch of worlds, and the handling of worlds that diverge."""

import dataclasses
from collections.abc import Iterable
from typing import TypeVar

import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx

from mjxsim.physics.algebra import join, worlds_last
from mjxsim.physics.model.shared import Leaves, SharedModel, replaced_fields

T = TypeVar("T")
_INPUTS = ("qpos", "qvel", "act", "qacc_warmstart", "ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """Physical state of every world. It is a pytree, and each array has a leading worlds axis.

    Attributes:
        data: MJX's data, such as `qpos` (worlds, nq). Poses, contacts, forces and sensors all describe it.
        diverged: (worlds,) bool, set when a world holds a NaN or a number past 1e10, until it is reset. Such a world
            waits at the starting pose.
        overflow: (worlds,) bool, set when the last step had no room for some contact or constraint: under
            physics="warp" to simulate it, and under "mujoco" to simulate or to report it.
    """

    # Stored checkpoints hold these fields by name.
    data: mjx.Data
    diverged: jax.Array
    overflow: jax.Array
    _leaves: Leaves  # The model fields that differ between worlds.
    _remainder: jax.Array  # What rounding has left out of qpos; the next step adds it back.


def select(mask: jax.Array, new: T, old: T) -> T:
    """Take `new` in the worlds (on the leading axis) where the mask is set, else `old`."""

    def select_leaf(new_leaf: jax.Array, old_leaf: jax.Array) -> jax.Array:
        trailing_axes = (1,) * (old_leaf.ndim - 1)
        return jnp.where(mask.reshape(-1, *trailing_axes), new_leaf, old_leaf)

    return jax.tree.map(select_leaf, new, old)


def has_diverged(arrays: Iterable[jax.Array]) -> jax.Array:
    """Find which worlds (on the last axis) hold a NaN, or a number past MuJoCo's limit."""
    flat = join([x.reshape(x.size // x.shape[-1], x.shape[-1]) for x in arrays])
    return ~(jnp.abs(flat) < mujoco.mjMAXVAL).all(0)


def park_diverged(shared: SharedModel, state: State) -> State:
    """Flag worlds with unusable inputs as diverged, and give every flagged world the starting inputs."""
    inputs = {name: getattr(state.data, name) for name in _INPUTS}
    diverged = state.diverged | has_diverged(worlds_last(list(inputs.values())))
    starting = {name: getattr(shared.start, name)[None] for name in _INPUTS}
    data = state.data.replace(**select(diverged, starting, inputs))
    return dataclasses.replace(state, data=data, diverged=diverged)


def zero_non_finite(state: State, before: State) -> State:
    """Zero what a step wrote that is not finite: even the starting state gives NaN under a NaN model."""
    written = replaced_fields(before.data, state.data)
    finite = {name: jnp.where(jnp.isfinite(x), x, 0) for name, x in written.items() if x.dtype.kind == "f"}
    return dataclasses.replace(state, data=state.data.tree_replace(finite))
