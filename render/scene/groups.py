"""Groups of original splats, and the one splat that stands for each.

A group is measured from the originals themselves, as a camera sees them at one footprint. So errors do not pile up
unseen from level to level.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from render.maths import constants, harmonics
from render.scene.gaussians import COLUMNS, ROWS, Gaussians, log_volume, projected_area

_SCREEN_FILTER = constants.DILATION * np.eye(3, dtype=np.float32)[ROWS, COLUMNS, None]  # (6, 1), a covariance
_MIN_MASS = 1e-9  # so that splats too faint to draw still have a centre
# A deep stack lets through exp(-thickness g), where g is its Gaussian. One splat, whose alpha is min(opacity g, 1),
# covers as many pixels if its opacity is this share of that thickness: exp(Euler's constant - 1).
_DEEP_SHARE = 0.655
_SHARE_RATE = 0.72  # how fast overlap takes the share there from 1; it gives the right slope at no overlap


class Groups(NamedTuple):
    """M groups, along the last axis. Lengths are in pixels, and every mean is weighted by mass."""

    mass: np.ndarray  # (M,): the originals' alpha summed over the screen, over 2 pi
    mean: np.ndarray  # (3, M)
    covariance: np.ndarray  # (6, M): of the whole group, widened by the screen filter
    sh: np.ndarray  # (3K, M)
    colour_variance: np.ndarray  # (M,): among the originals, as a mean over channels and directions of view
    log_volume: np.ndarray  # (M,): the originals' mean
    alpha: np.ndarray  # (M,): the originals' mean, at their centres

    def take(self, index: np.ndarray) -> "Groups":
        return Groups._make(field.take(index, -1) for field in self)

    def between(self, start: int, stop: int) -> "Groups":
        return Groups._make(field[..., start:stop] for field in self)

    @property
    def thickness(self) -> np.ndarray:
        """The sum of the originals' alphas at the group's centre."""
        return self.mass / projected_area(self.covariance)


def measure(originals: Gaussians, group: np.ndarray, footprint: float, antialiased: bool) -> Groups:
    """The groups at one footprint. `group` (N,) numbers the group of each original, and leaves out no number."""
    sharp = originals.covariance / np.float32(footprint**2)
    covariance = sharp + _SCREEN_FILTER
    area = projected_area(covariance)
    alpha = originals.opacity * projected_area(sharp) / area if antialiased else originals.opacity
    mass = np.maximum((alpha - np.float32(constants.MIN_ALPHA)) * area, np.float32(_MIN_MASS))
    group_mass = np.bincount(group, mass).astype(np.float32)
    weights = scipy.sparse.csc_array((mass / group_mass[group], group, np.arange(len(group) + 1)))

    def average(rows: np.ndarray) -> np.ndarray:
        return np.stack([weights @ row for row in rows])

    # In doubles, and with weights whose sum is just 1, since a scan may be a million pixels wide.
    position = originals.mean / np.float64(footprint)
    mean = average(position) / (weights @ np.ones(len(group)))
    offset = (position - mean[:, group]).astype(np.float32)
    sh = average(originals.sh)
    return Groups(
        mass=group_mass,
        mean=mean.astype(np.float32),
        covariance=average(covariance + offset[ROWS] * offset[COLUMNS]),
        sh=sh,
        colour_variance=np.maximum(weights @ _mean_square(originals.sh) - _mean_square(sh), 0),
        log_volume=weights @ log_volume(covariance),
        alpha=weights @ alpha,
    )


def join(a: Groups, b: Groups) -> Groups:
    """Each group of `a` together with its partner in `b`."""
    mass = a.mass + b.mass
    share = b.mass / mass
    mixing = share * (1 - share)

    def average(of_a: np.ndarray, of_b: np.ndarray) -> np.ndarray:
        return of_a + share * (of_b - of_a)

    gap = b.mean - a.mean
    return Groups(
        mass=mass,
        mean=average(a.mean, b.mean),
        covariance=average(a.covariance, b.covariance) + mixing * gap[ROWS] * gap[COLUMNS],
        sh=average(a.sh, b.sh),
        colour_variance=average(a.colour_variance, b.colour_variance) + mixing * _mean_square(b.sh - a.sh),
        log_volume=average(a.log_volume, b.log_volume),
        alpha=average(a.alpha, b.alpha),
    )


def to_splats(groups: Groups, footprint: float, antialiased: bool) -> Gaussians:
    """One splat for each group, which covers as many pixels as the originals do together."""
    thickness = groups.thickness
    overlap = np.maximum(thickness - groups.alpha, 0)
    share = _DEEP_SHARE + (1 - _DEEP_SHARE) * np.exp(-_SHARE_RATE * overlap)
    # However many they are, originals paint nothing beyond their own ends, which for faint ones come early.
    opacity = np.minimum(share * thickness, constants.MAX_OPACITY * groups.alpha) + np.float32(constants.MIN_ALPHA)
    sharp = groups.covariance - _SCREEN_FILTER
    if antialiased:
        opacity = opacity * projected_area(groups.covariance) / projected_area(sharp)
    return Gaussians(
        mean=groups.mean * np.float32(footprint),
        covariance=sharp * np.float32(footprint**2),
        opacity=opacity,
        sh=groups.sh,
    )


def _mean_square(sh: np.ndarray) -> np.ndarray:
    """Of the colour that coefficients (3K, N) give, over channels and directions. The harmonics are orthonormal."""
    return np.einsum("kn,kn->n", sh, sh) * np.float32(harmonics.C0**2 / 3)
