"""Which voxels are solid, which are open, and what it is worth to cover each with a box."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import ndimage

from mjxsim.scans.colliders.floor import Floor
from mjxsim.scans.colliders.surface import Surface
from mjxsim.scans.voxels import Grid
from render.common.devices import usable_cores

FOOTING = 0.06  # metres over the floor, to which whatever stands on it reaches down

_TRACED_RAYS = 600_000
_RAYS_AT_ONCE = 50_000
_LEAST_STOPPED = 0.15  # of the rays that enter a voxel, for it to be solid
_SURELY_STOPPED = 0.4  # likewise beside one that stops this many
_LARGEST_FLOATER = 0.25  # square metres of surface
_OPEN_COST = 1.5  # of covering a voxel of open space beside a solid one, which gains 1
_WIDE_OPEN_COST = 20.0  # likewise further from any, so that no wall goes on across a doorway
_BESIDE = 1  # voxels
_UNSEEN_COST = 0.002  # likewise of one that no camera sees into, so that boxes do not grow for nothing
# Metres over the floor, and how much a voxel counts there. Few robots reach a ceiling.
_HEIGHTS = (1.0, 2.2)
_WEIGHTS = (1.0, 0.15)


def count_rays(surface: Surface, grid: Grid) -> np.ndarray:
    """Estimate how many rays go through each voxel on their way to the surface."""
    stride = len(surface.points) // _TRACED_RAYS + 1
    points, _, eyes = surface.subset(slice(None, None, stride))

    def trace(first: int) -> np.ndarray:
        starts = eyes[first : first + _RAYS_AT_ONCE]
        spans = points[first : first + _RAYS_AT_ONCE] - starts
        lengths = np.linalg.norm(spans, axis=1) / grid.cell
        steps = np.ceil(lengths - 1).clip(0, np.linalg.norm(grid.shape)).astype(int)
        ray = np.repeat(np.arange(len(steps)), steps)
        step = np.arange(len(ray)) - np.repeat(np.cumsum(steps) - steps, steps)
        shares = (step / lengths[ray]).astype(np.float32)
        return grid.tally(starts[ray] + shares[:, None] * spans[ray]).astype(np.float32)

    with ThreadPoolExecutor(min(usable_cores(), 4)) as threads:
        return stride * sum(threads.map(trace, range(0, len(points), _RAYS_AT_ONCE)), np.zeros(grid.shape, np.float32))


def is_solid(grid: Grid, points: np.ndarray, rays: np.ndarray) -> np.ndarray:
    stopped = grid.tally(points)
    shares = np.where(stopped > 1, stopped / np.maximum(stopped + rays, 1), 0).astype(np.float32)
    # A splat's soft edge leaves a fringe beside what is solid.
    is_sure = shares > _SURELY_STOPPED
    return is_sure | ((shares > _LEAST_STOPPED) & ~ndimage.binary_dilation(is_sure))


def find_floaters(grid: Grid, solid: np.ndarray, points: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, int]:
    """Find the points on small pieces that touch neither the floor nor anything large, and count those pieces."""
    pieces, count = ndimage.label(ndimage.binary_dilation(solid), np.ones((3, 3, 3)))
    areas = np.bincount(pieces[solid], minlength=count + 1) * grid.cell**2
    is_floater = (areas > 0) & (areas < min(_LARGEST_FLOATER, areas.max()))
    piece = grid.look_up(pieces, points)
    is_footing = grid.look_up(solid, points) & (heights < FOOTING)
    is_floater[piece[is_footing]] = False
    return is_floater[piece], int(is_floater.sum())


def worth_of(solid: np.ndarray, rays: np.ndarray, grid: Grid, floor: Floor | None) -> np.ndarray:
    """Return what covering each voxel gains or costs."""
    is_beside = ndimage.maximum_filter(solid, 2 * _BESIDE + 1)
    costs = np.where(is_beside, np.float32(_OPEN_COST), np.float32(_WIDE_OPEN_COST))
    worth = np.where(solid, np.float32(1), -np.where(rays > 0, costs, np.float32(_UNSEEN_COST)))
    if floor is None:
        return worth
    layers = grid.low[2] + grid.cell * (np.arange(grid.shape[2]) + 0.5)
    return worth * np.interp(layers - np.median(floor.heights), _HEIGHTS, _WEIGHTS).astype(np.float32)
