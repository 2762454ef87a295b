"""Final observations: what a world showed after the step that ran out its episode's time, before it was reset.

The row after such a step is of a new episode, so a learner needs these to bootstrap from it.
"""

import math

import jax
import numpy as np

from train.replay.storage import Ring, Rows

PREFIX = "final/"  # of their columns, which mean something only in the rows of `timed_out`


def timed_out(rows: Rows) -> np.ndarray:
    """Find which rows were truncated by the time limit, rather than by a fault."""
    return np.asarray(rows["truncated"]) & ~np.asarray(rows["invalid"])


class Finals:
    """Final observations of a ring's rows. A world times out at most once in `max_steps`, so few slots serve.

    Args:
        ring: The ring of rows.
        worlds: The rows that one step adds.
        max_steps: The length of an episode that times out.
    """

    def __init__(self, ring: Ring, worlds: int, max_steps: int) -> None:
        self._worlds = worlds
        self._period = worlds * max_steps  # in positions
        self._ring = ring.like((math.ceil(ring.capacity / self._period) + 1) * worlds)
        self._positions = np.full(self._ring.capacity, -1)  # of the row that each slot belongs to

    def add(self, positions: np.ndarray, columns: Rows, kept: np.ndarray) -> None:
        """Store the final `columns` of those of the rows at `positions` that are `kept`."""
        if self._ring.names and not kept.any():
            return
        slots = self._slots(positions)
        self._positions[slots[kept]] = positions[kept]
        owns_its_slot = self._positions[slots] == positions  # a recording's episodes may be shorter than this task's
        self._ring.put(np.where(kept & owns_its_slot, slots, self._ring.capacity), columns)

    def holds(self, positions: np.ndarray) -> np.ndarray:
        """Find which rows have a final observation. Those that format 1 stored have none."""
        return self._positions[self._slots(positions)] == positions

    def take(self, positions: np.ndarray) -> Rows:
        """Take the final columns, if any were ever added. They hold anything at all in rows that have none."""
        return self._ring.take(self._slots(positions))

    def _slots(self, positions: np.ndarray) -> np.ndarray:
        return (positions // self._period * self._worlds + positions % self._worlds) % self._ring.capacity


def where(mask: np.ndarray, chosen: jax.Array | np.ndarray, other: jax.Array | np.ndarray) -> jax.Array | np.ndarray:
    """Take rows of `chosen` where `mask`, and else of `other`, which it may change. Arrays on the host stay there."""
    if isinstance(other, np.ndarray):
        other[mask] = chosen[mask]
        return other
    return jax.numpy.where(mask.reshape(mask.shape + (1,) * (other.ndim - mask.ndim)), chosen, other)
