"""Colliders for a scan: a plane for its floor and a few boxes for the rest. `make_colliders` is the place to begin."""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import render
from mjxsim.scans.colliders.boxes import Box, cover, fit_faces
from mjxsim.scans.colliders.floor import find_floor
from mjxsim.scans.colliders.surface import Surface, see_object, see_surface
from mjxsim.scans.geoms import HIDDEN_GROUP
from mjxsim.scans.voxels import Grid
from render.common.errors import UserError

CELL = 0.05  # metres
BUDGET = 128  # boxes

_MOST_VOXELS = 12_000_000
_STRAY_PERCENT = 0.2  # of the splats at each end of each axis, which do not bound the scan
_NEARLY_ALL = 0.95  # of the splats
_FEWEST_CELLS = 4  # along the scan
_SMALLEST_ROOM = 1.0  # metres across
_MARGIN = 0.3  # metres around those bounds
_AROUND_A_REGION = 1.0  # metres, within which cameras look at it
_ON_THE_FLOOR = 0.04  # metres, within which a point belongs to the floor
_FOOTING = 0.06  # metres over the floor, to which whatever stands on it reaches down
_SLAB = 0.1  # metres, the thickness of a region's floor
_MOST_HEADINGS = 3
_LEAST_PEAK = 0.02  # of the commonest heading's count, by which another must stand out
_TRACED_RAYS = 200_000
_LEAST_STOPPED = 0.15  # of the rays that enter a voxel, for it to be solid
_LARGEST_FLOATER = 0.25  # square metres of surface
_OPEN_COST = 1.0  # of covering a voxel of open space, where a solid one gains 1
_UNSEEN_COST = 0.002  # likewise of one that no camera sees into, so that boxes do not grow for nothing
_LEAST_WORTH = 1.5


class Colliders(NamedTuple):
    """In the world's frame."""

    floor: Box | None  # its top is the floor
    endless: bool  # whether that is a plane
    boxes: list[Box]
    floaters: int  # that were left out
    covered: float  # the share of the surface that lies within a cell of a collider
    eyes: np.ndarray  # (N, 3), places from which it can be seen


def make_colliders(
    splats: render.Splats, cell: float = CELL, budget: int = BUDGET, region: np.ndarray | None = None
) -> Colliders:
    """Fit colliders to the surface that a scan's pictures show.

    Args:
        splats: In the world's frame.
        cell: The side of a voxel, in metres.
        budget: The most boxes.
        region: (2, 3), the lowest and highest corners of the part to cover. It need not hold a floor.
    """
    bounds = _bounds(splats, cell, region)
    surface = see_surface(splats, bounds)
    in_bounds = surface.subset(_between(bounds, surface.points))
    floor = find_floor(in_bounds)
    if floor is None and region is None:
        raise UserError(
            "the scan has no floor: no level surface of half a square metre lies under the rest. Level and scale it "
            "with `mjxsim align`, or give --box to cover a part of it"
        )
    is_object = floor is None and region is not None and _between(region, splats.means).mean() > _NEARLY_ALL
    if is_object:
        surface = see_object(splats, bounds, cell)
        in_bounds = surface.subset(_between(bounds, surface.points))

    wanted = in_bounds if region is None else in_bounds.subset(_between(region, in_bounds.points))
    on_floor = np.zeros(len(wanted.points), bool) if floor is None else floor.heights(wanted.points) < _ON_THE_FLOOR
    tilt = Rotation.identity() if floor is None else floor.tilt
    floor_height = -np.inf if floor is None else float(tilt.inv().apply([0, 0, floor.offset])[2])

    # If a scan's floor leans, so do its counters and walls.
    things = wanted.subset(~on_floor).turned(tilt.inv())
    corners = tilt.inv().apply(list(itertools.product(*bounds.T)))
    grids = [Grid.around(corners, cell, heading) for heading in _headings(things.normals)]
    rays = _count_rays(surface.turned(tilt.inv()), grids[0])
    is_floater, floaters = _find_floaters(grids[0], things.points, rays, floor_height)
    things = things.subset(~is_floater)
    worths = [_worth(grid, things.points, grids[0], rays) for grid in grids]
    boxes = [fit_faces(box, things, cell) for box in cover(grids, worths, budget, _LEAST_WORTH)]
    boxes = [_grounded(box, floor_height, cell)._replace(rotation=tilt * box.rotation) for box in boxes]

    slab = _slab(wanted.points[on_floor], tilt * grids[0].rotation, floor_height) if on_floor.any() else None
    if slab is None and not boxes:
        raise UserError("the box holds no surface that can be seen from the open space around it")
    sample = slice(None, None, len(on_floor) // 50_000 + 1)
    covered = np.any([on_floor[sample], *(box.holds(wanted.points[sample], cell) for box in boxes)], 0)
    eyes = _ring_around(wanted.points) if is_object else wanted.eyes[sample]
    return Colliders(slab, region is None, boxes, floaters, float(covered.mean()), eyes)


def geom_attributes(colliders: Colliders, prefix: str) -> list[dict[str, object]]:
    """Return the arguments of `MjsBody.add_geom` for each, in the world's body."""

    def attributes(box: Box, name: str) -> dict[str, object]:
        return {
            "name": f"{prefix}/{name}",
            "type": mujoco.mjtGeom.mjGEOM_BOX,
            "size": ((box.high - box.low) / 2).round(4),
            "pos": box.centre.round(4),
            "quat": box.rotation.as_quat(scalar_first=True).round(6),
            "group": HIDDEN_GROUP,
            "contype": 1,
            "conaffinity": 1,
        }

    geoms = [attributes(box, f"box_{number}") for number, box in enumerate(colliders.boxes)]
    if colliders.floor is None:
        return geoms
    floor = attributes(colliders.floor, "floor")
    if colliders.endless:
        floor |= {"type": mujoco.mjtGeom.mjGEOM_PLANE, "pos": colliders.floor.top.round(4)}
    return [floor, *geoms]


def _bounds(splats: render.Splats, cell: float, region: np.ndarray | None) -> np.ndarray:
    """Find (2, 3), the corners of the space that is looked at."""
    low, high = np.percentile(splats.means, [_STRAY_PERCENT, 100 - _STRAY_PERCENT], axis=0)
    bounds = np.stack([low - _MARGIN, high + _MARGIN])
    whole = high - low
    if region is None and whole[:2].max() < _SMALLEST_ROOM:
        corners = " ".join(f"{side:.3f}" for side in np.concatenate([low - whole / 10, high + whole / 10]))
        raise UserError(
            f"the scan is only {_sizes(whole)} m, which no room is; set its scale with `mjxsim align`. If it is an "
            f"object that stays put, give --box {corners} --cell {whole.max() / 40:.2g}"
        )
    if cell > whole.max() / _FEWEST_CELLS:
        raise UserError(f"--cell is in metres, and {cell:g} is too coarse for a scan of {_sizes(whole)} m")
    if region is not None:
        bounds = np.stack([region[0] - _AROUND_A_REGION, region[1] + _AROUND_A_REGION]).clip(*bounds)
    bounds[1, 2] = max(bounds[1, 2], bounds[0, 2] + 2 * _AROUND_A_REGION)  # room for cameras over a flat scan
    size = bounds[1] - bounds[0]
    least_cell = np.cbrt(size.prod() / _MOST_VOXELS)
    if cell < least_cell:
        raise UserError(
            f"{_sizes(size)} m is too large for voxels of {cell:g} m. If the place is really smaller, set its scale "
            f"with `mjxsim align`; otherwise give --cell {1.1 * least_cell:.2g}, or cover a part with --box"
        )
    return bounds


def _ring_around(points: np.ndarray) -> np.ndarray:
    """Find places from which all of an object is in view."""
    distance = 1.3 * np.linalg.norm(np.ptp(points, axis=0))
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    return points.mean(0) + distance * np.column_stack([np.cos(angles), np.sin(angles), np.full_like(angles, 0.3)])


def _sizes(sides: np.ndarray) -> str:
    return " by ".join(f"{side:.3g}" for side in sides)


def _between(corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    return ((points >= corners[0]) & (points <= corners[1])).all(1)


def _headings(normals: np.ndarray) -> list[float]:
    """Return the angles in radians that most upright surfaces lie along or across, the commonest first."""
    upright = normals[np.abs(normals[:, 2]) < 0.3]
    degrees = np.degrees(np.arctan2(upright[:, 1], upright[:, 0]))
    counts, edges = np.histogram(degrees % 90, 360, (0, 90))
    smooth = ndimage.gaussian_filter1d(counts.astype(float), 8, mode="wrap")
    is_peak = smooth == ndimage.maximum_filter1d(smooth, 64, mode="wrap")
    is_peak &= smooth > np.median(smooth) + _LEAST_PEAK * smooth.max()
    peaks = sorted(np.flatnonzero(is_peak), key=lambda peak: -smooth[peak])
    headings = []
    for peak in edges[peaks[:_MOST_HEADINGS]]:
        offsets = (degrees - peak + 45) % 90 - 45
        headings.append(float(np.radians(peak + np.median(offsets[np.abs(offsets) < 5]))))
    return headings or [0.0]


def _count_rays(surface: Surface, grid: Grid) -> np.ndarray:
    """Estimate how many rays go through each voxel on their way to the surface."""
    stride = len(surface.points) // _TRACED_RAYS + 1
    points, _, eyes = surface.subset(slice(None, None, stride))
    lengths = np.linalg.norm(points - eyes, axis=1)
    directions = (points - eyes) / lengths[:, None]
    longest = min(lengths.max(initial=0), grid.cell * np.linalg.norm(grid.shape))
    rays = np.zeros(grid.shape)
    for distance in np.arange(0, longest, grid.cell):
        going = lengths > distance + grid.cell
        rays += stride * grid.tally(eyes[going] + distance * directions[going])
    return rays


def _is_solid(grid: Grid, points: np.ndarray, rays: np.ndarray) -> np.ndarray:
    stopped = grid.tally(points)
    return stopped > np.maximum(_LEAST_STOPPED * (stopped + rays), 1)


def _find_floaters(grid: Grid, points: np.ndarray, rays: np.ndarray, floor: float) -> tuple[np.ndarray, int]:
    """Find the points on small pieces that touch neither the floor nor anything large, and count those pieces."""
    solid = _is_solid(grid, points, rays)
    pieces, count = ndimage.label(ndimage.binary_dilation(solid), np.ones((3, 3, 3)))
    areas = np.bincount(pieces[solid], minlength=count + 1) * grid.cell**2
    is_floater = (areas > 0) & (areas < min(_LARGEST_FLOATER, areas.max()))
    piece = grid.look_up(pieces, points)
    is_footing = grid.look_up(solid, points) & (points[:, 2] < floor + _FOOTING)
    is_floater[piece[is_footing]] = False
    return is_floater[piece], int(is_floater.sum())


def _worth(grid: Grid, points: np.ndarray, ray_grid: Grid, rays: np.ndarray) -> np.ndarray:
    """Return what covering each voxel gains or costs."""
    centres = grid.centres(np.indices(grid.shape).reshape(3, -1).T)
    through = ray_grid.look_up(rays, centres).reshape(grid.shape)
    worth = np.select([_is_solid(grid, points, through), through > 0], [1, -_OPEN_COST], -_UNSEEN_COST)
    return worth.astype(np.float32)


def _grounded(box: Box, floor: float, cell: float) -> Box:
    """Make a box that nearly reaches the floor, extended to it."""
    if box.low[2] > floor + _ON_THE_FLOOR + cell / 2:
        return box
    return box._replace(low=np.append(box.low[:2], min(box.low[2], floor)))


def _slab(points: np.ndarray, rotation: Rotation, top: float) -> Box:
    """Make a box under these points of the floor."""
    low, high = np.percentile(points @ rotation.as_matrix(), [0.01, 99.99], axis=0)
    return Box(rotation, np.append(low[:2], top - _SLAB), np.append(high[:2], top))
