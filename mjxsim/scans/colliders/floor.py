"""Floor of a scan: its lowest large level surface, and all that one can roll onto from there."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from mjxsim.scans.colliders.surface import Surface
from mjxsim.scans.voxels import Grid, flattened

ON_THE_FLOOR = 0.04  # metres, within which a point belongs to the floor
LOW = 0.14  # likewise, within which it may

_UPWARD = 0.9  # the least z of a normal on the floor
_PATCH = 0.1  # metres; the floor is measured in these squares
_LEAST_AREA = 0.5  # square metres
_LEAST_SHARE = 0.25  # of the largest level surface
_MOST_BELOW = 0.05  # the share of a scan's surface that may lie well under its floor
_BANDS = (0.1, 0.1, 0.1, 0.05, 0.05, 0.03, 0.03)  # metres from the plane, of the points of each fit in turn
_MOST_TILT = np.radians(5)
_LEVELLING_ERROR = 0.01  # metres

_RISE = 0.03  # metres from one patch to the next, that make a ramp and not a step
_WIDEST_MOUND = 11  # patches; a real floor has no mound or dip that fills under half of such a square
_FLAT = 0.015  # metres from its plane, within which nine tenths of a flat floor lie
_BUMP = 0.035  # metres from it, of what a flat floor has hardly any of
_LARGEST_BUMP = 0.25  # square metres

_STEEP = 0.7  # the least slope of a view from above
_AGREEING = 3  # times as many of their points show something raised as show the floor
_UPRIGHT = 0.5  # the most z of a normal on the foot of something
_FOOT = 0.25  # as many points, just over low ones, show that those are the foot of something

_PERSON = (0.15, 1.3)  # metres over the floor, between which anything stops a person
_WALL = 0.5  # metres, the least height of what encloses a part of a home
_WIDEST_HOLE = 3  # patches to either side, that may go unseen in a floor
_UNDER_THINGS = 10  # patches, for which the floor is taken to go on under what stands on it
_OPEN_EDGE = 0.25  # of the edge of a part that lies outside, along which nothing stands


class Plane(NamedTuple):
    """z = slope @ (x, y) + offset."""

    slope: np.ndarray  # (2,)
    offset: float

    def under(self, points: np.ndarray) -> np.ndarray:
        return points[:, :2] @ self.slope + self.offset

    @property
    def tilt(self) -> Rotation:
        """Takes z to its normal."""
        return Rotation.align_vectors([*-self.slope, 1], [0, 0, 1])[0]


class Floor(NamedTuple):
    """Floor's height in each column of a grid."""

    grid: Grid  # of one layer
    heights: np.ndarray  # (X, Y, 1), also where there is no floor
    is_seen: np.ndarray  # (X, Y, 1)
    mounds: np.ndarray  # (X, Y, 1), by how much the scan's floor swells over those heights
    plane: Plane | None  # if it is flat

    def under(self, points: np.ndarray) -> np.ndarray:
        """Find the floor's height under each point (N, 3)."""
        if self.plane:
            return self.plane.under(points)
        return ndimage.map_coordinates(
            self.heights[..., 0], self.grid.places(points)[:2] - 0.5, order=1, mode="nearest"
        )

    def heights_of(self, points: np.ndarray) -> np.ndarray:
        return points[:, 2] - self.under(points)


def find_floor(surface: Surface, heading: float) -> Floor | None:
    """Find the floor, on a grid that is turned by `heading` radians."""
    level = surface.points[surface.normals[:, 2] > _UPWARD]
    if len(level) == 0:
        return None
    grid = Grid.around(surface.points[:: len(surface.points) // 100_000 + 1], _PATCH, heading).padded(2)
    counts = grid.tally(level)
    is_level = counts > grid.tally(surface.points) / 2
    plane = _lowest_plane(level, grid, is_level)
    if plane is None or (surface.points[:, 2] - plane.under(surface.points) < -2 * _PATCH).mean() > _MOST_BELOW:
        return None

    sums = grid.tally(level, level[:, 2])
    is_floor = _joined_to_plane(grid, is_level, sums / np.maximum(counts, 1), plane)
    counts, sums = ((each * is_floor).sum(2, keepdims=True) for each in (counts, sums))
    is_seen = counts > 0
    if not is_seen.any():
        return None
    columns = grid.columns
    of_plane = plane.under(columns.all_centres()).reshape(columns.shape)
    nearest = ndimage.distance_transform_edt(~is_seen, return_distances=False, return_indices=True)
    as_seen = (sums / np.maximum(counts, 1) - of_plane)[tuple(nearest)]
    unevenness = ndimage.median_filter(as_seen, (_WIDEST_MOUND, _WIDEST_MOUND, 1))
    unevenness = ndimage.gaussian_filter(unevenness, (0.8, 0.8, 0))
    mounds = ndimage.maximum_filter(as_seen - unevenness, (3, 3, 1)).clip(0, LOW)

    deviations = np.abs(unevenness[is_seen])
    if np.percentile(deviations, 90) < _FLAT and (deviations > _BUMP).sum() * _PATCH**2 < _LARGEST_BUMP:
        return Floor(columns, of_plane, is_seen, mounds, plane)
    # What is nearly in the plane is put in it, so that balls rest there.
    return Floor(
        columns, of_plane + unevenness * np.minimum((unevenness / _LEVELLING_ERROR) ** 2, 1), is_seen, mounds, None
    )


def is_of_floor(floor: Floor, surface: Surface) -> np.ndarray:
    """Select the points that belong to the floor.

    Seen at a slant, a floor's own splats stand some centimetres over it. So a low point is of something else only if
    more stands over it, or views from above agree.
    """
    heights = floor.heights_of(surface.points)
    columns = floor.grid.numbers(flattened(surface.points))

    def count(among: np.ndarray) -> np.ndarray:
        return np.bincount(columns[among], minlength=floor.heights.size + 1)

    sights = surface.eyes - surface.points
    from_above = sights[:, 2] > _STEEP * np.hypot(sights[:, 0], sights[:, 1])
    is_on = heights < ON_THE_FLOOR + np.append(floor.mounds, 0)[columns]
    is_low = ~is_on & (heights < LOW)
    is_raised = count(from_above & is_low) > _AGREEING * count(from_above & is_on)
    is_under_more = count((heights >= LOW) & (heights < 2 * LOW)) > _FOOT * count(is_low)
    is_foot = is_under_more[columns] & (surface.normals[:, 2] < _UPRIGHT)
    return is_on | (is_low & ~is_raised[columns] & ~is_foot)


def extent(floor: Floor, solids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find where the floor is, given points (N, 3) of all that is solid.

    Returns:
        (X, Y, 1) where it is open to walk on; and where it may be, which is there and under what stands on it.
    """
    heights = floor.heights_of(solids)
    is_blocked = floor.grid.tally(flattened(solids[(heights > _PERSON[0]) & (heights < _PERSON[1])])) > 0
    is_taken = floor.grid.tally(flattened(solids[heights < _PERSON[1]])) > 0
    known = np.pad(floor.is_seen | is_taken, ((_WIDEST_HOLE + 1,),) * 2 + ((0,),))
    closed = ndimage.distance_transform_edt(ndimage.distance_transform_edt(~known) <= _WIDEST_HOLE) > _WIDEST_HOLE
    closed = closed[_WIDEST_HOLE + 1 : -_WIDEST_HOLE - 1, _WIDEST_HOLE + 1 : -_WIDEST_HOLE - 1]

    is_walled = floor.grid.tally(flattened(solids[(heights > _WALL) & (heights < _PERSON[1])])) > 0
    is_inside = _inside(closed & ~is_blocked, is_walled, floor.is_seen)
    is_outside = floor.is_seen & ~is_blocked & ~is_inside
    # Under a railing, the floor ends where the outside begins.
    to_inside = ndimage.distance_transform_edt(~is_inside)
    to_outside = ndimage.distance_transform_edt(~is_outside) if is_outside.any() else np.inf
    may_be = is_inside | (closed & (to_inside <= _UNDER_THINGS) & (to_inside <= to_outside))
    return is_inside | (floor.is_seen & may_be), may_be


def _inside(is_walkable: np.ndarray, is_walled: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """Keep the largest part that a person could walk, and those with things all round them.

    The others lie beyond a railing or a window, or are a reflection.
    """
    parts, count = ndimage.label(is_walkable)
    is_edge = is_walkable & ndimage.binary_dilation(~is_walkable)
    is_open = is_edge & (ndimage.distance_transform_edt(~is_walled) > _WIDEST_HOLE)
    edge, open_edge, seen = (
        np.bincount(parts[among], minlength=count + 1) for among in (is_edge, is_open, is_seen & is_walkable)
    )
    is_kept = (open_edge <= _OPEN_EDGE * edge) & (seen > 0)
    is_kept[seen.argmax()] = True
    return is_kept[parts] & is_walkable


def _lowest_plane(level: np.ndarray, grid: Grid, is_level: np.ndarray) -> Plane | None:
    areas = ndimage.maximum_filter1d(is_level, 2, axis=2).sum((0, 1)) * _PATCH**2
    large = np.flatnonzero(areas >= max(_LEAST_AREA, _LEAST_SHARE * areas.max()))
    if len(large) == 0:
        return None
    level = level[:: len(level) // 200_000 + 1].astype(float)
    start = grid.low[2] + _PATCH * large[0]
    plane = Plane(np.zeros(2), float(np.median(level[np.abs(level[:, 2] - start) < 1.5 * _PATCH, 2])))
    for band in _BANDS:
        near = level[np.abs(level[:, 2] - plane.under(level)) < band]
        fitted, *_ = np.linalg.lstsq(np.column_stack([near[:, :2], np.ones(len(near))]), near[:, 2])
        plane = Plane(fitted[:2], float(fitted[2]))
    if len(near) == 0 or plane.tilt.magnitude() > _MOST_TILT:
        return None

    # A ball rolls off the least slope, so one that is nearly level is made exactly so.
    middle = float(np.median(plane.under(near)))
    is_nearly_level = np.percentile(np.abs(plane.under(near) - middle), 90) <= _LEVELLING_ERROR
    return Plane(np.zeros(2), middle) if is_nearly_level else plane


def _joined_to_plane(grid: Grid, is_level: np.ndarray, heights: np.ndarray, plane: Plane) -> np.ndarray:
    """Select the level voxels that hang together, with no step, with any that lie in the plane."""
    voxels = np.argwhere(is_level)
    patches = np.column_stack([grid.centres(voxels)[:, :2], heights[is_level]])
    reach = 1.01 * _PATCH
    scaled = np.column_stack([_PATCH * voxels[:, :2], patches[:, 2] * reach / _RISE])
    pairs = KDTree(scaled).query_pairs(reach, p=np.inf, output_type="ndarray")
    graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (len(voxels), len(voxels)))
    _, parts = csgraph.connected_components(graph, directed=False)
    is_floor = np.zeros_like(is_level)
    is_floor[is_level] = np.isin(parts, parts[np.abs(patches[:, 2] - plane.under(patches)) < _BUMP])
    return is_floor
