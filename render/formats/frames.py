"""Frames: the axes that files use, and bringing splats from one frame into another."""

import dataclasses
import warnings

import numpy as np
import scipy.linalg
from scipy.spatial.transform import Rotation

from render.maths import harmonics, rotations
from render.splats import Splats

# Where x, y and z point: right or left, up or down, to the front or to the back.
AXES = {"ply": "RDF", "spz": "RUB", "gltf": "LUF"}
_IN_PLY = {"R": (1, 0, 0), "L": (-1, 0, 0), "D": (0, 1, 0), "U": (0, -1, 0), "F": (0, 0, 1), "B": (0, 0, -1)}
_MOST_ROUNDING = 0.05  # of a usual splat's size
_FAR = 10  # times the scan's own width; any nearer, and moving it would gain little


def to_ply(axes: str) -> np.ndarray:
    """Return the matrix (3, 3) from a frame such as "RUB" to a .ply's."""
    return np.array([_IN_PLY[letter] for letter in axes], float).T


def with_axes(splats: Splats, *, assumed: str, actual: str) -> Splats:
    """Return splats that were read as if their file had the axes `assumed`, as they are if it has the axes `actual`."""
    if assumed == actual:
        return splats
    return mapped(splats, to_ply(actual) @ to_ply(assumed).T)


def mapped(splats: Splats, linear: np.ndarray) -> Splats:
    """Return the splats under an invertible matrix (3, 3), which may stretch and mirror them as well as turn them."""
    orthogonal, stretch = scipy.linalg.polar(linear)
    factor = np.trace(stretch) / 3
    if np.allclose(stretch / factor, np.eye(3), atol=1e-5):
        # An ellipsoid is its own image through its centre, so a mirror acts on it as a rotation does.
        turn = Rotation.from_matrix(orthogonal * np.sign(np.linalg.det(orthogonal)))
        quats = rotations.multiply(turn.as_quat(scalar_first=True), splats.quats)
        scales = splats.scales * factor
    else:
        quats, scales = _principal_axes(linear @ (rotations.to_matrix(splats.quats) * splats.scales[:, None]))
    return dataclasses.replace(
        splats,
        means=(splats.means @ linear.T).astype(splats.means.dtype),
        quats=quats.astype(np.float32),
        scales=scales.astype(np.float32),
        sh=harmonics.rotate(splats.sh, orthogonal),
    )


def _principal_axes(half_axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the quaternions and scales of the ellipsoids that matrices (N, 3, 3) make of a unit sphere."""
    finite = np.isfinite(half_axes).all((1, 2))
    turns, scales, _ = np.linalg.svd(np.where(finite[:, None, None], half_axes, 0))
    turns *= np.sign(np.linalg.det(turns))[:, None, None]
    return Rotation.from_matrix(turns).as_quat(scalar_first=True), np.where(finite[:, None], scales, np.nan)


def in_float32(splats: Splats, name: str) -> Splats:
    """Convert the centres to float32. Doubles that would lose detail, as on a map, are moved to the origin first."""
    means = splats.means
    finite = np.isfinite(means).all(1)
    if means.dtype == np.float64 and finite.any():
        middle = np.median(means[finite], axis=0)
        width = np.ptp(np.percentile(means[finite], [1, 99], axis=0), axis=0).max()
        distance = np.abs(middle).max()
        is_coarse = np.spacing(np.float32(distance)) > _MOST_ROUNDING * np.nanmedian(splats.scales.max(1))
        if is_coarse and distance > _FAR * width:
            origin = np.round(middle)
            means = means - origin
            point = " ".join(f"{x:.0f}" for x in origin)
            warnings.warn(f"{name}: too far out for float32, so its point {point} is now the origin", stacklevel=1)
    return dataclasses.replace(splats, means=means.astype(np.float32, copy=False))
