"""The .ksplat format of GaussianSplats3D: sections of rows, whose centres may be offsets from a bucket's."""

import struct

import numpy as np

from render.formats.common import FormatError, check_count, cut_off
from render.maths import harmonics
from render.splats import Splats, concatenate

_HEADER_BYTES, _SECTION_BYTES = 4096, 1024
_HEADER = struct.Struct("<BB2xI12xH14x2f")  # version, sections, compression level, the range of SH
_SECTION = struct.Struct("<4IfH2xI4x2IH")


def decode(data: bytes) -> Splats:
    if len(data) < _HEADER_BYTES:
        raise cut_off(_HEADER_BYTES, len(data))
    major, minor, sections, level, low, high = _HEADER.unpack_from(data)
    if major != 0 or minor < 1 or level > 2 or sections == 0:
        raise FormatError(f"not a .ksplat of version 0.1: its header says {major}.{minor}, compression {level}")
    if (at := _HEADER_BYTES + sections * _SECTION_BYTES) > len(data):
        raise cut_off(at, len(data))
    parts = []
    for index in range(sections):
        fields = _SECTION.unpack_from(data, _HEADER_BYTES + index * _SECTION_BYTES)
        part, at = _section(data, at, fields, level, (low or -1.5, high or 1.5))
        parts.append(part)
    return concatenate(parts)


def _section(data: bytes, at: int, header: tuple, level: int, sh_range: tuple[float, float]) -> tuple[Splats, int]:
    """The splats, and where the next section starts."""
    count, room, bucket_size, buckets, block, bucket_bytes, steps, full, partial, degree = header
    check_count(room)
    if degree > 3 or count > room:
        raise FormatError(f"a section claims SH degree {degree}, and {count:,} splats in room for {room:,}")
    real, rest = "<f2" if level else "<f4", 3 * (harmonics.COUNTS[degree] - 1)
    fields = [("mean", "<u2" if level else real, 3), ("scale", real, 3), ("wxyz", real, 4), ("rgba", "u1", 4)]
    row = np.dtype([(name, kind, (n,)) for name, kind, n in [*fields, ("sh", "u1" if level == 2 else real, rest)]])
    first = at + 4 * partial + bucket_bytes * buckets
    if (end := first + room * row.itemsize) > len(data):
        raise cut_off(end, len(data))
    table = np.frombuffer(data, row, count, first)
    means, scales, quats, rgba, bands = (table[name].astype(np.float32) for name in row.names or ())
    if level and count:
        if bucket_bytes != 12 or full + partial > buckets:
            raise FormatError("damaged: a section's buckets do not match its header")
        lengths = np.r_[np.full(full, bucket_size), np.frombuffer(data, "<u4", partial, at)]
        if lengths.sum() < count:
            raise FormatError(f"damaged: a section's buckets hold {lengths.sum():,} of its {count:,} splats")
        centres = np.frombuffer(data, "<f4", 3 * buckets, at + 4 * partial).reshape(-1, 3)
        bucket, steps = np.searchsorted(np.cumsum(lengths), np.arange(count), "right"), steps or 32767
        means = centres[bucket] + (means - steps) * (block / 2 / steps)
    if level == 2:
        bands = sh_range[0] + bands * ((sh_range[1] - sh_range[0]) / 255)
    sh: list[np.ndarray] = [(rgba[:, None, :3] / 255 - 0.5) / harmonics.C0]
    for band in range(1, degree + 1):  # each band is stored a colour at a time
        sh.append(bands[:, 3 * (band**2 - 1) : 3 * band * (band + 2)].reshape(count, 3, 2 * band + 1).swapaxes(1, 2))
    return Splats(means, quats, np.abs(scales), rgba[:, 3] / 255, np.concatenate(sh, 1)), end
