"""What every splat file reader shares."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np

from render.maths import harmonics
from render.splats import Splats
from render.support.errors import UserError

MAX_SPLATS = 100_000_000
MAX_UNPACKED_BYTES = 8 << 30
# What reading a JSON description of the wrong shape may raise.
MALFORMED = (ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError, OverflowError)

# How each SH coefficient changes sign under the half turn that negates y and z.
HALF_TURN_X_SH = np.array([1, -1, -1, 1, -1, 1, 1, -1, 1, -1, 1, -1, -1, 1, -1, 1], np.float32)


class FormatError(UserError):
    """A fault in a file's content. `load_splats` adds the file's name."""


def check_count(count: int) -> None:
    if type(count) is not int or count < 0:
        raise FormatError(f"the header gives {count!r} as the number of splats")
    if count > MAX_SPLATS:
        raise FormatError(f"the header claims {count:,} splats, over the limit of {MAX_SPLATS:,}")


def check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise FormatError(f"it comes to {size:,} bytes, over the limit of {MAX_UNPACKED_BYTES >> 30} GiB")


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise FormatError("no such file")
    check_unpacked(path.stat().st_size)
    if (data := path.read_bytes()).startswith(b"version https://git-lfs"):
        raise FormatError(f"{path.name} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if not data:
        raise FormatError(f"{path.name} is empty")
    return data


def drawn_bands(splats: Splats) -> Splats:
    """Without SH past degree 3."""
    if splats.sh.shape[1] <= harmonics.COUNTS[-1]:
        return splats
    warnings.warn("dropped the splats' SH bands past degree 3, which are not drawn", stacklevel=1)
    return dataclasses.replace(splats, sh=splats.sh[:, : harmonics.COUNTS[-1]].copy())


def cut_off(needed: int, present: int) -> FormatError:
    return FormatError(f"cut off: the header needs {needed:,} bytes of data and {present:,} are there; copy it again")


def with_largest(small: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Unit quaternions from their three smallest components (N, 3) and the place (N,) of the largest."""
    largest = np.arange(4) == index[:, None]
    quats = np.empty(largest.shape, np.float32)
    quats[~largest] = small.ravel()
    quats[largest] = np.sqrt(np.maximum(1 - (small**2).sum(1), 0))
    return quats
