"""Splat files, chosen by suffix."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from render.formats import gltf, ksplat, ply, sog, splat, spz
from render.formats.common import FormatError, drawn_bands, read_file
from render.splats import Splats, checked, finite_rows
from render.support.errors import UserError
from render.support.files import write_atomically

_WRITERS: dict[str, Callable[[Splats], bytes]] = {".ply": ply.encode, ".spz": spz.encode}
WRITTEN = tuple(_WRITERS)


def _reader(path: Path) -> Callable[[bytes], Splats]:
    readers: dict[str, Callable[[bytes], Splats]] = {
        ".ply": ply.decode,
        ".spz": spz.decode,
        ".splat": splat.decode,
        ".ksplat": ksplat.decode,
        ".sog": sog.decode,
        ".json": functools.partial(sog.decode_folder, folder=path.parent),
        **dict.fromkeys((".glb", ".gltf"), functools.partial(gltf.decode, folder=path.parent)),
    }
    if path.suffix.lower() not in readers:
        raise FormatError(f"unknown kind of splat file; use one of {', '.join(readers)}")
    return readers[path.suffix.lower()]


def load_splats(path: str | os.PathLike[str]) -> Splats:
    """Read a splat file or a SOG folder. Splats that are not finite are dropped, with a warning that counts them."""
    path = Path(path)
    try:
        if path.is_dir():
            path /= "meta.json"
        if not path.exists():
            raise FormatError("no such file")
        with np.errstate(all="ignore"):  # values that overflow are counted below
            splats = drawn_bands(_reader(path)(read_file(path)))
            length = np.linalg.norm(splats.quats, axis=1, keepdims=True)
            quats = np.where(length == 0, np.array([1, 0, 0, 0], np.float32), splats.quats / length)
    except FormatError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    splats = dataclasses.replace(splats, quats=quats)
    if not (finite := finite_rows(splats)).all():
        warnings.warn(f"{path}: dropped {(~finite).sum()} of {len(splats)} splats that are not finite", stacklevel=2)
        splats = splats[finite]
    return splats


def save_splats(path: str | os.PathLike[str], splats: Splats) -> None:
    """Write a .ply, or an .spz, which is quantised and several times smaller."""
    path = Path(path)
    try:
        if (writer := _WRITERS.get(path.suffix.lower())) is None:
            raise FormatError(f"cannot write this kind of file; use one of {', '.join(_WRITERS)}")
        write_atomically(path, writer(checked(splats, str(path))))
    except FormatError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
