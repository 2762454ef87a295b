"""Splats as means and covariances, the form that is merged and drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy.spatial.transform import Rotation

from render.maths import rotations
from render.splats import Splats

# A symmetric 3x3 matrix is stored as its upper triangle: xx xy xz yy yz zz. Entry k is at ROWS[k], COLUMNS[k].
ROWS, COLUMNS = np.triu_indices(3)
_FLATTEST = 3e-3  # a splat's least side over its greatest, beyond which a covariance in float32 loses it


class Gaussians(NamedTuple):
    """N splats, along the last axis. The arrays are JAX's only for traced splats, which are never merged."""

    mean: np.ndarray  # (3, N)
    covariance: np.ndarray  # (6, N): xx xy xz yy yz zz
    opacity: np.ndarray  # (N,)
    sh: np.ndarray  # (3K, N)

    def take(self, index: np.ndarray) -> "Gaussians":
        """Take the splats at `index`, whose shape replaces the last axis."""
        return Gaussians._make(field.take(index, -1) for field in self)


def to_gaussians(splats: Splats) -> Gaussians:
    """Build the same splats, with a covariance for each rotation and scale."""
    xp = rotations.namespace(*jax.tree.leaves(splats))
    contiguous = np.ascontiguousarray if xp is np else xp.asarray
    axes = rotations.to_matrix(splats.quats) * splats.scales[:, None]
    covariance = xp.stack([rotations.dot(axes[:, i], axes[:, j]) for i, j in zip(ROWS, COLUMNS, strict=True)])
    return Gaussians(
        mean=contiguous(splats.means.T),
        covariance=contiguous(covariance),
        opacity=contiguous(splats.opacities),
        sh=contiguous(splats.sh.reshape(len(splats), -1).T),
    )


def to_splats(gaussians: Gaussians, antialiased: bool) -> Splats:
    """Undo `to_gaussians`."""
    covariances = np.empty((len(gaussians.opacity), 3, 3))
    covariances[:, ROWS, COLUMNS] = covariances[:, COLUMNS, ROWS] = gaussians.covariance.T
    variances, axes = np.linalg.eigh(covariances)
    axes *= np.linalg.det(axes)[:, None, None]  # A reflection becomes a rotation.
    scales = np.sqrt(np.maximum(variances, _FLATTEST**2 * variances[:, 2:]))
    arrays = (gaussians.mean.T, Rotation.from_matrix(axes).as_quat(scalar_first=True), scales, gaussians.opacity)
    sh = gaussians.sh.T.reshape(len(scales), -1, 3)
    means, quats, scales, opacities, sh = (np.ascontiguousarray(array, np.float32) for array in (*arrays, sh))
    return Splats(means, quats, scales, opacities, sh, antialiased)


def concatenate(parts: Sequence[Gaussians]) -> Gaussians:
    return Gaussians._make(np.concatenate(fields, -1) for fields in zip(*parts, strict=True))


def trace(covariance: np.ndarray) -> np.ndarray:
    """Compute the traces of covariances (6, ...)."""
    xx, _, _, yy, _, zz = covariance
    return xx + yy + zz


def projected_area(covariance: np.ndarray) -> np.ndarray:
    """Multiply a Gaussian's two standard deviations on screen, as a root mean square over directions of view."""
    xx, xy, xz, yy, yz, zz = covariance
    principal_minors = xx * yy + xx * zz + yy * zz - xy**2 - xz**2 - yz**2
    return np.sqrt(np.maximum(principal_minors, 1e-12) / 3)
