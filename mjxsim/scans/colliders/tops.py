"""Tops of tables, counters and shelves: level surfaces that things rest on, each of which gets one flat collider."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.transform import Rotation

from mjxsim.scans.colliders.boxes import THINNEST, Box
from mjxsim.scans.colliders.surface import Surface
from mjxsim.scans.voxels import Grid, flattened

_UPWARD = 0.9  # the least z of a normal
_LEAST_AREA = 0.12  # square metres
_IN_PLANE = 0.015  # metres from its height, within which a top's points lie
_FLAT_SHARE = 0.6  # of the points that hang together with them
_CONVEX = 0.85  # of its outline's hull, that the top or things on it fill
_OBLONG = 0.93  # of the least rectangle, that the hull fills
_MOST_CORNERS = 24
_SKIN = 65  # the percentile of their heights at which it lies, since what is under it shows through a little
_THICKEST = 0.1  # metres
_FEWEST_POINTS = 20  # that show an underside
_LEDGE = 0.03  # metres over a top, up to which a box is only a rough part of it
_SUNK = 0.002  # metres under the top, to which such a box is cut


class Top(NamedTuple):
    """Level surface. One that is not convex has no collider of its own, and its boxes get its height instead."""

    outline: np.ndarray  # (N, 2), its hull's corners in order
    height: float
    thickness: float
    is_convex: bool

    def holds(self, points: np.ndarray, margin: float) -> np.ndarray:
        """Find which points (N, 3) lie over or under it."""
        faces = ConvexHull(self.outline).equations
        return (points[:, :2] @ faces[:, :2].T + faces[:, 2]).max(1) <= margin

    def as_box(self) -> Box | None:
        """Give its collider, if it is a rectangle."""
        boxes = []
        for x, y in self.outline - np.roll(self.outline, 1, 0):
            rotation = Rotation.from_euler("z", np.arctan2(y, x))
            local = self.outline @ rotation.as_matrix()[:2, :2]
            low, high = np.append(local.min(0), self.height - self.thickness), np.append(local.max(0), self.height)
            boxes.append(Box(rotation, low, high))
        least = min(boxes, key=lambda box: np.prod(box.high - box.low))
        return least if ConvexHull(self.outline).volume > _OBLONG * np.prod((least.high - least.low)[:2]) else None

    @property
    def corners(self) -> np.ndarray:
        """(2N, 3) of its collider, a prism."""
        return np.array([[*corner, self.height - depth] for depth in (0, self.thickness) for corner in self.outline])


def find_tops(things: Surface, grid: Grid, solid: np.ndarray) -> list[Top]:
    """Find the tops among the points that are not of the floor, the largest first."""
    level = things.points[things.normals[:, 2] > _UPWARD]
    undersides = things.points[things.normals[:, 2] < -_UPWARD]
    is_level = solid & (grid.tally(level) > grid.tally(things.points) / 2)
    pieces, count = ndimage.label(is_level, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[is_level], minlength=count + 1)
    piece_of = grid.look_up(pieces, level)
    tops = []
    for piece in np.argsort(-sizes)[: np.count_nonzero(sizes * grid.cell**2 >= _LEAST_AREA)]:
        if top := _top_of(level[piece_of == piece], grid, solid):
            tops.append(top._replace(thickness=_thickness(top, undersides)))
    return tops


def _thickness(top: Top, undersides: np.ndarray) -> float:
    depths = top.height - undersides[:, 2]
    is_near = (depths > 0) & (depths < _THICKEST)
    depths = depths[is_near][top.holds(undersides[is_near], 0)]
    return max(float(np.median(depths)), THINNEST) if len(depths) >= _FEWEST_POINTS else THINNEST


def _top_of(points: np.ndarray, grid: Grid, solid: np.ndarray) -> Top | None:
    height = float(np.median(points[:, 2]))
    in_plane = np.abs(points[:, 2] - height) < _IN_PLANE
    if in_plane.mean() < _FLAT_SHARE:
        return None
    points = points[in_plane]
    columns = grid.columns
    is_top = columns.tally(flattened(points)) > 0
    if is_top.sum() * grid.cell**2 < _LEAST_AREA:
        return None
    # The outermost points in a few directions, of which a handful may be strays.
    angles = grid.heading + np.linspace(0, 2 * np.pi, _MOST_CORNERS, endpoint=False)
    sample = points[:: len(points) // 20_000 + 1, :2]
    reaches = sample @ np.stack([np.cos(angles), np.sin(angles)])
    inliers = sample[(reaches <= np.percentile(reaches, 99.95, axis=0)).all(1)]
    if len(inliers) < 3:
        return None
    try:
        outline = _simplified(inliers)
    except QhullError:  # They lie along a line.
        return None
    top = Top(outline, float(np.percentile(points[:, 2], _SKIN)), THINNEST, is_convex=True)

    layer = int((height - grid.low[2]) / grid.cell)
    is_filled = is_top | solid[..., max(layer - 1, 0) : layer + 6].any(2, keepdims=True)
    in_hull = top.holds(columns.all_centres(), 0).reshape(columns.shape)
    return top._replace(
        is_convex=bool(in_hull.any() and ndimage.binary_fill_holes(is_filled[..., 0])[in_hull[..., 0]].mean() > _CONVEX)
    )


def _simplified(points: np.ndarray) -> np.ndarray:
    """Outline points (N, 2) by their hull, less the corners that add least to it."""
    outline = points[ConvexHull(points).vertices].astype(float)
    while len(outline) > _MOST_CORNERS:
        before, after = np.roll(outline, 1, 0) - outline, np.roll(outline, -1, 0) - outline
        outline = np.delete(outline, np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]).argmin(), 0)
    return outline


def is_part_of_a_top(box: Box, tops: list[Top], cell: float) -> bool:
    """Tell whether a box covers only the fuzz around a top that has its own collider."""
    for top in filter(lambda top: top.is_convex, tops):
        is_as_high = top.height - top.thickness - THINNEST <= box.low[2] and box.high[2] <= top.height
        if (
            is_as_high
            and box.high[2] > top.height - top.thickness
            and top.holds(box.corners, max(cell, THINNEST)).all()
        ):
            return True
    return False


def without_ledges(box: Box, tops: list[Top], cell: float) -> Box:
    """Cut a box that ends at about a top's height to just under it, or to that very height if the top is not convex."""
    for top in tops:
        if abs(box.high[2] - top.height) < _LEDGE and top.holds(np.vstack([box.corners, box.centre]), cell).any():
            height = min(box.high[2], top.height - _SUNK) if top.is_convex else top.height
            low = np.append(box.low[:2], min(box.low[2], height - THINNEST))
            return Box(box.rotation, low, np.append(box.high[:2], height))
    return box
