"""Loop over substeps, which also flags the worlds that diverge and holds them at the starting pose."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import mujoco
from jaxtyping import PyTree
from mujoco import mjx

from mjxsim.physics.algebra import Array, barrier, worlds_first, worlds_last
from mjxsim.physics.model.shared import SharedModel
from mjxsim.physics.state import State, has_diverged

Report = TypeVar("Report")


class Motion(NamedTuple):
    """State that one substep hands to the next: mjx.Data's fields of the same names, worlds last."""

    time: Array
    qpos: Array
    qvel: Array
    act: Array
    qacc_warmstart: Array
    remainder: Array  # What rounding has left out of qpos. It is no field of mjx.Data.

    @staticmethod
    def of(data: mjx.Data, remainder: Array) -> "Motion":
        """Return the motion of batched data and its remainder, which both have the worlds first."""
        return worlds_last(Motion(data.time, data.qpos, data.qvel, data.act, data.qacc_warmstart, remainder))

    def into(self, data: mjx.Data) -> mjx.Data:
        """Return batched data with this motion."""
        fields = self._asdict()
        del fields["remainder"]
        return data.replace(**worlds_first(fields, len(data.time)))


Substep = Callable[[Motion, Array, PyTree], tuple[Motion, PyTree, Report]]


class _Carry(NamedTuple):
    motion: Motion
    diverged: Array
    scratch: PyTree
    report: PyTree


def run(
    shared: SharedModel, substep: Substep[Report], count: int, state: State, scratch: PyTree = None
) -> tuple[State, Report]:
    """Advance every world by `count` substeps.

    Args:
        shared: the model.
        substep: `(motion, diverged, scratch) -> (motion, scratch, report)`; the report describes the motion given.
        count: how many substeps to take.
        state: the worlds to start from.
        scratch: buffers that each substep hands to the next.

    Returns:
        The final state and the report on it. That report comes from one more pass, whose motion is thrown away, so
        that `substep` is compiled only once.
    """
    substep = jax.jit(substep)  # Traced once for its shapes and for the loop.

    def body(i: Array, carry: _Carry) -> _Carry:
        moved, scratch, report = substep(carry.motion, carry.diverged, carry.scratch)
        blew_up = has_diverged((moved.qpos, moved.qvel, moved.act, moved.qacc_warmstart)) & (i < count)
        diverged = barrier(carry.diverged | blew_up)
        moved = jax.tree.map(lambda held, free: jnp.where(diverged, held, free), _at_start(shared, moved), moved)
        motion = jax.tree.map(lambda new, old: jnp.where(i < count, new, old), moved, carry.motion)
        return _Carry(motion, diverged, scratch, report)

    motion = Motion.of(state.data, state._remainder)
    if count == 0:  # Outside a loop, JAX drops all of the report that is not read.
        return state, substep(motion, state.diverged, scratch)[2]
    _, _, report_shapes = jax.eval_shape(substep, motion, state.diverged, scratch)
    blank_report = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), report_shapes)
    end = jax.lax.fori_loop(0, count + 1, body, _Carry(motion, state.diverged, scratch, blank_report))
    data = end.motion.into(state.data)
    return State(data, end.diverged, state.overflow, state._leaves, end.motion.remainder.T), end.report


def _at_start(shared: SharedModel, motion: Motion) -> Motion:
    """Return the motion of a diverged world. It keeps a usable warm start, so that it does not hold the solver up."""
    usable = jnp.abs(motion.qacc_warmstart) < mujoco.mjMAXVAL
    return motion._replace(
        qpos=shared.start.qpos[:, None],
        qvel=shared.start.qvel[:, None],
        act=shared.start.act[:, None],
        qacc_warmstart=jnp.where(usable, motion.qacc_warmstart, 0),
        remainder=0,  # type: ignore[arg-type]  # A scalar broadcasts.
    )
