"""The .splat format: 32 bytes a splat, with no header and no view-dependent colour."""

import numpy as np

from render.formats.common import FormatError, check_count
from render.maths import harmonics
from render.splats import Splats

_ROW = np.dtype([("mean", "<3f4"), ("scale", "<3f4"), ("rgba", "4u1"), ("wxyz", "4u1")])


def decode(data: bytes) -> Splats:
    if len(data) % _ROW.itemsize:
        raise FormatError(f"cut off, or not a .splat file: {len(data):,} bytes is not a whole number of 32-byte splats")
    check_count(len(data) // _ROW.itemsize)
    table = np.frombuffer(data, _ROW)
    rgba, quats = table["rgba"] / np.float32(255), (table["wxyz"] - np.float32(128)) / 128
    # With no header to check, rotations that are far from unit length are the mark of some other file.
    if np.mean(np.abs(np.linalg.norm(quats, axis=1) - 1) > 0.1) > 0.5:
        raise FormatError("not a .splat file: most of its rotations are not unit quaternions")
    sh = (rgba[:, None, :3] - 0.5) / harmonics.C0
    return Splats(table["mean"].copy(), quats, np.abs(table["scale"]), rgba[:, 3].copy(), sh)
