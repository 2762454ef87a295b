"""Main part of a scan: a home without the view from its windows, or an object without its far surroundings."""

import numpy as np
from scipy import ndimage

_SAMPLED_POINTS = 200_000
_CELLS_IN_A_RADIUS = 8  # which holds half of the points
_RADII = 6  # from the middle, beyond which nothing belongs to it
_LEAST_DENSITY = 0.08  # of a usual cell's


def in_main_part(points: np.ndarray) -> np.ndarray:
    """Select those points (N, 3) that lie in or beside the largest set of dense cells that hang together."""
    stride = len(points) // _SAMPLED_POINTS + 1
    middle = np.median(points[::stride], 0)
    radius = np.median(np.linalg.norm(points[::stride] - middle, axis=1))
    if not radius > 0:
        return np.ones(len(points), bool)
    half = _RADII * _CELLS_IN_A_RADIUS
    places = ((points - middle) * (_CELLS_IN_A_RADIUS / radius)).clip(-half, half) + half
    shape = (2 * half + 1,) * 3
    cells = np.ravel_multi_index(tuple(places.astype(np.int16).T), shape)
    counts = np.bincount(cells[::stride], minlength=np.prod(shape)).reshape(shape)
    counts = np.pad(counts[1:-1, 1:-1, 1:-1], 1)  # The outermost cells hold all that lies further out.

    # A usual cell is neither one of a few crowded ones, nor one of the many that hold a stray point.
    filled = counts[counts > 0]
    usual = np.quantile(filled, 0.5, weights=np.sqrt(filled), method="inverted_cdf")
    touching = np.ones((3, 3, 3), bool)
    pieces, _ = ndimage.label(counts > _LEAST_DENSITY * usual, touching)
    main = pieces == 1 + np.bincount(pieces.ravel(), counts.ravel())[1:].argmax()
    return ndimage.binary_dilation(main, touching).ravel()[cells]
