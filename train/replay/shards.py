"""Rows in files. FIRST-STOP.npz holds the rows from position FIRST up to STOP, a column to an array."""

import os
import re
import zipfile
from pathlib import Path

import jax
import numpy as np

from render.support.errors import UserError
from train.replay.storage import Ring, Rows

_BYTES = 256 << 20  # in one file, about


class Unreadable(UserError):
    pass


def spans(folder: Path) -> list[tuple[int, int]]:
    found = (re.fullmatch(r"(\d+)-(\d+)\.npz", path.name) for path in folder.glob("*.npz"))
    return sorted((int(match[1]), int(match[2])) for match in found if match)


def _path(folder: Path, span: tuple[int, int]) -> Path:
    return folder / "{}-{}.npz".format(*span)


def write(folder: Path, first: int, rows: Rows) -> None:
    folder.mkdir(exist_ok=True)
    with (draft := folder / "unfinished").open("wb") as file:
        np.savez(file, **rows)
        file.flush()
        os.fsync(file.fileno())
    draft.rename(_path(folder, (first, first + len(rows["age"]))))


def read(folder: Path, span: tuple[int, int]) -> Rows:
    try:
        with np.load(path := _path(folder, span)) as file:
            rows = dict(file)
        if "age" not in rows or any(x.shape[:1] != (span[1] - span[0],) for x in rows.values()):
            raise UserError("its rows do not match its name")
    except (ValueError, zipfile.BadZipFile, EOFError) as error:
        raise Unreadable(f"{path}: damaged ({error})") from None
    return rows


def covering(folder: Path, first: int, stop: int) -> list[tuple[int, int]]:
    """The files that hold these positions, in order."""
    found, reached = [span for span in spans(folder) if span[1] > first and span[0] < stop], first
    for span in found:
        if span[0] > reached or (span[0] < reached != first):
            break
        reached = span[1]
    if reached != stop:
        raise Unreadable(f"{folder}: the file with the rows from {reached} on is missing")
    return found


def save(folder: Path, ring: Ring, kept_from: int) -> None:
    """Write what the files lack of the ring, and remove those that end before `kept_from`."""
    first = max([ring.oldest, *(stop for _, stop in spans(folder))])
    most = max(_BYTES // sum(x.nbytes for x in ring.take(np.zeros(1, int)).values()), 1)
    for start in range(first, ring.written, most):
        write(folder, start, jax.device_get(ring.take(np.arange(start, min(start + most, ring.written)))))
    for span in spans(folder):
        if span[1] <= kept_from:
            _path(folder, span).unlink()


def discard_from(folder: Path, position: int) -> None:
    for span in spans(folder):
        if span[0] >= position:
            _path(folder, span).unlink()
