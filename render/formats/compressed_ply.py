"""PlayCanvas's .compressed.ply: four words a splat, as shares of the ranges of its chunk of 256."""

import numpy as np

from render.formats.common import FormatError, with_largest
from render.formats.ply_tables import Ply, columns, rest_names
from render.maths import harmonics
from render.splats import Splats

_CHUNK = 256


def decode(ply: Ply) -> Splats:
    count = ply.elements["vertex"].count
    if "chunk" not in ply.elements or ply.elements["chunk"].count * _CHUNK < count:
        raise FormatError(f"a compressed .ply needs a chunk row for every {_CHUNK} splats, and has too few")
    chunks, packed, *bands = ply.tables("chunk", "vertex", *["sh"] * ("sh" in ply.elements))
    names = (f"packed_{name}" for name in ("position", "scale", "rotation", "color"))
    position, scale, rotation, color = columns(packed, *names, dtype=np.uint32).T

    def ranged(shares: np.ndarray, *axes: str) -> np.ndarray:
        low, high = (columns(chunks, *(end + a for a in axes))[np.arange(count) // _CHUNK] for end in ("min_", "max_"))
        return low + shares * (high - low)

    rgba = _shares(color, 8, 8, 8, 8)
    rgb = ranged(rgba[:, :3], *"rgb") if "min_r" in ply.elements["chunk"].types else rgba[:, :3]
    sh = (rgb[:, None] - 0.5) / harmonics.C0
    if bands and (rest := rest_names(bands[0])):
        if len(bands[0]) != count:
            raise FormatError(f"it has {len(bands[0]):,} rows of SH for {count:,} splats")
        higher = (columns(bands[0], *rest) + 0.5) / 32 - 4
        sh = np.concatenate([sh, higher.reshape(count, len(rest) // 3, 3)], 1)
    return Splats(
        means=ranged(_shares(position, 11, 10, 11), *"xyz"),
        quats=with_largest((_shares(rotation, 10, 10, 10) - 0.5) * 2**0.5, rotation >> 30),
        scales=np.exp(ranged(_shares(scale, 11, 10, 11), "scale_x", "scale_y", "scale_z")),
        opacities=rgba[:, 3].copy(),
        sh=sh,
    )


def _shares(words: np.ndarray, *widths: int) -> np.ndarray:
    """Fields of these many bits, the last one lowest, each from 0 to 1."""
    fields = [
        (words >> sum(widths[i + 1 :]) & (1 << w) - 1).astype(np.float32) / ((1 << w) - 1) for i, w in enumerate(widths)
    ]
    return np.stack(fields, 1)
