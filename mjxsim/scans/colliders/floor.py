"""Floor of a scan: its lowest large level surface."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mjxsim.scans.colliders.surface import Surface
from mjxsim.scans.voxels import Grid

_UPWARD = 0.9  # the least z of a normal on the floor
_PATCH = 0.1  # metres; areas are counted in these squares
_LEAST_AREA = 0.5  # square metres
_LEAST_SHARE = 0.25  # of the largest level surface
_MOST_BELOW = 0.05  # the share of a scan's surface that may lie well under its floor
_BANDS = (0.1, 0.1, 0.1, 0.05, 0.05, 0.03, 0.03)  # metres from the plane, of the points of each fit in turn
_MOST_TILT = np.radians(5)
_LEVELLING_ERROR = 0.01  # metres


class Floor(NamedTuple):
    """Plane z = slope @ (x, y) + offset, and the points that it was fitted to."""

    slope: np.ndarray  # (2,)
    offset: float
    points: np.ndarray  # (N, 3)

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Measure the heights of points (N, 3) over the plane."""
        return points[:, 2] - points[:, :2] @ self.slope - self.offset

    @property
    def tilt(self) -> Rotation:
        """Takes z to the plane's normal."""
        return Rotation.align_vectors([*-self.slope, 1], [0, 0, 1])[0]


def find_floor(surface: Surface) -> Floor | None:
    level = surface.points[surface.normals[:, 2] > _UPWARD]
    if len(level) == 0:
        return None
    grid = Grid.around(level, _PATCH)
    is_level = grid.tally(level) > grid.tally(surface.points) / 2
    areas = ndimage.maximum_filter1d(is_level, 2, axis=2).sum((0, 1)) * _PATCH**2
    large = np.flatnonzero(areas >= max(_LEAST_AREA, _LEAST_SHARE * areas.max()))
    if len(large) == 0:
        return None

    start = grid.low[2] + _PATCH * large[0]
    floor = Floor(np.zeros(2), float(np.median(level[np.abs(level[:, 2] - start) < 1.5 * _PATCH, 2])), level)
    for band in _BANDS:
        near = level[np.abs(floor.heights(level)) < band]
        fitted, *_ = np.linalg.lstsq(np.column_stack([near[:, :2], np.ones(len(near))]), near[:, 2])
        floor = Floor(fitted[:2], float(fitted[2]), near)
    is_lowest = (floor.heights(surface.points) < -2 * _PATCH).mean() < _MOST_BELOW
    if not (is_lowest and len(floor.points) and floor.tilt.magnitude() < _MOST_TILT):
        return None
    return _levelled(floor)


def _levelled(floor: Floor) -> Floor:
    """Make it exactly level, if that is close enough: a ball rolls off the least slope."""
    heights = floor.points[:, :2] @ floor.slope + floor.offset
    middle = float(np.median(heights))
    if np.percentile(np.abs(heights - middle), 90) > _LEVELLING_ERROR:
        return floor
    return Floor(np.zeros(2), middle, floor.points)
