"""Merging splats level by level, on an octree. Each merge keeps the mass, centre, spread and colour of its splats."""

import numpy as np
import scipy.sparse

from render.levels.tree import ROOT, Tree
from render.maths import constants, harmonics
from render.scene.cloud import single_level
from render.scene.clusters import CLUSTER, morton
from render.scene.gaussians import COLUMNS, ROWS, Gaussians, concatenate, projected_area, trace

LEVEL_RATIO = 2.0  # of the cells, and the footprints, of one level and the next
_CELL_PIXELS = 3.0  # a level is drawn while its cells are from this many pixels wide down to half as many
_UNFITTED_CELL_PIXELS = 1.5
_WIDEST_MERGED = 1.3  # cells; a wider splat goes up to the next level alone
_WIDEST_COPIED = 8.0  # pixels; a wider splat is left out of a level, and drawn from the one before
_WORTH_A_LEVEL = 0.8  # a level may have at most this share of the splats that it replaces
_MOST_VARIANCE = 0.004  # of the colours in a cell, beyond which it is split, as at an edge or in a wall with two faces
_SPLITS = 2
_SPREAD = 1.3  # the variance of a cell's centres is widened by this, so that neighbours overlap and leave no holes
_LEAST_WIDTH = 0.02  # cells
_MOST_OPACITY = 2.0  # over 1 a splat has a flat top, as a stack does
_LARGE_PIXEL = 1 / 8  # the width of a pixel of the large frame, as a share of a level's finest footprint
_IDENTITY = np.eye(3, dtype=np.float32)[ROWS, COLUMNS, None]


def build_tree(originals: Gaussians, antialiased: bool, will_be_fitted: bool = True) -> Tree:
    """Build the tree over a scan's splats. Levels that will not be fitted are kept for further away."""
    cell_pixels = _CELL_PIXELS if will_be_fitted else _UNFITTED_CELL_PIXELS
    levels = [originals]
    finest = single_level(originals).finest
    parent = np.full(len(finest), ROOT)
    growth = np.zeros_like(finest)
    roots = np.arange(len(finest))
    top = originals  # the roots' splats

    extent = float(np.ptp(originals.mean, axis=1).max())
    cell = max(float(np.median(_width(originals))), extent * 1e-6)
    while len(roots) > CLUSTER and 0 < cell < extent:
        footprint = cell / cell_pixels
        is_replaced = _width(top) < _WIDEST_COPIED * footprint
        replaced = top.take(np.flatnonzero(is_replaced))
        cells = _Cells(replaced, growth[roots[is_replaced]], cell, antialiased)
        if cells.count < _WORTH_A_LEVEL * len(replaced.opacity):
            merged, merged_growth = cells.merged()
            levels.append(merged)
            growth = np.append(growth, merged_growth)
            new_roots = len(parent) + np.arange(cells.count)
            parent[roots[is_replaced]] = new_roots[cells.group]
            parent = np.append(parent, np.full(cells.count, ROOT))
            finest = np.append(finest, np.full(cells.count, footprint, np.float32))
            roots = np.append(roots[~is_replaced], new_roots)
            top = concatenate([top.take(np.flatnonzero(~is_replaced)), levels[-1]])
        cell *= LEVEL_RATIO
    return Tree(concatenate(levels), finest, parent, growth)


def _width(splats: Gaussians) -> np.ndarray:
    return np.sqrt(trace(splats.covariance))


class _Cells:
    """N splats in M groups: the cells of one level, split where their colours differ. Lengths are in cells."""

    def __init__(self, splats: Gaussians, growth: np.ndarray, cell: float, antialiased: bool) -> None:
        self._splats = splats
        self._cell = np.float32(cell)
        self._covariance = splats.covariance / self._cell**2
        # gsplat widens a splat without dimming it, unless the scan is antialiased. That is most of a thin one's mass.
        self._dilation = 0.0 if antialiased else constants.DILATION * (_LARGE_PIXEL / _CELL_PIXELS) ** 2
        self._growth = growth
        # Even a point gains mass in proportion to the dilation. That part is left to the kernels, which know it.
        self._fixed_mass = splats.opacity * self._fixed_area(self._covariance)
        self._points = splats.opacity * (1 + growth) * (not antialiased)
        self._mass = np.maximum(self._fixed_mass + self._points * self._dilation, 1e-12)

        alone = -1 - np.arange(len(self._mass))
        codes = morton(np.floor(np.clip(splats.mean.T / np.float64(cell), -1e15, 1e15)))
        self._regroup(np.where(_width(splats) < _WIDEST_MERGED * cell, codes, alone))
        for _ in range(_SPLITS):
            self._regroup(2 * self.group + self._is_in_brighter_half())

    def _fixed_area(self, covariance: np.ndarray) -> np.ndarray:
        return np.maximum(projected_area(covariance + self._dilation * _IDENTITY) - self._dilation, 1e-12)

    def _regroup(self, keys: np.ndarray) -> None:
        _, self._first, self.group, self._sizes = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        self.count = len(self._first)
        self._total_mass = np.bincount(self.group, self._mass)
        shares = (self._mass / self._total_mass[self.group]).astype(np.float32)
        columns = np.arange(len(keys) + 1)
        self._weights = scipy.sparse.csc_array((shares, self.group, columns), shape=(self.count, len(keys)))

    def _mean(self, rows: np.ndarray) -> np.ndarray:
        """Return (K, M) means by mass, from (K, N)."""
        return np.stack([self._weights @ row for row in rows])

    def _is_in_brighter_half(self) -> np.ndarray:
        """Return (N,) in the channel that varies most. False throughout a group that is even enough, or faint."""
        colour = np.clip(self._splats.sh[:3] * np.float32(harmonics.C0), -0.5, 0.5)
        deviation = colour - self._mean(colour)[:, self.group]
        variance = self._mean(deviation**2)
        coverage = np.minimum(2 * np.pi * self._total_mass, 1)
        is_uneven = coverage * variance.mean(0) > _MOST_VARIANCE
        channel = variance.argmax(0)[self.group]
        return is_uneven[self.group] & (np.take_along_axis(deviation, channel[None], 0)[0] > 0)

    def merged(self) -> tuple[Gaussians, np.ndarray]:
        """Return one splat for each group, and its growth. A splat that is alone stays as it is."""
        # From a member of the group, since a scan may be a million cells wide.
        anchor = self._splats.mean[:, self._first]
        position = (self._splats.mean - anchor[:, self.group]) / self._cell
        centre = self._mean(position)
        offset = position - centre[:, self.group]
        covariance = self._mean(self._covariance + _SPREAD * offset[ROWS] * offset[COLUMNS])
        covariance += _IDENTITY * _LEAST_WIDTH**2
        thickness = np.bincount(self.group, self._fixed_mass) / self._fixed_area(covariance)
        opacity = (_MOST_OPACITY * np.tanh(thickness / _MOST_OPACITY)).astype(np.float32)
        room = 1 - (opacity / _MOST_OPACITY) ** 2  # What is opaque already cannot grow.
        growth = np.maximum(room * np.bincount(self.group, self._points) / np.maximum(opacity, 1e-12) - 1, 0)
        is_alone = self._sizes == 1
        splats = Gaussians(
            mean=anchor + centre * self._cell,
            covariance=np.where(is_alone, self._splats.covariance[:, self._first], covariance * self._cell**2),
            opacity=np.where(is_alone, self._splats.opacity[self._first], opacity),
            sh=self._mean(self._splats.sh),
        )
        return splats, np.where(is_alone, self._growth[self._first], growth).astype(np.float32)
