"""The loop over substeps."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx

from mjxsim.physics.algebra import Array, keep, worlds_first, worlds_last
from mjxsim.physics.model import SharedModel
from mjxsim.physics.state import State, blown

T = TypeVar("T")


class Motion(NamedTuple):
    """What one substep hands to the next, worlds last."""

    time: Array
    qpos: Array
    qvel: Array
    act: Array
    qacc_warmstart: Array
    remainder: Array

    @staticmethod
    def of(data: mjx.Data, remainder: Array) -> "Motion":
        return worlds_last(Motion(data.time, data.qpos, data.qvel, data.act, data.qacc_warmstart, remainder))

    def into(self, data: mjx.Data) -> mjx.Data:
        return data.replace(**worlds_first(dict(zip(self._fields[:-1], self, strict=False)), len(data.time)))


Substep = Callable[[Motion, Array, Any], tuple[Motion, Any, T]]


def run(shared: SharedModel, substep: Substep[T], count: int, state: State, scratch: Any = None) -> tuple[State, T]:
    """Advance by `count` calls of `substep(motion, diverged, scratch) -> (motion, scratch, report)`.

    The report that is returned describes the final state. It comes from one more pass whose motion is thrown away, so
    that the pipeline is compiled only once.
    """
    substep = jax.jit(substep)  # Traced once for its shapes and for the loop.
    start = {name: getattr(shared.start, name)[:, None] for name in ("qpos", "qvel", "act")}

    def body(i: Array, carry: tuple[Motion, Array, Any, T]) -> tuple[Motion, Array, Any, T]:
        motion, diverged, scratch, _ = carry
        moved, scratch, report = substep(motion, diverged, scratch)
        diverged = keep(diverged | blown((moved.qpos, moved.qvel, moved.act, moved.qacc_warmstart)) & (i < count))
        # A parked world keeps its warm start, so that it does not hold the solver up.
        warm = jnp.where(jnp.abs(moved.qacc_warmstart) < mujoco.mjMAXVAL, moved.qacc_warmstart, 0)
        parked = moved._replace(**start, qacc_warmstart=warm, remainder=0)
        moved = jax.tree.map(lambda a, b: jnp.where(diverged, a, b), parked, moved)
        return jax.tree.map(lambda a, b: jnp.where(i < count, a, b), moved, motion), diverged, scratch, report

    first = (Motion.of(state.data, state._remainder), state.diverged, scratch)
    blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), jax.eval_shape(substep, *first)[2])
    motion, diverged, _, report = jax.lax.fori_loop(0, count + 1, body, (*first, blank))
    return State(motion.into(state.data), diverged, state.overflow, state._leaves, motion.remainder.T), report
