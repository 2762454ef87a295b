"""A few convex pieces around the splats of an object."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

import render
from mjxsim.scans.voxels import Grid
from render.common.errors import UserError

_FEWEST_SPLATS = 20
_MOST_POINTS = 20_000
_FAINT = 0.3  # of the opacity that a quarter of the splats exceed
_NEIGHBOURS = 8
_LONELY = 4.0  # times the usual distance to those neighbours
_VOXELS = 32  # along the object's longest side
_FOOT_SHARES = (0.04, 0.1, 0.2, 0.3, 0.4, 0.6, 1.0)  # of its height, that are tried in turn for its foot
_LEAST_TIPPING = 0.1  # the tangent of the lean at which it topples
_CUTS = np.linspace(0, 1, 10)[1:-1]  # that are tried along each axis
_LEAST_SAVING = 0.02  # of the volume, for a cut to be made


class _Piece(NamedTuple):
    points: np.ndarray
    hull: ConvexHull

    @classmethod
    def around(cls, points: np.ndarray) -> "_Piece":
        return cls(points, ConvexHull(points, qhull_options="QJ"))


class _Cut(NamedTuple):
    saving: float
    halves: list[_Piece]


def solid_points(splats: render.Splats) -> np.ndarray:
    """Return the centres (N, 3) of the splats that are neither faint nor alone."""
    if len(splats) < _FEWEST_SPLATS:
        raise UserError(f"the box holds only {len(splats)} splats above the surface around it, too few for an object")
    points = splats.means[splats.opacities >= _FAINT * np.percentile(splats.opacities, 75)].astype(float)
    points = points[:: len(points) // _MOST_POINTS + 1]
    reach = KDTree(points).query(points, [min(_NEIGHBOURS, len(points))])[0][:, 0]
    points = points[reach <= _LONELY * np.median(reach)]
    if np.linalg.matrix_rank(points - points.mean(0), 1e-5) < 3:
        raise UserError("what the box holds is flat, so it has no volume; put the box around an object")
    return points


def flat_foot(points: np.ndarray, bottom: float) -> tuple[np.ndarray, bool]:
    """Make an underside, which no scan sees: the object's lowest points (N, 3), moved to the height it stands on.

    Also tells whether more than the usual share had to be taken, so that the object does not topple.
    """
    lowest = max(np.percentile(points[:, 2], 0.5), bottom)
    middle = points.mean(0)
    for share in _FOOT_SHARES:
        foot = points[points[:, 2] <= lowest + share * np.ptp(points[:, 2]), :2]
        if len(foot) > 2:
            margin = -(ConvexHull(foot, qhull_options="QJ").equations @ [*middle[:2], 1]).max()
            if margin > _LEAST_TIPPING * (middle[2] - bottom):
                break
    return np.column_stack([foot, np.full(len(foot), bottom)]), share > _FOOT_SHARES[0]


def convex_pieces(points: np.ndarray, most: int) -> list[np.ndarray]:
    """Cut points on a surface into up to `most` pieces, as vertices. Each cut is the one that saves most volume."""
    gap = np.ptp(points, axis=0).max() / _VOXELS
    pieces = [_Piece.around(np.concatenate([points, _inside(points, gap)]))]

    cuts = [_best_cut(pieces[0], gap)]
    while len(pieces) < most:
        best = int(np.argmax([cut.saving for cut in cuts]))
        if cuts[best].saving < _LEAST_SAVING * sum(piece.hull.volume for piece in pieces):
            break
        pieces[best : best + 1] = cuts[best].halves
        cuts[best : best + 1] = [_best_cut(half, gap) for half in cuts[best].halves]
    return [piece.points[piece.hull.vertices] for piece in pieces]


def _inside(points: np.ndarray, cell: float) -> np.ndarray:
    """Return points that fill the surface, so that no cut can save volume by hollowing the object out."""
    grid = Grid.around(points, cell)
    shell = ndimage.binary_dilation(np.pad(grid.tally(points) > 0, 2))
    # Layer by layer along each axis, since the surface is open where the scan could not see it.
    cross = ndimage.generate_binary_structure(2, 1)
    filled = [ndimage.binary_fill_holes(shell, np.expand_dims(cross, axis)) for axis in range(3)]
    return grid.centres(np.argwhere(ndimage.binary_erosion(np.any(filled, 0), iterations=2)) - 2)


def _thickness(points: np.ndarray) -> float:
    """Measure their standard deviation in the direction in which it is least."""
    return float(np.sqrt(max(np.linalg.eigvalsh(np.cov(points.T))[0], 0)))


def _best_cut(piece: _Piece, gap: float) -> _Cut:
    cuts = [_Cut(0.0, [])]
    for axis, share in itertools.product(range(3), _CUTS):
        along = piece.points[:, axis]
        place = along.min() + share * np.ptp(along)
        # Both halves get the points near the cut, moved onto it, so that they meet.
        seam = piece.points[np.abs(along - place) < gap / 2]
        seam[:, axis] = place
        sides = [np.concatenate([piece.points[side], seam]) for side in (along < place, along > place)]
        if all(len(side) > 4 and _thickness(side) > gap / 4 for side in sides):
            halves = [_Piece.around(side) for side in sides]
            cuts.append(_Cut(piece.hull.volume - sum(half.hull.volume for half in halves), halves))
    return max(cuts, key=lambda cut: cut.saving)
