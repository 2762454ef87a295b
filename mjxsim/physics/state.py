"""The state of a batch of worlds, and what happens to a world whose numbers blow up."""

import dataclasses
from collections.abc import Iterable
from typing import TypeVar

import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx

from mjxsim.physics.algebra import Array, join, worlds_last
from mjxsim.physics.model import Leaves, SharedModel, changes

T = TypeVar("T")
_INPUTS = ("qpos", "qvel", "act", "qacc_warmstart", "ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """Every world's state; each array has a leading worlds axis.

    Attributes:
        data: poses always match `qpos`; contacts, forces and sensors do too after a step.
        diverged: set when a world's numbers blow up, until it is reset. Such a world waits at the starting pose.
        overflow: set when the last step had no room for some contact or constraint, as only physics="warp" can.
    """

    data: mjx.Data
    diverged: jax.Array
    overflow: jax.Array
    _leaves: Leaves  # The model fields that differ between worlds.
    _remainder: jax.Array  # What rounding has left out of qpos; the next step adds it back.


def select(mask: Array, new: T, old: T) -> T:
    """`new` in the worlds (on the leading axis) where the mask is set, else `old`."""
    return jax.tree.map(lambda a, b: jnp.where(mask.reshape(-1, *[1] * (b.ndim - 1)), a, b), new, old)


def blown(arrays: Iterable[Array]) -> Array:
    """Which worlds (on the last axis) hold a NaN, or a number past MuJoCo's limit."""
    flat = join([x.reshape(x.size // x.shape[-1], x.shape[-1]) for x in arrays])
    return ~(jnp.abs(flat) < mujoco.mjMAXVAL).all(0)


def quarantine(shared: SharedModel, state: State) -> State:
    """Flag worlds with unusable inputs, and give every flagged world the starting ones."""
    inputs = {name: getattr(state.data, name) for name in _INPUTS}
    diverged = state.diverged | blown(worlds_last(list(inputs.values())))
    inputs = select(diverged, {name: getattr(shared.start, name)[None] for name in inputs}, inputs)
    return dataclasses.replace(state, data=state.data.replace(**inputs), diverged=diverged)


def scrub(state: State, before: State) -> State:
    """Zero what is new and not finite: even the starting state gives NaN under a NaN model."""
    new = {name: x for name, x in changes(before.data, state.data).items() if x.dtype.kind == "f"}
    data = state.data.tree_replace({name: jnp.where(jnp.isfinite(x), x, 0) for name, x in new.items()})
    return dataclasses.replace(state, data=data)
