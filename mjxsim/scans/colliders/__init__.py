"""Colliders for a scan: its floor, a flat one for each top, and boxes for the rest. Begin at `make_colliders`.

surface.py  points of the scan's surface, from depth pictures
floor.py    the floor's heights, and how far it goes
solids.py   which voxels are solid
glass.py    panes that those pictures see through
tops.py     level surfaces that things rest on
boxes.py    covering voxels with boxes
result.py   the colliders, and their MJCF
judge.py    comparing them with the scan
"""

import itertools

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import render
from mjxsim.scans.colliders import solids
from mjxsim.scans.colliders.boxes import Box, cover, fit_faces, take
from mjxsim.scans.colliders.floor import ON_THE_FLOOR, Floor, extent, find_floor, is_of_floor
from mjxsim.scans.colliders.glass import find_glass
from mjxsim.scans.colliders.result import SLAB, Colliders
from mjxsim.scans.colliders.surface import DepthCamera, Lookup, Surface, see_object, see_surface
from mjxsim.scans.colliders.tops import Top, find_tops, is_part_of_a_top, without_ledges
from mjxsim.scans.voxels import Grid
from render.common.errors import UserError
from render.tools.main_part import in_main_part

_FINEST_CELL = 0.05  # metres, unless the user chooses
_COARSEST_CELL = 0.15
_USUAL_VOXELS = 9_000_000
_MOST_VOXELS = 12_000_000
_LEAST_BUDGET = 128  # boxes
_BOXES_PER_SQUARE_METRE = 8  # of floor
_STRAY_PERCENT = 0.2  # of the splats at each end of each axis, which do not bound the scan
_NEARLY_ALL = 0.95  # of the splats
_FEWEST_CELLS = 4  # along the scan
_SMALLEST_ROOM = 1.0  # metres across
_MARGIN = 0.3  # metres around those bounds
_AROUND_A_REGION = 1.0  # metres, within which cameras look at it
_MOST_HEADINGS = 3
_LEAST_PEAK = 0.02  # of the commonest heading's count, by which another must stand out
_MOST_FITTED_POINTS = 2_500_000
_LEAST_WORTH = 1.5
_FUZZ = 0.015  # metres around a top, in which voxels are its own
_MOST_SLABS = 256
_NO_FLOOR_COST = 1e4  # of covering a patch with no floor, where one with floor gains 1


def make_colliders(
    splats: render.Splats,
    cell: float | None = None,
    budget: int | None = None,
    region: np.ndarray | None = None,
    camera: DepthCamera | None = None,
) -> Colliders:
    """Fit colliders to the surface that a scan's pictures show.

    Args:
        splats: In the world's frame.
        cell: The side of a voxel, in metres. By default it follows from the scan's size.
        budget: The most colliders besides the floor. By default it follows from the floor's area.
        region: (2, 3), the lowest and highest corners of the part to cover. It need not hold a floor.
        camera: One that shows these splats, if the caller has it.
    """
    bounds, cell = _bounds_and_cell(splats, cell, region)
    camera = camera or DepthCamera(splats)
    surface = see_surface(camera, splats, bounds)
    wanted = surface.subset(_between(bounds, surface.points))
    floor = find_floor(wanted, _headings(wanted.normals)[0])
    if floor is None and region is None:
        raise UserError(
            "the scan has no floor: no level surface of half a square metre lies under the rest. Level and scale it "
            "with `mjxsim align`, or give --box to cover a part of it"
        )
    is_object = floor is None and region is not None and _between(region, splats.means).mean() > _NEARLY_ALL
    if is_object:
        surface = wanted = see_object(camera, splats, bounds, cell)
    if region is not None:
        wanted = wanted.subset(_between(region, wanted.points) & _between(bounds, wanted.points))
    eyes = _ring_around(wanted.points) if is_object else wanted.eyes[:: len(wanted.eyes) // 50_000 + 1].copy()

    # If a flat floor leans, so do the counters and walls. From here on, all is in the frame in which they do not.
    tilt = floor.plane.tilt if floor and floor.plane else Rotation.identity()
    things = wanted.subset(~is_of_floor(floor, wanted)) if floor else wanted
    heights = floor.heights_of(things.points) if floor else np.full(len(things.points), np.inf)
    things = things.turned(tilt.inv())
    headings = _headings(things.normals)
    grids = [Grid.around(_corners(things.points, bounds, tilt), cell, heading).padded(2) for heading in headings]
    rays = solids.count_rays(surface.turned(tilt.inv()), grids[0])
    solid = solids.is_solid(grids[0], things.points, rays)
    is_floater, floaters = solids.find_floaters(grids[0], solid, things.points, heights)
    things = things.subset(~is_floater)
    del surface, wanted, heights  # They are most of the memory.

    glass = find_glass(splats, floor, headings) if floor else np.zeros((0, 3))
    glass = glass[_between(bounds if region is None else region, glass)] @ tilt.as_matrix()
    worths = []
    for grid in grids:
        through = rays if grid is grids[0] else grids[0].look_up(rays, grid.all_centres()).reshape(grid.shape)
        solid = solids.is_solid(grid, things.points, through) | (grid.tally(glass) > 0)
        worths.append(solids.worth_of(solid, through, grid, floor))
    solid = worths[0] > 0

    has_floor = np.zeros(0, bool)
    slabs = []
    if floor:
        must_be, has_floor = extent(floor, tilt.apply(grids[0].centres(np.argwhere(solid))))
        if region is not None:
            centres = floor.grid.all_centres()
            centres[:, 2] = floor.under(centres)
            in_region = _between(region + ON_THE_FLOOR * np.array([[0, 0, -1], [0, 0, 0]]), centres)
            must_be, has_floor = (mask & in_region.reshape(mask.shape) for mask in (must_be, has_floor))
        slabs = _slabs(floor, must_be, has_floor)
    area = has_floor.sum() * floor.grid.cell**2 if floor else 0
    budget = budget or max(_LEAST_BUDGET, round(_BOXES_PER_SQUARE_METRE * area))

    tops = find_tops(things, grids[0], solid)[: budget // 2]
    boxes, prisms = _of_tops(tops, grids, worths)
    things = things.subset(slice(None, None, len(things.points) // _MOST_FITTED_POINTS + 1))
    panes = Surface(glass, normals=np.zeros_like(glass), eyes=glass)
    lookup = Lookup(Surface(*(np.concatenate(both, dtype=np.float32) for both in zip(things, panes, strict=True))))
    for box in cover(grids, worths, budget - len(boxes) - len(prisms), _LEAST_WORTH):
        box = without_ledges(fit_faces(box, lookup, cell), tops, cell)
        if not is_part_of_a_top(box, tops, cell):
            boxes.append(_grounded(box, floor, tilt, cell))
    if not (has_floor.any() or boxes or prisms):
        raise UserError("the box holds no surface that can be seen from the open space around it")

    boxes = [box._replace(rotation=tilt * box.rotation) for box in boxes]
    floor = floor if has_floor.any() else None
    return Colliders(floor, has_floor, slabs, list(map(tilt.apply, prisms)), boxes, budget, cell, floaters, eyes)


def _bounds_and_cell(splats: render.Splats, cell: float | None, region: np.ndarray | None) -> tuple[np.ndarray, float]:
    """Find (2, 3), the corners of the space that is looked at; and the side of its voxels."""
    means = splats.means[in_main_part(splats.means)] if region is None else splats.means
    low, high = np.percentile(means, [_STRAY_PERCENT, 100 - _STRAY_PERCENT], axis=0)
    bounds = np.stack([low - _MARGIN, high + _MARGIN])
    whole = high - low
    if region is None and whole[:2].max() < _SMALLEST_ROOM:
        corners = " ".join(f"{side:.3f}" for side in np.concatenate([low - whole / 10, high + whole / 10]))
        raise UserError(
            f"the scan is only {_sizes(whole)} m, which no room is; set its scale with `mjxsim align`. If it is an "
            f"object that stays put, give --box {corners} --cell {whole.max() / 40:.2g}"
        )
    if cell and cell > whole.max() / _FEWEST_CELLS:
        raise UserError(f"--cell is in metres, and {cell:g} is too coarse for a scan of {_sizes(whole)} m")
    if region is not None:
        bounds = np.stack([region[0] - _AROUND_A_REGION, region[1] + _AROUND_A_REGION]).clip(*bounds)
    bounds[1, 2] = max(bounds[1, 2], bounds[0, 2] + 2 * _AROUND_A_REGION)  # room for cameras over a flat scan
    size = bounds[1] - bounds[0]
    cell = cell or float(np.clip(np.cbrt(size.prod() / _USUAL_VOXELS).round(3), _FINEST_CELL, _COARSEST_CELL))
    least_cell = np.cbrt(size.prod() / _MOST_VOXELS)
    if cell < least_cell:
        raise UserError(
            f"{_sizes(size)} m is too large for voxels of {cell:g} m. If the place is really smaller, set its scale "
            f"with `mjxsim align`; otherwise give `mjxsim collide` a --box that leaves out what is far or high, "
            f"or --cell {1.1 * least_cell:.2g}"
        )
    return bounds, cell


def _corners(points: np.ndarray, bounds: np.ndarray, tilt: Rotation) -> np.ndarray:
    """Choose what a grid must hold: a sample of the points, or with none, the bounds."""
    if len(points):
        return points[:: len(points) // 100_000 + 1]
    return tilt.inv().apply(list(itertools.product(*bounds.T)))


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
    normals = normals[:: len(normals) // 1_000_000 + 1]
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


def _of_tops(tops: list[Top], grids: list[Grid], worths: list[np.ndarray]) -> tuple[list[Box], list[np.ndarray]]:
    """Make a box or a prism for each convex top, and take its voxels' worth."""
    boxes = []
    prisms = []
    for top in filter(lambda top: top.is_convex, tops):
        if box := top.as_box():
            boxes.append(box)
        else:
            prisms.append(top.corners)
        for grid, worth in zip(grids, worths, strict=True):
            layers = top.corners + np.repeat([[0, 0, _FUZZ], [0, 0, -_FUZZ]], len(top.outline), 0)
            take(grid, worth, layers, lambda points: top.holds(points, grid.cell / 2))  # noqa: B023
    return boxes, prisms


def _grounded(box: Box, floor: Floor | None, tilt: Rotation, cell: float) -> Box:
    """Make a box that nearly reaches the floor, extended to it."""
    if floor is None:
        return box
    gaps = floor.heights_of(tilt.apply(box.corners[::2]))
    if gaps.min() > ON_THE_FLOOR + cell / 2:
        return box
    return box._replace(low=box.low - [0, 0, max(gaps.max(), 0)])


def _slabs(floor: Floor, must_be: np.ndarray, may_be: np.ndarray) -> list[Box]:
    """Cover a flat floor with boxes whose tops lie in its plane."""
    if floor.plane is None:
        return []
    worth = np.select([must_be, may_be], [1, 0.01], -_NO_FLOOR_COST).astype(np.float32)
    tilt = floor.plane.tilt
    top = float(tilt.inv().apply([0, 0, floor.plane.offset])[2])
    boxes = cover([floor.grid], [worth], _MOST_SLABS, 1)
    return [Box(tilt * box.rotation, np.append(box.low[:2], top - SLAB), np.append(box.high[:2], top)) for box in boxes]
