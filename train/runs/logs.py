"""A run's metrics: metrics.jsonl, and the same rows as TensorBoard events."""

import contextlib
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def _without_importing(name: str) -> Iterator[None]:
    """Make `import name` fail inside the block, unless it is already loaded. Afterwards it imports as usual."""
    if name in sys.modules:
        yield
        return
    sys.modules[name] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]


# Where torch is installed, importing tensorboardX spends seconds on loading it, only to name it in type annotations.
# Its functions that take tensors import torch for themselves, so they still work for the rest of the program.
with _without_importing("torch"):
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

Row = dict[str, Any]  # "step" is an int; a metric is a float, or None where it was not finite
_METRICS = "metrics.jsonl"
_EVENTS = "events.out.tfevents."


def read_rows(folder: Path) -> list[Row]:
    """A run's rows of metrics, up to the first line that a kill or a full disk cut short."""
    rows = []
    for line in _lines(folder / _METRICS):
        if not line.endswith(b"\n"):
            break
        try:
            rows.append(json.loads(line))
        except ValueError:
            break
    return rows


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines(keepends=True) if path.exists() else []


class Log:
    """The writer of a run's metrics.

    Args:
        folder: The run's folder.
        step: The step to go on from. Later rows are dropped: no checkpoint holds that work, so it will be done again.

    Attributes:
        last: The newest row, or an empty one.
    """

    def __init__(self, folder: Path, step: int) -> None:
        rows = [row for row in read_rows(folder) if row["step"] <= step]
        self.last: Row = rows[-1] if rows else {}

        kept_lines = _lines(folder / _METRICS)[: len(rows)]
        self._metrics = (folder / _METRICS).open("a+b", buffering=0)
        self._metrics.truncate(sum(len(line) for line in kept_lines))

        for old_events in folder.glob(_EVENTS + "*"):
            old_events.unlink()
        self._events = RecordWriter(str(folder.absolute() / f"{_EVENTS}{int(time.time())}.mjxsim"))
        self._events.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        for row in rows:
            self._add_event(row)

    def add(self, row: Row) -> None:
        """Append a row to both files."""
        self.last = {name: value if math.isfinite(value) else None for name, value in row.items()}
        unwritten = (json.dumps(self.last) + "\n").encode()
        while unwritten:  # a full disk first takes part of a line, and only then says so
            count = self._metrics.write(unwritten)
            unwritten = unwritten[count:]
        self._add_event(self.last)
        self._events.flush()

    def sync(self) -> None:
        """Wait until the rows are on the disk, so that a checkpoint is never ahead of them."""
        os.fsync(self._metrics.fileno())

    def close(self) -> None:
        self._metrics.close()
        self._events.close()

    def _add_event(self, row: Row) -> None:
        event = Event(wall_time=time.time(), step=row["step"])
        for name, value in row.items():
            if name != "step" and value is not None:
                event.summary.value.add(tag=name, simple_value=value)
        self._events.write(event.SerializeToString())
