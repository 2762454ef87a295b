"""Helpers for the readers of splat files: errors, limits on size, and encodings that several formats use."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np

from render.common.errors import UserError
from render.maths import harmonics
from render.splats import Splats

MAX_SPLATS = 100_000_000
MAX_UNPACKED_BYTES = 8 << 30
# What reading a JSON description of the wrong shape may raise.
MALFORMED_JSON = (ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError, OverflowError)


class FormatError(UserError):
    """Fault in a file's content. `load_splats` adds the file's name."""


def cut_off(needed: int, present: int) -> FormatError:
    """Make the error for a file that has `present` bytes where its header calls for `needed`."""
    return FormatError(f"cut off: the header needs {needed:,} bytes of data and {present:,} are there; copy it again")


def check_count(count: int) -> None:
    """Refuse a header's number of splats if it is no whole number, or is too large."""
    if type(count) is not int or count < 0:
        raise FormatError(f"the header gives {count!r} as the number of splats")
    if count > MAX_SPLATS:
        raise FormatError(f"the header claims {count:,} splats, over the limit of {MAX_SPLATS:,}")


def check_unpacked_size(size: int) -> None:
    """Refuse data that would take too many bytes in memory."""
    if size > MAX_UNPACKED_BYTES:
        raise FormatError(f"it comes to {size:,} bytes, over the limit of {MAX_UNPACKED_BYTES >> 30} GiB")


def read_file(path: Path) -> bytes:
    """Read the bytes of a file, which must not be empty, too large or a Git LFS pointer."""
    if not path.is_file():
        raise FormatError("no such file")
    check_unpacked_size(path.stat().st_size)
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise FormatError(f"{path.name} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if not data:
        raise FormatError(f"{path.name} is empty")
    return data


def drop_high_sh_bands(splats: Splats) -> Splats:
    """Return the splats without SH past degree 3, with a warning if they had any."""
    most = harmonics.COUNTS[-1]
    if splats.sh.shape[1] <= most:
        return splats
    warnings.warn("dropped the splats' SH bands past degree 3, which are not drawn", stacklevel=1)
    return dataclasses.replace(splats, sh=splats.sh[:, :most].copy())


def sh_from_rgb(rgb: np.ndarray) -> np.ndarray:
    """Convert colours (N, 3) from 0 to 1 into SH coefficients of degree 0, (N, 1, 3)."""
    return (rgb[:, None] - 0.5) / harmonics.C0


def quats_from_smallest_three(smallest: np.ndarray, largest_index: np.ndarray) -> np.ndarray:
    """Decode unit quaternions (N, 4) from their three smallest components (N, 3) and the place (N,) of the largest."""
    is_largest = np.arange(4) == largest_index[:, None]
    quats = np.empty(is_largest.shape, np.float32)
    quats[~is_largest] = smallest.ravel()
    quats[is_largest] = np.sqrt(np.maximum(1 - (smallest**2).sum(1), 0))
    return quats
