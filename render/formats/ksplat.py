"""The .ksplat format of GaussianSplats3D: sections of rows, whose centres may be offsets from a bucket's.

Compression level 0 stores float32. Level 1 stores float16, and centres as 16-bit offsets. Level 2 also stores SH as
bytes.
"""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from render.formats.common import FormatError, check_count, cut_off, read_file, sh_from_rgb
from render.maths import harmonics
from render.splats import Splats, concatenate

_HEADER_BYTES = 4096
_HEADER_LAYOUT = struct.Struct("<BB2xI12xH14x2f")
_SECTION_BYTES = 1024
_SECTION_LAYOUT = struct.Struct("<4IfH2xI4x2IH")
# These stand for fields that a file leaves at zero.
_DEFAULT_SH_LIMIT = 1.5
_DEFAULT_STEPS = 32767


class _Header(NamedTuple):
    major: int
    minor: int
    sections: int
    compression: int
    sh_min: float
    sh_max: float


class _Section(NamedTuple):
    """Section's header. Its data are the sizes of the partial buckets, every bucket's centre, and then the rows."""

    splats: int
    capacity: int  # rows that it has room for
    bucket_size: int  # splats in a full bucket
    buckets: int
    bucket_width: float
    bucket_bytes: int
    steps: int  # of an offset, in half of a bucket's width
    full_buckets: int
    partial_buckets: int
    sh_degree: int


def read(path: Path) -> Splats:
    """Read the splats of every section of a .ksplat file."""
    data = read_file(path)
    if len(data) < _HEADER_BYTES:
        raise cut_off(_HEADER_BYTES, len(data))
    header = _Header._make(_HEADER_LAYOUT.unpack_from(data))
    if header.major != 0 or header.minor < 1 or header.compression > 2 or header.sections == 0:
        found = f"{header.major}.{header.minor}, compression {header.compression}"
        raise FormatError(f"not a .ksplat of version 0.1: its header says {found}")
    start = _HEADER_BYTES + header.sections * _SECTION_BYTES
    if start > len(data):
        raise cut_off(start, len(data))

    parts = []
    for index in range(header.sections):
        section = _Section._make(_SECTION_LAYOUT.unpack_from(data, _HEADER_BYTES + index * _SECTION_BYTES))
        splats, start = _read_section(data, start, header, section)
        parts.append(splats)
    return concatenate(parts)


def _read_section(data: bytes, start: int, header: _Header, section: _Section) -> tuple[Splats, int]:
    """Read the splats of the section whose data begin at `start`, and where the next section's begin."""
    check_count(section.capacity)
    if section.sh_degree > 3 or section.splats > section.capacity:
        raise FormatError(
            f"a section claims SH degree {section.sh_degree}, "
            f"and {section.splats:,} splats in room for {section.capacity:,}"
        )
    row = _row_type(header.compression, section.sh_degree)
    first_row = start + 4 * section.partial_buckets + section.bucket_bytes * section.buckets
    end = first_row + section.capacity * row.itemsize
    if end > len(data):
        raise cut_off(end, len(data))
    table = np.frombuffer(data, row, section.splats, first_row)

    means = table["mean"].astype(np.float32)
    if header.compression and section.splats:
        means = _means_from_offsets(data, start, section, means)
    rgba = table["rgba"].astype(np.float32) / 255
    higher_bands = _higher_bands(table["sh"].astype(np.float32), header, section.sh_degree)
    splats = Splats(
        means=means,
        quats=table["wxyz"].astype(np.float32),
        scales=np.abs(table["scale"].astype(np.float32)),
        opacities=rgba[:, 3],
        sh=np.concatenate([sh_from_rgb(rgba[:, :3]), *higher_bands], 1),
    )
    return splats, end


def _row_type(compression: int, sh_degree: int) -> np.dtype:
    real = "<f2" if compression else "<f4"
    sh_values = 3 * (harmonics.COUNTS[sh_degree] - 1)
    return np.dtype(
        [
            ("mean", "<u2" if compression else real, (3,)),
            ("scale", real, (3,)),
            ("wxyz", real, (4,)),
            ("rgba", "u1", (4,)),
            ("sh", "u1" if compression == 2 else real, (sh_values,)),
        ]
    )


def _means_from_offsets(data: bytes, start: int, section: _Section, offsets: np.ndarray) -> np.ndarray:
    if section.bucket_bytes != 12 or section.full_buckets + section.partial_buckets > section.buckets:
        raise FormatError("damaged: a section's buckets do not match its header")
    partial_sizes = np.frombuffer(data, "<u4", section.partial_buckets, start)
    sizes = np.concatenate([np.full(section.full_buckets, section.bucket_size), partial_sizes])
    if sizes.sum() < section.splats:
        raise FormatError(f"damaged: a section's buckets hold {sizes.sum():,} of its {section.splats:,} splats")
    centres = np.frombuffer(data, "<f4", 3 * section.buckets, start + partial_sizes.nbytes).reshape(-1, 3)
    bucket = np.searchsorted(np.cumsum(sizes), np.arange(section.splats), "right")
    steps = section.steps or _DEFAULT_STEPS
    return centres[bucket] + (offsets - steps) * (section.bucket_width / 2 / steps)


def _higher_bands(values: np.ndarray, header: _Header, sh_degree: int) -> list[np.ndarray]:
    """Decode (N, 2 band + 1, 3) for each SH band from 1 up. Files hold each band a colour at a time."""
    if header.compression == 2:
        low = header.sh_min or -_DEFAULT_SH_LIMIT
        high = header.sh_max or _DEFAULT_SH_LIMIT
        values = low + values * ((high - low) / 255)
    bands = []
    for band in range(1, sh_degree + 1):
        start = 3 * (band**2 - 1)
        width = 2 * band + 1
        bands.append(values[:, start : start + 3 * width].reshape(len(values), 3, width).swapaxes(1, 2))
    return bands
