"""Upright grids of voxels, which may be turned about z."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation


class Grid(NamedTuple):
    """Voxel (i, j, k) begins at `low + cell * (i, j, k)` in a frame that is turned by `heading` radians about z."""

    heading: float
    low: np.ndarray  # (3,)
    cell: float
    shape: tuple[int, ...]

    @classmethod
    def around(cls, points: np.ndarray, cell: float, heading: float = 0.0) -> "Grid":
        """Find the least grid that holds the points (N, 3)."""
        turned = Rotation.from_euler("z", -heading).apply(points)
        return cls(heading, turned.min(0), cell, tuple((np.ptp(turned, axis=0) // cell).astype(int) + 1))

    @property
    def rotation(self) -> Rotation:
        return Rotation.from_euler("z", self.heading)

    def centres(self, voxels: np.ndarray) -> np.ndarray:
        """Locate the centres of voxels (N, 3) in the world."""
        return self.rotation.apply(self.low + self.cell * (voxels + 0.5))

    def places(self, points: np.ndarray) -> np.ndarray:
        """Return (3, N) where points (N, 3) lie along the grid's axes, in cells from its corner."""
        axes = (self.rotation.as_matrix().T / self.cell).astype(points.dtype if points.dtype.kind == "f" else float)
        return axes @ points.T - (self.low / self.cell).astype(axes.dtype)[:, None]

    @property
    def columns(self) -> "Grid":
        """The same seen from above: one layer, which holds the points that `flattened` gives."""
        return self._replace(low=np.append(self.low[:2], -self.cell / 2), shape=(*self.shape[:2], 1))

    def padded(self, cells: int) -> "Grid":
        return self._replace(low=self.low - cells * self.cell, shape=tuple(size + 2 * cells for size in self.shape))

    def all_centres(self) -> np.ndarray:
        """Locate (voxels, 3) the centre of each, in the order of `numbers`."""
        return self.centres(np.indices(self.shape, np.float32).reshape(3, -1).T).astype(np.float32)

    def numbers(self, points: np.ndarray) -> np.ndarray:
        """Return the flat index of the voxel that holds each point (N, 3), and one past the last if none does."""
        numbers = np.zeros(len(points), int)
        inside = np.ones(len(points), bool)
        for place, size in zip(self.places(points), self.shape, strict=True):
            inside &= (place >= 0) & (place < size)
            numbers = numbers * size + place.clip(0, size).astype(int)
        return np.where(inside, numbers, np.prod(self.shape))

    def tally(self, points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Find how many of the points each voxel holds, or how much of their weight."""
        return np.bincount(self.numbers(points), weights, int(np.prod(self.shape)) + 1)[:-1].reshape(self.shape)

    def look_up(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the value of the voxel at each point, and zero off the grid."""
        return np.append(values.ravel(), np.zeros(1, values.dtype))[self.numbers(points)]


def flattened(points: np.ndarray) -> np.ndarray:
    """Move points (N, 3) to a height of 0."""
    return points * np.array([1, 1, 0], points.dtype)
