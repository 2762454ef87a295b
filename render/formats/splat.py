"""The .splat format: 32 bytes a splat, with no header and no view-dependent colour."""

from pathlib import Path

import numpy as np

from render.formats.common import FormatError, check_count, read_file, sh_from_rgb
from render.splats import Splats

_ROW = np.dtype([("mean", "<3f4"), ("scale", "<3f4"), ("rgba", "4u1"), ("wxyz", "4u1")])


def read(path: Path) -> Splats:
    """Read the splats of a .splat file."""
    data = read_file(path)
    if len(data) % _ROW.itemsize:
        raise FormatError(f"cut off, or not a .splat file: {len(data):,} bytes is not a whole number of 32-byte splats")
    check_count(len(data) // _ROW.itemsize)
    table = np.frombuffer(data, _ROW)
    rgba = table["rgba"] / np.float32(255)
    quats = (table["wxyz"] - np.float32(128)) / 128

    # With no header to check, rotations that are far from unit length are the mark of some other file.
    not_unit = np.abs(np.linalg.norm(quats, axis=1) - 1) > 0.1
    if not_unit.mean() > 0.5:
        raise FormatError("not a .splat file: most of its rotations are not unit quaternions")
    return Splats(
        means=table["mean"].copy(),
        quats=quats,
        scales=np.abs(table["scale"]),
        opacities=rgba[:, 3].copy(),
        sh=sh_from_rgb(rgba[:, :3]),
    )
