"""PlayCanvas's .compressed.ply: four 32-bit words a splat, as fractions of the ranges of its chunk of 256."""

import numpy as np

from render.formats.common import FormatError, quats_from_smallest_three, sh_from_rgb
from render.formats.ply_tables import Ply, columns, sh_rest_names
from render.splats import Splats

_CHUNK = 256


def decode(ply: Ply) -> Splats:
    """Decode the splats of a .ply whose vertices are packed."""
    count = ply.elements["vertex"].count
    if "chunk" not in ply.elements or ply.elements["chunk"].count * _CHUNK < count:
        raise FormatError(f"a compressed .ply needs a chunk row for every {_CHUNK} splats, and has too few")
    tables = ply.tables("chunk", "vertex", "sh")
    words = ("packed_position", "packed_scale", "packed_rotation", "packed_color")
    position, scale, rotation, color = columns(tables["vertex"], *words, dtype=np.uint32).T

    rgba = _unpack(color, 8, 8, 8, 8)
    rgb = rgba[:, :3]
    if "min_r" in ply.elements["chunk"].properties:
        rgb = _within_chunk_range(tables["chunk"], rgb, "r", "g", "b")
    sh = sh_from_rgb(rgb)
    if "sh" in tables and sh_rest_names(tables["sh"]):
        sh = np.concatenate([sh, _higher_bands(tables["sh"], count)], 1)

    means = _within_chunk_range(tables["chunk"], _unpack(position, 11, 10, 11), "x", "y", "z")
    log_scales = _within_chunk_range(tables["chunk"], _unpack(scale, 11, 10, 11), "scale_x", "scale_y", "scale_z")
    smallest_three = (_unpack(rotation, 10, 10, 10) - 0.5) * 2**0.5
    return Splats(
        means=means,
        quats=quats_from_smallest_three(smallest_three, largest_index=rotation >> 30),
        scales=np.exp(log_scales),
        opacities=rgba[:, 3].copy(),
        sh=sh,
    )


def _unpack(words: np.ndarray, *widths: int) -> np.ndarray:
    """Decode (N, fields) fractions from 0 to 1, from bit fields of these widths. The last field has the lowest bits."""
    fields = []
    shift = sum(widths)
    for width in widths:
        shift -= width
        mask = (1 << width) - 1
        fields.append(((words >> shift) & mask).astype(np.float32) / mask)
    return np.stack(fields, 1)


def _within_chunk_range(chunks: np.ndarray, fractions: np.ndarray, *axes: str) -> np.ndarray:
    """Return the values that lie these fractions of the way from their chunk's minimum to its maximum."""
    chunk = np.arange(len(fractions)) // _CHUNK
    low = columns(chunks, *(f"min_{axis}" for axis in axes))[chunk]
    high = columns(chunks, *(f"max_{axis}" for axis in axes))[chunk]
    return low + fractions * (high - low)


def _higher_bands(table: np.ndarray, count: int) -> np.ndarray:
    """Decode SH bands 1 and up, (N, K - 1, 3), from bytes that span -4 to 4."""
    if len(table) != count:
        raise FormatError(f"it has {len(table):,} rows of SH for {count:,} splats")
    names = sh_rest_names(table)
    coefficients = (columns(table, *names) + 0.5) / 32 - 4
    return coefficients.reshape(count, len(names) // 3, 3)
