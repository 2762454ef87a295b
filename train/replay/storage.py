"""A ring of rows. A row is a dict of arrays, and its position counts every row ever written."""

import functools
import math
import os
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from render.support import memory

Rows = dict[str, Any]
_REFUSAL = ("the replay buffer", "lower --capacity, or add --memmap")


class Ring:
    """In the host's memory, which is a CPU's device memory; or, given a folder, mapped from unnamed files there."""

    def __init__(self, capacity: int, folder: Path | None = None) -> None:
        self.capacity, self.written, self._folder = capacity, 0, folder
        self._columns: Rows = {}

    @property
    def oldest(self) -> int:
        return max(self.written - self.capacity, 0)

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def extend(self, rows: Rows) -> None:
        count = len(next(iter(rows.values())))
        if not self._columns:
            self._require(self.capacity * sum(x.nbytes for x in rows.values()) / count)
            self._columns = {name: self._allocate((self.capacity, *x.shape[1:]), x.dtype) for name, x in rows.items()}
        done = max(count - self.capacity, 0)
        while done < count:
            slot = (self.written + done) % self.capacity
            stop = min(count, done + self.capacity - slot)
            self._write(slot, rows if stop - done == count else {name: x[done:stop] for name, x in rows.items()})
            done = stop
        self.written += count

    def take(self, positions: np.ndarray, names: list[str] | None = None) -> Rows:
        slots = positions % self.capacity
        return self._read({name: self._columns[name] for name in names or self._columns}, slots)

    def _require(self, size: float) -> None:
        if self._folder is None:
            memory.require(size, *_REFUSAL, memory.on_host())

    def _allocate(self, shape: tuple[int, ...], dtype: Any) -> Any:
        if self._folder is None or 0 in shape:
            return np.empty(shape, dtype)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            if hasattr(os, "posix_fallocate"):  # or a full disk would show as a bus error
                os.posix_fallocate(file.fileno(), 0, math.prod(shape) * np.dtype(dtype).itemsize)
            return np.asarray(np.memmap(file, dtype, shape=shape))

    def _write(self, slot: int, rows: Rows) -> None:
        for name, x in rows.items():
            self._columns[name][slot : slot + len(x)] = x

    def _read(self, columns: Rows, slots: np.ndarray) -> Rows:
        return {name: column.take(slots, 0) for name, column in columns.items()}


class DeviceRing(Ring):
    """In an accelerator's memory, written in place."""

    def _require(self, size: float) -> None:
        memory.require(size, *_REFUSAL, memory.on_device())

    def _allocate(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return jnp.zeros(shape, dtype)

    def _write(self, slot: int, rows: Rows) -> None:
        self._columns = _written(self._columns, slot, jax.device_put(rows, jax.local_devices()[0]))

    def _read(self, columns: Rows, slots: np.ndarray) -> Rows:
        return _taken(columns, slots)


@functools.partial(jax.jit, donate_argnums=0)
def _written(columns: Rows, slot: int, rows: Rows) -> Rows:
    return jax.tree.map(lambda column, x: jax.lax.dynamic_update_slice_in_dim(column, x, slot, 0), columns, rows)


@jax.jit
def _taken(columns: Rows, slots: jax.Array) -> Rows:
    return jax.tree.map(lambda column: column[slots], columns)


def in_device_memory(capacity: int) -> Ring:
    return Ring(capacity) if jax.default_backend() == "cpu" or jax.process_count() > 1 else DeviceRing(capacity)
