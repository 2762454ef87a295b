"""Where a camera can stand inside a scan, found on a grid of voxels."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from render.splats import Splats
from render.tools.upright import inner_box, level_frame

_VOXELS = 40_000  # for each room
_MOST_VOXELS = 400_000
_MOST_ALONG_A_SIDE = 200
_SOLID = 0.5  # the opacity, summed over a voxel, at which it blocks a camera
_ROOM_SHARE = 0.35  # of the space over the scan's footprint, that is free space with a floor and walls about it
# The heights of a robot's camera and of a person's eyes, as shares of the way from the floor to the ceiling.
_HEIGHTS = (0.22, 0.6)
_HEIGHT_TOLERANCE = 0.12
_REMEMBERED = 200  # points that a new one keeps away from
_STOREY = 0.4  # of the space over the largest floor, that lies over any other that is a storey's
_WHOLE = 0.8  # of a patch of floor, that is solid
_IN_ROOMS = 0.15  # of the standpoints


class Interior(NamedTuple):
    """Inside of a scan, in the units of its file."""

    is_room: bool
    standpoints: np.ndarray  # (N, 3)
    voxel: float  # each stands clear of the scan by about this much
    rooms: float  # its floor's area, in squares twice as wide as it is high


def find_interior(splats: Splats, up: np.ndarray) -> Interior:
    frame = level_frame(up, splats.means[:: len(splats) // 20_000 + 1])
    points = splats.means @ frame.T
    low, high = inner_box(points)
    size = high - low
    rooms = size[0] * size[1] / max(2 * size[2], size.max() / _MOST_ALONG_A_SIDE, 1e-9) ** 2
    voxels = np.clip(_VOXELS * rooms / 2, _VOXELS, _MOST_VOXELS)
    voxel = max(np.cbrt(size.prod() / voxels), size.max() / _MOST_ALONG_A_SIDE, 1e-9)
    low = low - 1.5 * voxel  # so that the walls themselves are on the grid
    edges = [start + voxel * np.arange(length / voxel + 4) for start, length in zip(low, size, strict=True)]
    solid = np.histogramdd(points, edges, weights=splats.opacities)[0] >= _SOLID

    def is_blocked(axis: int, step: int) -> np.ndarray:
        """Tell whether any solid voxel lies behind each, going along an axis."""
        flip = (axis,) if step < 0 else ()
        return np.flip(np.logical_or.accumulate(np.flip(solid, flip), axis), flip)

    walls = np.sum([is_blocked(axis, step) for axis in (0, 1) for step in (1, -1)], 0)
    enclosed = ~solid & is_blocked(2, 1) & (walls >= 3)
    clear = enclosed & ~ndimage.binary_dilation(solid)
    at_height = np.any([np.abs(_share_of_headroom(solid) - height) < _HEIGHT_TOLERANCE for height in _HEIGHTS], 0)
    cells = np.argwhere(clear & at_height)
    in_rooms = np.argwhere(clear & at_height & _is_over_a_storey(solid, clear & is_blocked(2, -1)))
    if len(in_rooms) > _IN_ROOMS * len(cells):  # Otherwise it has no ceiling, or its floor was hardly scanned.
        cells = in_rooms
    filled_share = min(solid.any(2).sum() * voxel**2 / max(size[0] * size[1], 1e-30), 1)
    return Interior(
        is_room=bool(len(cells) and enclosed.sum() * voxel**3 > _ROOM_SHARE * filled_share * size.prod()),
        standpoints=(low + voxel * (cells + 0.5)) @ frame,
        voxel=float(voxel),
        rooms=float(filled_share * rooms),
    )


def _is_over_a_storey(solid: np.ndarray, is_roofed: np.ndarray) -> np.ndarray:
    """Select the roofed voxels over a whole patch of a main floor: not over the ceiling, or in a void between walls."""
    floor = np.maximum.accumulate(np.where(solid, np.arange(solid.shape[2]), 0), 2)
    counts = np.convolve(np.bincount(floor[is_roofed], minlength=solid.shape[2]), np.ones(3), "same")
    is_storey = counts >= _STOREY * counts.max()
    is_whole = ndimage.uniform_filter(ndimage.maximum_filter1d(solid, 3, axis=2).astype(np.float32), (3, 3, 1)) > _WHOLE
    return is_roofed & np.take_along_axis(is_whole & is_storey, floor, 2)


def _share_of_headroom(solid: np.ndarray) -> np.ndarray:
    """Find how far each voxel is from the solid one below it to the one above it, or to the grid's top."""
    layer = np.arange(solid.shape[2])
    floor = np.maximum.accumulate(np.where(solid, layer, 0), 2)
    ceiling = np.minimum.accumulate(np.where(solid, layer, layer[-1])[..., ::-1], 2)[..., ::-1]
    return (layer - floor) / np.maximum(ceiling - floor, 1)


def spread_out(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose `count` points, each the furthest of a few from those before it, so that no part is left out."""
    chosen = [points[rng.integers(len(points))]]
    while len(chosen) < count:
        candidates = points[rng.integers(len(points), size=8)]
        gaps = np.linalg.norm(candidates[:, None] - np.array(chosen[-_REMEMBERED:]), axis=2).min(1)
        chosen.append(candidates[gaps.argmax()])
    return np.array(chosen)
