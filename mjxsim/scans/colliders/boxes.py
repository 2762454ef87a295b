"""Covering voxels with few boxes, and moving the boxes' faces onto the surface that they stand for."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from mjxsim.scans.colliders.surface import Lookup
from mjxsim.scans.voxels import Grid

THINNEST = 0.03  # metres

_SEEDS = (200, 2000)  # the fewest and most voxels that boxes are grown from, in each grid and round
_VOXELS_PER_SEED = 40
_SWEEPS = 3  # over the three axes
_GOOD_ENOUGH = 0.6  # of the best box's worth, for another to be taken in the same round
_FACING = 0.8  # the least cosine between a face's normal and that of a point on it
_FEWEST_POINTS = 8  # that place a face
_LEAST_SHARE = 0.1  # likewise, of the points near it that do not face the other way
_FACE_REACH = 1.5  # cells that a face may move


class Box(NamedTuple):
    """From `low` to `high` (3,) along the axes of a frame that is turned about the world's origin."""

    rotation: Rotation
    low: np.ndarray
    high: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        return self.rotation.apply((self.low + self.high) / 2)

    @property
    def top(self) -> np.ndarray:
        """Middle of its upper face."""
        return self.rotation.apply(np.append((self.low + self.high)[:2] / 2, self.high[2]))

    @property
    def corners(self) -> np.ndarray:
        """(8, 3) in the world."""
        return np.array(list(itertools.product(*zip(self.low, self.high, strict=True)))) @ self.rotation.as_matrix().T

    def holds(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Find which of the points (N, 3) lie within `margin` of it."""
        local = points @ self.rotation.as_matrix()
        return ((local >= self.low - margin) & (local <= self.high + margin)).all(1)


class _Candidate(NamedTuple):
    worth: float
    grid: int
    first: np.ndarray  # (3,) voxel
    end: np.ndarray  # one past the last


def cover(grids: list[Grid], worths: list[np.ndarray], budget: int, least: float) -> list[Box]:
    """Greedily take the boxes whose voxels are worth most, from grids of the same place at different headings.

    Args:
        grids: The grids.
        worths: For each, what covering each voxel gains or costs. A gain counts once, and is then set to zero here.
        budget: The most boxes.
        least: The worth under which a box is not taken.
    """
    rng = np.random.default_rng(0)
    wanted = [np.argwhere(worth > 0) for worth in worths]
    boxes: list[Box] = []
    while len(boxes) < budget:
        candidates = []
        for index, worth in enumerate(worths):
            wanted[index] = wanted[index][worth[tuple(wanted[index].T)] > 0]
            if len(wanted[index]):
                seeds = int(np.clip(len(wanted[index]) // _VOXELS_PER_SEED, *_SEEDS))
                grown = _grow(worth, rng.choice(wanted[index], seeds), rng)
                candidates += [_Candidate(value, index, first, end) for value, first, end in zip(*grown, strict=True)]
        candidates.sort(key=lambda candidate: -candidate.worth)
        if not candidates or candidates[0].worth < least:
            break

        enough = _GOOD_ENOUGH * candidates[0].worth
        for worth_before, index, first, end in candidates:
            if len(boxes) == budget or worth_before < enough:
                break
            if worths[index][tuple(map(slice, first, end))].sum() < enough:
                continue
            grid = grids[index]
            boxes.append(Box(grid.rotation, grid.low + grid.cell * first, grid.low + grid.cell * end))
            for other, worth in zip(grids, worths, strict=True):
                take(other, worth, boxes[-1].corners, boxes[-1].holds)
    return boxes


def take(grid: Grid, worth: np.ndarray, corners: np.ndarray, holds: Callable[[np.ndarray], np.ndarray]) -> None:
    """Set to zero the gains of the voxels that a shape with these corners (N, 3) holds."""
    places = grid.places(corners).clip(0)
    first = places.min(1).astype(int)
    near = worth[tuple(map(slice, first, places.max(1).astype(int) + 1))]
    voxels = np.argwhere(near > 0)
    if len(voxels):
        near[tuple(voxels[holds(grid.centres(voxels + first))].T)] = 0


def _grow(worth: np.ndarray, seeds: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grow each seed by the best span along one axis after another. Gives each box's worth, first voxel and end."""
    sums = np.zeros(np.add(worth.shape, 1))
    np.cumsum(worth, 2, out=sums[1:, 1:, 1:])
    for axis in (0, 1):  # NumPy's own sum is slow along any axis but the last.
        for before, after in itertools.pairwise(np.moveaxis(sums, axis, 0)):
            after += before
    first = seeds.copy()
    end = seeds + 1
    rows = np.arange(len(seeds))
    for axis in np.tile(rng.permutation(3), _SWEEPS):
        u, v = np.delete(np.arange(3), axis)
        along = np.moveaxis(sums, axis, 2)
        running = along[end[:, u], end[:, v]] - along[first[:, u], end[:, v]]
        running -= along[end[:, u], first[:, v]] - along[first[:, u], first[:, v]]
        # The span keeps its seed, so that the boxes differ.
        is_after = np.arange(running.shape[1]) > seeds[:, axis, None]
        first[:, axis] = np.where(is_after, np.inf, running).argmin(1)
        end[:, axis] = np.where(is_after, running, -np.inf).argmax(1)
    return running[rows, end[:, axis]] - running[rows, first[:, axis]], first, end


def fit_faces(box: Box, surface: Lookup, cell: float) -> Box:
    """Move each face to the middle of the points that face the same way, or else to the outermost points."""
    nearby = surface.around(box.corners, 2 * _FACE_REACH * cell)
    nearby = nearby.subset(box.holds(nearby.points, _FACE_REACH * cell))
    points, normals, _ = nearby.turned(box.rotation.inv())
    within = (points >= box.low) & (points <= box.high)
    if not within.all(1).any():
        return box
    faces = np.zeros((2, 3))
    for axis in range(3):
        in_line = np.delete(within, axis, 1).all(1)
        for side, (face, outward) in enumerate([(box.low[axis], -1), (box.high[axis], 1)]):
            beyond = outward * (points[in_line, axis] - face)
            facing = outward * normals[in_line, axis]
            faces[side, axis] = face + outward * _face_shift(beyond, facing, cell)
    # A sheet that is seen from both sides is thickened, but never upwards, since things rest on it.
    missing = np.maximum(THINNEST - (faces[1] - faces[0]), 0)
    return Box(box.rotation, faces[0] - missing * [0.5, 0.5, 1], faces[1] + missing * [0.5, 0.5, 0])


def _face_shift(beyond: np.ndarray, facing: np.ndarray, cell: float) -> float:
    """Find how far out a face belongs, from how far beyond it some points lie and their normals' cosines with its."""
    is_near = np.abs(beyond) < _FACE_REACH * cell
    on_face = is_near & (facing > _FACING)
    if on_face.sum() >= max(_FEWEST_POINTS, _LEAST_SHARE * (is_near & (facing > -_FACING)).sum()):
        return float(np.median(beyond[on_face]))
    if (facing < -_FACING).mean() > 0.5:
        return cell  # This is the unseen back of a wall, which nothing must slip through.
    # Where the surface goes on into another box, the two overlap and leave no seam.
    return min(float(np.percentile(beyond, 99)), cell / 2)
