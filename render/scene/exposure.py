"""How exposed each splat is: little inside an opaque sheet, and wholly at an outline, where the background shows.

Merging exposed splats changes the picture more. Exposure is estimated from the moments of the splats nearby, on a
grid. Ten moments are kept for each cell: the mass, three first moments, and six second moments.
"""

import itertools

import numpy as np

from render.scene.gaussians import COLUMNS, ROWS

_CELL = 3.0  # pixels; a splat's neighbourhood is the 27 cells about it
_OUTLINE_OFFSET = 0.45  # cells by which a neighbourhood's centroid is off centre at an outline
_FOLD_THICKNESS = 0.4  # cells of standard deviation across a sheet that is folded or curved
_SHEET_VARIANCE = 0.75  # cells^2 each way along a sheet that fills the neighbourhood
_EXTINCTION = 3.0  # how quickly layers of splats hide what is behind them
_MIN_EXPOSURE = 0.003
_KEY_BITS = 21  # for each axis of a cell's key
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])  # a full matrix from its upper triangle


def exposure(mean: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """(N,) from 0 to 1, for splats at `mean` (3, N), in pixels, that each cover 2 pi `mass` pixels."""
    if len(mass) == 0:
        return mass
    position = np.clip(mean.astype(np.float64) / _CELL, -1e15, 1e15)
    cell = np.floor(position)
    x, y, z = cell.astype(np.int64) & (2**_KEY_BITS - 1)
    keys, cell_of_splat = np.unique(_cell_key(x, y, z), return_inverse=True)
    splat_moments = _moments(mass, offset=position - cell - 0.5)
    cell_moments = np.stack([np.bincount(cell_of_splat, moment) for moment in splat_moments]).astype(np.float32)
    return _exposure_of_cells(_sum_over_neighbours(keys, cell_moments))[cell_of_splat]


def _cell_key(x: np.ndarray | int, y: np.ndarray | int, z: np.ndarray | int) -> np.ndarray | int:
    """One integer for a cell. It is linear, so a step between cells has a key too."""
    return (x << (2 * _KEY_BITS)) + (y << _KEY_BITS) + z


def _moments(mass: np.ndarray, offset: np.ndarray) -> list[np.ndarray]:
    first = offset * mass[None]
    second = [first[i] * offset[j] for i, j in zip(ROWS, COLUMNS, strict=True)]
    return [mass, *first, *second]


def _sum_over_neighbours(keys: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """(10, cells): the moments of each cell's neighbourhood, about that cell's centre."""
    total = np.zeros_like(moments)
    for step in itertools.product((-1, 0, 1), repeat=3):
        wanted = keys + _cell_key(*step)
        neighbour = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        exists = np.flatnonzero(keys[neighbour] == wanted)
        total[:, exists] += _shift_matrix(np.array(step, np.float32)) @ moments[:, neighbour[exists]]
    return total


def _shift_matrix(step: np.ndarray) -> np.ndarray:
    """The matrix that takes moments about a cell's centre to moments about the point `step` before it."""
    matrix = np.eye(10, dtype=np.float32)
    matrix[1:4, 0] = step
    for row, (i, j) in enumerate(zip(ROWS, COLUMNS, strict=True), start=4):
        matrix[row, 0] = step[i] * step[j]
        matrix[row, 1 + i] += step[j]
        matrix[row, 1 + j] += step[i]
    return matrix


def _exposure_of_cells(moments: np.ndarray) -> np.ndarray:
    """The sum of three signs: the neighbourhood lies to one side, is not flat, or lets light through."""
    mass = moments[0]
    centroid = (moments[1:4] / mass).T
    covariance = (moments[4:][_SYMMETRIC] / mass).transpose(2, 0, 1) - centroid[:, None] * centroid[:, :, None]

    squared_offset = np.einsum("ni,nij,nj->n", centroid, covariance, centroid) / _SHEET_VARIANCE
    # For a sheet, the determinant over the sum of the principal minors is the smallest eigenvalue.
    cofactors = np.cross(covariance[:, [1, 2, 0]], covariance[:, [2, 0, 1]])
    determinant = (cofactors[:, 0] * covariance[:, 0]).sum(1)
    squared_thickness = determinant / (np.einsum("nii->n", cofactors) + 1e-9)
    transmittance = np.exp(-_EXTINCTION * 2 * np.pi * mass / (3 * _CELL) ** 2)

    total = squared_offset / _OUTLINE_OFFSET**2 + np.abs(squared_thickness) / _FOLD_THICKNESS**2 + transmittance
    return np.clip(total, _MIN_EXPOSURE, 1)
