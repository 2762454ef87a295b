"""Splat file formats: one module for each, chosen by the file's suffix in the table `FORMATS`.

To add a format:

1. Write a module in this folder with `read(path) -> Splats` and, if the format can be saved,
   `encode(splats) -> bytes`. `splat.py` is the shortest example.
2. Give each of its suffixes a row in `FORMATS`. `load_splats`, `save_splats` and the commands all follow that table.
3. Test it in tests/render/formats: `PLAYBOT` lists the samples that are compared with playbot8k.ply, and `FILES` those
   that are damaged. Samples lie in the folder that CONTRIBUTING.md names; a test may write its own instead.
4. Add it to the table in docs/formats.md, and to the docstrings below.

A reader returns float32 arrays, or float64 centres, in the frame that the same scene has as a .ply. It gets bytes from
`common.read_file`, checks each count in a header before it allocates for it, and raises `common.FormatError` for any
fault in the file (`common.cut_off` for one that ends early). `load_splats` does the rest: it names the file in errors,
normalises quaternions and drops what cannot be drawn.
"""

import contextlib
import dataclasses
import numbers
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from render.common.errors import UserError
from render.common.files import write_atomically
from render.formats import frames, gltf, ksplat, ply, sog, splat, spz, streamed
from render.formats.common import FormatError, drop_high_sh_bands
from render.splats import Splats, checked, finite_rows


class Format(NamedTuple):
    """Reader of one kind of file, and its writer if it has one."""

    read: Callable[[Path], Splats]
    encode: Callable[[Splats], bytes] | None = None
    axes: str = "ply"  # those that its reader turns splats back from, as `frames.AXES` names them


FORMATS = {
    ".ply": Format(ply.read, ply.encode),  # reads .compressed.ply too
    ".spz": Format(spz.read, spz.encode, axes="spz"),
    ".splat": Format(splat.read),
    ".ksplat": Format(ksplat.read),
    ".sog": Format(sog.read_bundle),
    ".json": Format(sog.read_folder),  # the meta.json of a SOG folder
    ".glb": Format(gltf.read, axes="gltf"),
    ".gltf": Format(gltf.read, axes="gltf"),
}
WRITTEN = tuple(suffix for suffix, file_format in FORMATS.items() if file_format.encode)


def load_splats(
    path: str | os.PathLike[str],
    *,
    axes: str | None = None,
    level: int | None = None,
    detail_box: ArrayLike | None = None,
) -> Splats:
    """Read Gaussian splats from a file.

    Splats that are not finite, and SH bands past degree 3, are dropped with a warning. A scan in map
    coordinates is moved to the origin, with a warning that says from where.

    Args:
        path: A .ply (plain or compressed), .spz, .splat, .ksplat, .sog, .glb or .gltf file, or a SOG folder or its
            meta.json; or a streamed SOG's folder or its lod-meta.json. A part of one level stands for that whole level.
        axes: "ply", "spz" or "gltf", for a file that has that format's axes in place of its own and does not say so.
            Many an .spz needs "ply", and is upside down without it.
        level: Of a streamed SOG. By default it is 0, the finest, or with `detail_box` the coarsest.
        detail_box: Two opposite corners, in the file's coordinates, within which a streamed SOG's finest level is read.

    Returns:
        The splats as float32 NumPy arrays with unit quaternions, in the units of the file and in the frame that the
        same scene has as a .ply.

    Raises:
        ValueError: The file is missing, damaged, or holds no splats. The message names it.
    """
    path = Path(path)
    if axes not in (None, *frames.AXES):
        raise UserError(f"{path}: axes must be one of {', '.join(frames.AXES)}, not {axes!r}")
    with _errors_naming(path):
        box = None if detail_box is None else _corners(detail_box)
        if not isinstance(level, numbers.Integral | None):
            raise FormatError(f"level must be a whole number, not {level!r}")
        if path.is_dir():
            path /= streamed.INDEX if (path / streamed.INDEX).is_file() else "meta.json"

    # Values that overflow while they are decoded are counted below.
    with _errors_naming(path), np.errstate(all="ignore"):
        if not path.exists():
            raise FormatError("no such file")
        file_format = FORMATS.get(path.suffix.lower())
        if file_format is None:
            raise FormatError(f"unknown kind of splat file; use one of {', '.join(FORMATS)}")
        if streamed.is_streamed(path):
            splats = streamed.read(path, level, box)
        elif level is None and box is None:
            splats = file_format.read(path)
        else:
            raise FormatError(f"a level and a detail box are only for a streamed SOG, which has a {streamed.INDEX}")
        splats = drop_high_sh_bands(splats)
        splats = frames.in_float32(_with_unit_quaternions(splats), str(path))
        usual_axes = frames.AXES[file_format.axes]
        splats = frames.with_axes(splats, assumed=usual_axes, actual=frames.AXES[axes] if axes else usual_axes)

    finite = finite_rows(splats)
    if finite.all():
        return splats
    warnings.warn(f"{path}: dropped {(~finite).sum()} of {len(splats)} splats that are not finite", stacklevel=2)
    return splats[finite]


def save_splats(path: str | os.PathLike[str], splats: Splats) -> None:
    """Write Gaussian splats to a file, replacing any that is there.

    Args:
        path: A .ply, which keeps float32 precision, or an .spz, which is quantised and several times smaller.
        splats: The splats to write.

    Raises:
        ValueError: The suffix is neither of these, the splats are invalid, or the file cannot be written.
    """
    path = Path(path)
    with _errors_naming(path):
        file_format = FORMATS.get(path.suffix.lower())
        if file_format is None or file_format.encode is None:
            raise FormatError(f"cannot write this kind of file; use one of {', '.join(WRITTEN)}")
        write_atomically(path, file_format.encode(checked(splats, str(path))))


@contextlib.contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    """Turn a format's or the system's error into a UserError that starts with the file's name."""
    try:
        yield
    except FormatError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def _corners(box: ArrayLike) -> np.ndarray:
    """Sort two opposite corners into the lowest and the highest."""
    with contextlib.suppress(TypeError, ValueError):
        corners = np.sort(np.asarray(box, float).reshape(2, 3), 0)
        if (corners[0] < corners[1]).all():
            return corners
    raise FormatError(f"the detail box must be two opposite corners, X0 Y0 Z0 X1 Y1 Z1, not {box!r}")


def _with_unit_quaternions(splats: Splats) -> Splats:
    length = np.linalg.norm(splats.quats, axis=1, keepdims=True)
    identity = np.array([1, 0, 0, 0], np.float32)
    return dataclasses.replace(splats, quats=np.where(length == 0, identity, splats.quats / length))
