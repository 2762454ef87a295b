"""Ring buffers of rows. The row at position p lies in the slot p % capacity, until a later row overwrites it."""

import functools
import math
import os
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from render.common import memory

Rows = dict[str, Any]  # columns by name, all of one length: NumPy's arrays on the host, or JAX's


class Ring:
    """Ring buffer in the host's memory, which is a CPU's device memory. The first rows decide its columns.

    Args:
        capacity: The rows that it holds.
        folder: If given, the columns are memory-mapped from unnamed files there.

    Attributes:
        written: The rows ever written, which is the position of the next.
    """

    def __init__(self, capacity: int, folder: Path | None = None) -> None:
        self.capacity = capacity
        self.written = 0
        self._folder = folder
        self._columns: Rows = {}

    @property
    def oldest(self) -> int:
        """First position that has not been overwritten."""
        return max(self.written - self.capacity, 0)

    @property
    def names(self) -> list[str]:
        """Names of the columns."""
        return list(self._columns)

    def extend(self, rows: Rows) -> None:
        count = len(next(iter(rows.values())))
        if not self._columns:
            self._allocate_like(rows)

        start = max(count - self.capacity, 0)  # earlier rows would be overwritten at once
        while start < count:  # twice, if the rows wrap around the end
            slot = (self.written + start) % self.capacity
            stop = min(count, start + self.capacity - slot)
            if stop - start == count:  # slicing would cost a program on an accelerator
                self._write(slot, rows)
            else:
                self._write(slot, {name: column[start:stop] for name, column in rows.items()})
            start = stop
        self.written += count

    def put(self, slots: np.ndarray, rows: Rows) -> None:
        """Write each row in a slot of the caller's choice. A row whose slot is `capacity` is left out."""
        if not self._columns:
            self._allocate_like(rows)
        self._scatter(slots, rows)

    def like(self, capacity: int) -> "Ring":
        """Make an empty ring that is kept in the same kind of memory."""
        return type(self)(capacity, self._folder)

    def take(self, positions: np.ndarray, names: list[str] | None = None) -> Rows:
        """Take the rows at these positions, with every column or only those in `names`."""
        columns = {name: self._columns[name] for name in names or self._columns}
        return self._read(columns, positions % self.capacity)

    def _allocate_like(self, rows: Rows) -> None:
        self._require_memory(self.capacity * sum(column.nbytes / len(column) for column in rows.values()))
        for name, column in rows.items():
            self._columns[name] = self._allocate((self.capacity, *column.shape[1:]), column.dtype)

    def _require_memory(self, size: float) -> None:
        if self._folder is None:
            _require(size, memory.on_host())

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray | jax.Array:
        if self._folder is None or 0 in shape:
            return np.empty(shape, dtype)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            if hasattr(os, "posix_fallocate"):  # macOS lacks it; without it, a full disk shows as a bus error
                os.posix_fallocate(file.fileno(), 0, math.prod(shape) * np.dtype(dtype).itemsize)
            return np.asarray(np.memmap(file, dtype, shape=shape))

    def _write(self, slot: int, rows: Rows) -> None:
        for name, column in rows.items():
            self._columns[name][slot : slot + len(column)] = column

    def _scatter(self, slots: np.ndarray, rows: Rows) -> None:
        kept = slots < self.capacity
        for name, column in rows.items():
            self._columns[name][slots[kept]] = np.asarray(column)[kept]

    def _read(self, columns: Rows, slots: np.ndarray) -> Rows:
        return {name: column.take(slots, 0) for name, column in columns.items()}


class DeviceRing(Ring):
    """Ring buffer in an accelerator's memory, written in place."""

    def _require_memory(self, size: float) -> None:
        _require(size, memory.on_device())

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> jax.Array:
        return jnp.zeros(shape, dtype)

    def _write(self, slot: int, rows: Rows) -> None:
        self._columns = _write_in_place(self._columns, slot, jax.device_put(rows, jax.local_devices()[0]))

    def _scatter(self, slots: np.ndarray, rows: Rows) -> None:
        self._columns = _scatter_in_place(self._columns, slots, jax.device_put(rows, jax.local_devices()[0]))

    def _read(self, columns: Rows, slots: np.ndarray) -> Rows:
        return _gather(columns, slots)


def in_device_memory(capacity: int) -> Ring:
    """Make a ring on the accelerator, unless there is none, or the job has several processes that each need a copy."""
    if jax.default_backend() == "cpu" or jax.process_count() > 1:
        return Ring(capacity)
    return DeviceRing(capacity)


def _require(size: float, limit: int | None) -> None:
    memory.require(size, "the replay buffer", "lower --capacity, or add --memmap", limit)


@functools.partial(jax.jit, donate_argnums=0)
def _write_in_place(columns: Rows, slot: int, rows: Rows) -> Rows:
    return jax.tree.map(lambda column, new: jax.lax.dynamic_update_slice_in_dim(column, new, slot, 0), columns, rows)


@functools.partial(jax.jit, donate_argnums=0)
def _scatter_in_place(columns: Rows, slots: jax.Array, rows: Rows) -> Rows:
    return jax.tree.map(lambda column, new: column.at[slots].set(new, mode="drop"), columns, rows)


@jax.jit
def _gather(columns: Rows, slots: jax.Array) -> Rows:
    return jax.tree.map(lambda column: column[slots], columns)
