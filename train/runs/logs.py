"""Run's metrics: metrics.jsonl, and the same rows as TensorBoard events."""

import contextlib
import json
import math
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec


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
    from tensorboardX import SummaryWriter

Row = dict[str, Any]  # "step" is an int; a metric is a float, or None where it was not finite
_METRICS = "metrics.jsonl"
_EVENTS_SUFFIX = ".mjxsim"  # which tells our TensorBoard files from the user's own
_FLUSH_SECONDS = 5


def read_rows(folder: Path) -> list[Row]:
    """Read a run's rows of metrics. A damaged line is passed over with a warning, and an unfinished one without."""
    rows = [_parse(line) for line in _whole_lines(folder)]
    damaged = [str(number) for number, row in enumerate(rows, 1) if row is None]
    if damaged:
        warnings.warn(f"{folder / _METRICS}: damaged, and passed over: line {', '.join(damaged)}", stacklevel=1)
    return [row for row in rows if row is not None]


def _whole_lines(folder: Path) -> list[bytes]:
    """Read the lines that have ended, without their newlines."""
    path = folder / _METRICS
    *lines, _ = path.read_bytes().split(b"\n") if path.exists() else [b""]
    return lines


def _parse(line: bytes) -> Row | None:
    try:
        row = msgspec.json.decode(line, type=dict[str, int | float | None])
        msgspec.convert(row.get("step"), Annotated[int, msgspec.Meta(ge=0, le=2**62)])
    except ValueError:
        return None
    return row


def _lines_until(lines: list[bytes], step: int) -> int:
    """Find how many lines are of the work up to `step`. Looking from the end, no damaged line hides those after it."""
    steps = [row and row["step"] for row in map(_parse, lines)]
    if step in steps:
        return len(steps) - steps[::-1].index(step)
    count = len(steps)
    while count and (steps[count - 1] or 0) > step:
        count -= 1
    return count if step else 0


class Log:
    """Writer of a run's metrics.

    Args:
        folder: The run's folder.
        step: The step to go on from. Later rows are dropped: no checkpoint holds that work, so it will be done again.

    Attributes:
        rows: Those so far.
    """

    def __init__(self, folder: Path, step: int) -> None:
        lines = _whole_lines(folder)
        kept = lines[: _lines_until(lines, step)]
        self._metrics = (folder / _METRICS).open("a+b", buffering=0)
        self._metrics.truncate(sum(len(line) + 1 for line in kept))
        self.rows = read_rows(folder)

        for old_events in folder.glob(f"events.out.tfevents.*{_EVENTS_SUFFIX}"):
            old_events.unlink()
        self._events = SummaryWriter(str(folder.absolute()), filename_suffix=_EVENTS_SUFFIX, flush_secs=_FLUSH_SECONDS)
        for row in self.rows:
            self._add_event(row)

    def add(self, row: Row) -> None:
        """Append a row to both files."""
        row = {name: value if math.isfinite(value) else None for name, value in row.items()}
        unwritten = (json.dumps(row) + "\n").encode()
        while unwritten:  # a full disk first takes part of a line, and only then says so
            count = self._metrics.write(unwritten)
            unwritten = unwritten[count:]
        self.rows.append(row)
        self._add_event(row)

    def sync(self) -> None:
        """Wait until the rows are on the disk, so that a checkpoint is never ahead of them."""
        os.fsync(self._metrics.fileno())

    def close(self) -> None:
        self._metrics.close()
        self._events.close()

    def _add_event(self, row: Row) -> None:
        for name, value in row.items():
            if name != "step" and value is not None:
                self._events.add_scalar(name, value, row["step"])
