"""Surface that a scanned object stands on: finding it, and mending the hole that the object leaves in it."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

import render
from mjxsim.scans.convex import solid_points
from mjxsim.scans.voxels import Grid
from render.maths import rotations

_AROUND = 0.5  # of the box's width: how far around it the surface is looked for
_BELOW = 0.15  # of the box's height: how far under its bottom, and
_ABOVE = 0.4  # how far over
_BANDS = (0.06, 0.04, 0.03, 0.03)  # of the box's size, within which the splats of each fit in turn lie
_LEAST_SECTORS = 5  # of eight around the box, that the surface must reach into
_MOST_SLOPE = 0.3
_CLUMP_VOXELS = 40  # along the box's longest side; splats in voxels that touch are of one clump
_LINKED_NEIGHBOURS = 12  # that a voxel reaches, however sparse the splats are
_LOW_CLUMP = 0.25  # of the highest clump's height
_PATCH_SIDE = 40  # splats along the longer side of the smooth patch
_NEIGHBOURS = 48  # that give each of them its colour


class Support(NamedTuple):
    """Plane z = slope @ (x, y) + offset. Its splats lie within `thickness` of it."""

    slope: np.ndarray
    offset: float
    thickness: float

    def level(self, xy: np.ndarray) -> np.ndarray:
        return xy @ self.slope + self.offset

    def heights(self, points: np.ndarray) -> np.ndarray:
        return points[:, 2] - self.level(points[:, :2])


def find_support(splats: render.Splats, box: np.ndarray) -> Support | None:
    """Find the nearly level surface around the bottom of a box (2, 3), if there is one."""
    size = box[1] - box[0]
    beside = _outside(box[:, :2], splats.means[:, :2])
    heights = (splats.means[:, 2] - box[0, 2]) / size[2]
    ring = splats[(beside > 0) & (beside < _AROUND * size[:2].max()) & (heights > -_BELOW) & (heights < _ABOVE)]
    if len(ring) == 0:
        return None
    points = ring.means.astype(float)
    window = box[0, 2] + size[2] * np.array([-_BELOW, _ABOVE])
    counts, edges = np.histogram(points[:, 2], 20, window, weights=ring.opacities)
    support = Support(np.zeros(2), edges[counts.argmax() :][:2].mean(), 0.0)
    for band in _BANDS:
        near = points[np.abs(support.heights(points)) < band * size.max()]
        if len(near) < _LEAST_SECTORS:
            return None
        fitted, *_ = np.linalg.lstsq(np.column_stack([near[:, :2], np.ones(len(near))]), near[:, 2])
        support = Support(fitted[:2], float(fitted[2]), 0.0)

    x, y = (near[:, :2] - box[:, :2].mean(0)).T
    sectors = np.unique(np.floor(4 * np.arctan2(y, x) / np.pi))
    if len(sectors) < _LEAST_SECTORS or np.linalg.norm(support.slope) > _MOST_SLOPE:
        return None
    return support._replace(thickness=max(np.percentile(np.abs(support.heights(near)), 95), 0.005 * size.max()))


def stands_out(splats: render.Splats, support: Support) -> np.ndarray:
    """Find which splats of a box are the object's: those over the surface, but for low clumps apart, such as crumbs."""
    is_over = support.heights(splats.means) > support.thickness
    solid = solid_points(splats[is_over])
    tree = KDTree(solid)
    spacing = np.median(tree.query(solid, [_LINKED_NEIGHBOURS])[0])
    grid = Grid.around(solid, max(np.ptp(solid, axis=0).max() / _CLUMP_VOXELS, spacing))
    clumps, count = ndimage.label(grid.tally(solid) > 0, np.ones((3, 3, 3)))
    clump = grid.look_up(clumps, solid)
    tops = ndimage.maximum(support.heights(solid), clump, np.arange(count + 1))
    _, nearest = tree.query(splats.means[is_over])
    is_over[is_over] = tops[clump[nearest]] > _LOW_CLUMP * tops.max()
    return is_over


def fill_hole(rest: render.Splats, support: Support, hole: np.ndarray) -> render.Splats:
    """Fill a rectangle (2, 2) of the surface with its surroundings mirrored inwards, over a patch of their colour."""
    beside = _outside(hole, rest.means[:, :2])
    on_surface = np.abs(support.heights(rest.means)) < 2 * support.thickness
    around = rest[on_surface & (beside > 0) & (beside < np.ptp(hole, axis=0).max())]
    if len(around) == 0:
        return around
    mirrored = [_mirrored(around, support, hole, axis, side) for axis in range(2) for side in range(2)]
    return render.concatenate([*mirrored, _smooth_patch(around, support, hole)])


def _outside(rectangle: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Find how far each point is past the sides of a rectangle (2, 2). Within it, that is negative."""
    return np.maximum(rectangle[0] - xy, xy - rectangle[1]).max(1)


def _mirrored(around: render.Splats, support: Support, hole: np.ndarray, axis: int, side: int) -> render.Splats:
    """Return those images in one side of the hole that are closer to that side than to any other."""
    means = around.means.copy()
    means[:, axis] = 2 * hole[side, axis] - means[:, axis]
    means[:, 2] = support.level(means[:, :2]) + support.heights(around.means)
    quats = around.quats * np.array([[1, 1, -1, -1], [1, -1, 1, -1]], np.float32)[axis]
    depths = np.concatenate([means[:, :2] - hole[0], hole[1] - means[:, :2]], 1)
    kept = (depths.min(1) >= 0) & (depths.argmin(1) == 2 * side + axis)
    return dataclasses.replace(around, means=means, quats=quats)[kept]


def _smooth_patch(around: render.Splats, support: Support, hole: np.ndarray) -> render.Splats:
    """Make flat splats just under the surface, which show where the surroundings have gaps of their own."""
    spacing = np.ptp(hole, axis=0).max() / _PATCH_SIDE
    ticks = [np.arange(low, high + spacing / 2, spacing) for low, high in hole.T]
    xy = np.stack(np.meshgrid(*ticks), -1).reshape(-1, 2)
    _, nearest = KDTree(around.means[:, :2]).query(xy, list(range(1, min(_NEIGHBOURS, len(around)) + 1)))
    weights = (around.opacities * np.sort(around.scales, 1)[:, 1:].prod(1))[nearest, None] + 1e-30
    colours = (weights * around.sh[nearest, 0]).sum(1) / weights.sum(1)
    tilt = rotations.normalize(np.array([2, support.slope[1], -support.slope[0], 0]))
    fields = (
        np.column_stack([xy, support.level(xy) - support.thickness]),
        np.tile(tilt, (len(xy), 1)),
        np.tile(spacing * np.array([0.75, 0.75, 0.01]), (len(xy), 1)),
        np.ones(len(xy)),
        colours[:, None],
    )
    means, quats, scales, opacities, sh = (field.astype(np.float32) for field in fields)
    return render.Splats(means, quats, scales, opacities, sh, around.antialiased)
