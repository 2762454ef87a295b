"""Shards: rows in files. FIRST-STOP.npz holds the rows from position FIRST up to STOP, an array to a column.

The columns of final observations are stored only for the rows that have one.
"""

import os
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from render.common.errors import UserError
from render.common.files import drafted
from train.replay import finals
from train.replay.storage import Rows
from train.replay.transitions import Replay

_SHARD_BYTES = 256 << 20  # about


class Unreadable(UserError):
    """Error: a shard is missing or damaged."""


class Span(NamedTuple):
    """Positions that one shard holds."""

    first: int
    stop: int  # the one after the last

    def path(self, folder: Path) -> Path:
        return folder / f"{self.first}-{self.stop}.npz"


def spans(folder: Path) -> list[Span]:
    """List the shards in a folder, in order."""
    matches = (re.fullmatch(r"(\d+)-(\d+)\.npz", path.name) for path in folder.glob("*.npz"))
    return sorted(Span(int(match[1]), int(match[2])) for match in matches if match)


def write(folder: Path, first: int, rows: Rows) -> None:
    """Write one shard, whose first row has the position `first`. It gets its name only once it is whole on the disk."""
    folder.mkdir(exist_ok=True)
    final_columns = _final_columns(rows)
    rows = rows | {name: column[finals.timed_out(rows)] for name, column in final_columns.items()}
    with drafted(Span(first, first + len(rows["age"])).path(folder)) as draft, draft.open("wb") as file:
        np.savez(file, **rows)
        file.flush()
        os.fsync(file.fileno())


def read(folder: Path, span: Span) -> Rows:
    path = span.path(folder)
    try:
        with np.load(path) as file:
            rows = dict(file)
        for name, column in _final_columns(rows).items():
            rows[name] = np.zeros((len(rows["age"]), *column.shape[1:]), column.dtype)
            rows[name][finals.timed_out(rows)] = column
    except (ValueError, KeyError, IndexError, zipfile.BadZipFile, EOFError) as error:
        raise Unreadable(f"{path}: damaged ({error})") from None
    count = span.stop - span.first
    if "age" not in rows or any(column.shape[:1] != (count,) for column in rows.values()):
        raise Unreadable(f"{path}: damaged (its rows do not match its name)")
    return rows


def _final_columns(rows: Rows) -> Rows:
    return {name: column for name, column in rows.items() if name.startswith(finals.PREFIX)}


def covering(folder: Path, first: int, stop: int) -> list[Span]:
    """List the shards that hold the positions from `first` up to `stop`. Only the first may begin earlier."""
    found = [span for span in spans(folder) if span.stop > first and span.first < stop]
    reached = first
    for span in found:
        leaves_a_gap = span.first > reached
        overlaps = span.first < reached and reached != first
        if leaves_a_gap or overlaps:
            break
        reached = span.stop
    if reached != stop:
        raise Unreadable(f"{folder}: the file with the rows from {reached} on is missing")
    return found


def save(folder: Path, replay: Replay, keep_from: int) -> None:
    """Write the rows that no shard holds yet, and delete the shards that lie wholly before `keep_from`."""
    ring = replay.ring
    saved_until = max((span.stop for span in spans(folder)), default=0)
    one_row = replay.rows(np.zeros(1, int))
    row_bytes = sum(column.nbytes for column in one_row.values())
    shard_rows = max(_SHARD_BYTES // row_bytes, 1)
    for first in range(max(ring.oldest, saved_until), ring.written, shard_rows):
        positions = np.arange(first, min(first + shard_rows, ring.written))
        write(folder, first, jax.device_get(replay.rows(positions)))
    for span in spans(folder):
        if span.stop <= keep_from:
            span.path(folder).unlink()


def discard_from(folder: Path, position: int) -> None:
    """Delete the shards that begin at or after a position."""
    for span in spans(folder):
        if span.first >= position:
            span.path(folder).unlink()
