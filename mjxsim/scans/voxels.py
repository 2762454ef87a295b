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

    def numbers(self, points: np.ndarray) -> np.ndarray:
        """Return the flat index of the voxel that holds each point (N, 3), and one past the last if none does."""
        voxels = np.floor((points @ self.rotation.as_matrix() - self.low) / self.cell).astype(int)
        inside = ((voxels >= 0) & (voxels < self.shape)).all(1)
        return np.where(inside, np.ravel_multi_index(tuple(voxels.T), self.shape, "clip"), np.prod(self.shape))

    def tally(self, points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Find how many of the points each voxel holds, or how much of their weight."""
        return np.bincount(self.numbers(points), weights, int(np.prod(self.shape)) + 1)[:-1].reshape(self.shape)

    def look_up(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the value of the voxel at each point, and zero off the grid."""
        return np.append(values.ravel(), np.zeros(1, values.dtype))[self.numbers(points)]
