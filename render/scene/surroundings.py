"""What lies about each group of splats, which decides how much a fault in its shape or order would show.

It is estimated from the moments of the groups nearby, on a grid. Each cell has ten of position: the mass, three first
moments and six second moments. It has four more of colour: the mean, and the mean square.
"""

import itertools
from typing import NamedTuple

import numpy as np

from render.maths import harmonics
from render.scene.gaussians import COLUMNS, ROWS
from render.scene.groups import Groups

_POSITION_MOMENTS = 10
_MOMENTS = 14
_CROWDED = 20.0  # layers of opaque splats, at which a neighbourhood is half crowded
_CELL = 3.0  # pixels; a group's neighbourhood is the 27 cells about it
_OUTLINE_OFFSET = 0.45  # cells by which a neighbourhood's centroid is off centre at an outline
_FOLD_THICKNESS = 0.4  # cells of standard deviation across a sheet that is folded or curved
_SHEET_VARIANCE = 0.75  # cells^2 each way along a sheet that fills the neighbourhood
_EXTINCTION = 3.0  # how quickly layers of splats hide what is behind them
_MIN_EXPOSURE = 0.003
_KEY_BITS = 21  # for each axis of a cell's key
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])  # a full matrix from its upper triangle


class Surroundings(NamedTuple):
    """Each field is (M,)."""

    contrast: np.ndarray  # the mean squared difference in colour to the neighbours
    exposure: np.ndarray  # from 0 inside an opaque sheet, to 1 at an outline, where the background shows
    crowding: np.ndarray  # from 0 where splats barely overlap, to 1 where hundreds share a pixel

    def take(self, index: np.ndarray) -> "Surroundings":
        return Surroundings._make(field[index] for field in self)

    def worse_of(self, first: np.ndarray | slice, second: np.ndarray | slice) -> "Surroundings":
        return Surroundings._make(np.maximum(field[first], field[second]) for field in self)

    def averaged(self, parent_index: np.ndarray) -> "Surroundings":
        counts = np.bincount(parent_index)
        return Surroundings._make((np.bincount(parent_index, field) / counts).astype(np.float32) for field in self)


def surroundings(groups: Groups) -> Surroundings:
    if len(groups.mass) == 0:
        return Surroundings(groups.mass, groups.mass, groups.mass)
    position = np.clip(groups.mean.astype(np.float64) / _CELL, -1e15, 1e15)
    cell = np.floor(position)
    x, y, z = cell.astype(np.int64) & (2**_KEY_BITS - 1)
    keys, cell_of_group = np.unique(_cell_key(x, y, z), return_inverse=True)
    colour = groups.sh[:3] * harmonics.C0
    square = (colour**2).mean(0) + groups.colour_variance
    moments = [*_moments(groups.mass, offset=position - cell - 0.5), *(colour * groups.mass), square * groups.mass]
    cell_moments = np.stack([np.bincount(cell_of_group, moment) for moment in moments]).astype(np.float32)
    nearby = _sum_over_neighbours(keys, cell_moments)

    mass = nearby[0]
    colour_moments = (nearby[_POSITION_MOMENTS:] / mass)[:, cell_of_group]
    contrast = colour_moments[3] + (colour * (colour - 2 * colour_moments[:3])).mean(0)
    layers = 2 * np.pi * mass / (3 * _CELL) ** 2
    return Surroundings(
        contrast=np.maximum(contrast, 0),
        exposure=_exposure(nearby[:_POSITION_MOMENTS], layers)[cell_of_group],
        crowding=(layers / (layers + _CROWDED))[cell_of_group],
    )


def _cell_key(x: np.ndarray | int, y: np.ndarray | int, z: np.ndarray | int) -> np.ndarray | int:
    """One integer for a cell. It is linear, so a step between cells has a key too."""
    return (x << (2 * _KEY_BITS)) + (y << _KEY_BITS) + z


def _moments(mass: np.ndarray, offset: np.ndarray) -> list[np.ndarray]:
    first = offset * mass[None]
    second = [first[i] * offset[j] for i, j in zip(ROWS, COLUMNS, strict=True)]
    return [mass, *first, *second]


def _sum_over_neighbours(keys: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """(14, cells): the moments of each cell's neighbourhood, about that cell's centre."""
    total = np.zeros_like(moments)
    for step in itertools.product((-1, 0, 1), repeat=3):
        wanted = keys + _cell_key(*step)
        neighbour = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        exists = np.flatnonzero(keys[neighbour] == wanted)
        total[:, exists] += _shift_matrix(np.array(step, np.float32)) @ moments[:, neighbour[exists]]
    return total


def _shift_matrix(step: np.ndarray) -> np.ndarray:
    """The matrix that takes moments about a cell's centre to moments about the point `step` before it."""
    matrix = np.eye(_MOMENTS, dtype=np.float32)
    matrix[1:4, 0] = step
    for row, (i, j) in enumerate(zip(ROWS, COLUMNS, strict=True), start=4):
        matrix[row, 0] = step[i] * step[j]
        matrix[row, 1 + i] += step[j]
        matrix[row, 1 + j] += step[i]
    return matrix


def _exposure(moments: np.ndarray, layers: np.ndarray) -> np.ndarray:
    """The sum of three signs: the neighbourhood lies to one side, is not flat, or lets light through."""
    mass = moments[0]
    centroid = (moments[1:4] / mass).T
    covariance = (moments[4:][_SYMMETRIC] / mass).transpose(2, 0, 1) - centroid[:, None] * centroid[:, :, None]

    squared_offset = np.einsum("ni,nij,nj->n", centroid, covariance, centroid) / _SHEET_VARIANCE
    # For a sheet, the determinant over the sum of the principal minors is the smallest eigenvalue.
    cofactors = np.cross(covariance[:, [1, 2, 0]], covariance[:, [2, 0, 1]])
    determinant = (cofactors[:, 0] * covariance[:, 0]).sum(1)
    squared_thickness = determinant / (np.einsum("nii->n", cofactors) + 1e-9)
    transmittance = np.exp(-_EXTINCTION * layers)

    total = squared_offset / _OUTLINE_OFFSET**2 + np.abs(squared_thickness) / _FOLD_THICKNESS**2 + transmittance
    return np.clip(total, _MIN_EXPOSURE, 1)
