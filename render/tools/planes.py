"""Large flat surfaces of a scan."""

from typing import NamedTuple

import numpy as np

from render.maths.rotations import to_matrix
from render.splats import Splats

_SAMPLED_SPLATS = 20_000
_GUESSES = 150  # of each kind, for each plane
_REFINED_GUESSES = 12
_REFINEMENTS = 12
_THICKNESS = 0.01  # of the scan's radius
_ALIGNED = np.cos(np.radians(30))


class Plane(NamedTuple):
    normal: np.ndarray  # towards the side that holds most of the scan
    point: np.ndarray
    share: float = 0.0  # of the scan's splats


def extent(splats: Splats) -> tuple[np.ndarray, float]:
    """Measure a centre and a radius that stray splats do not move, and that turn with the scan."""
    means = np.asarray(splats.means[:: len(splats) // 200_000 + 1], float)
    centre = np.median(means, 0)
    for _ in range(3):
        distance = np.linalg.norm(means - centre[None], axis=1)
        radius = np.percentile(distance, 95)
        centre = means[distance <= radius].mean(0)
    usual_splat = np.median(splats.scales.max(1))
    return centre, max(float(radius), float(usual_splat), 1e-9)


def find_planes(splats: Splats, count: int) -> list[Plane]:
    """Find up to `count` planes by RANSAC, those with the most splats first."""
    search = _PlaneSearch(splats)
    planes: list[Plane] = []
    while len(planes) < count and np.count_nonzero(search.unclaimed) >= 3:
        best = max(map(search.refine, search.best_guesses()), key=lambda plane: plane.share)
        if best.share == 0:
            break
        planes.append(best)
        search.unclaimed[search.inliers(best)] = 0
    return sorted(planes, key=lambda plane: -plane.share)


class _PlaneSearch:
    """Sample of the splats, each weighted by its opacity until a plane claims it."""

    def __init__(self, splats: Splats) -> None:
        self._rng = np.random.default_rng(0)
        self._thickness = _THICKNESS * extent(splats)[1]
        sample = splats[self._rng.permutation(len(splats))[:_SAMPLED_SPLATS]]
        self._points = sample.means.astype(float)
        self._weights = sample.opacities.astype(float)
        self._normals = to_matrix(sample.quats)[np.arange(len(sample)), :, sample.scales.argmin(1)]
        thinnest, middle, _ = np.sort(sample.scales, 1).T
        self._is_round = thinnest > 0.5 * middle  # and so has no normal to speak of
        self.unclaimed = self._weights.copy()

    def inliers(self, plane: Plane) -> np.ndarray:
        aligned = np.abs(self._normals @ plane.normal) > _ALIGNED
        return (np.abs(self._heights(plane)) < self._thickness) & (self._is_round | aligned)

    def best_guesses(self) -> list[Plane]:
        """Choose among planes along one splat, and planes through three."""
        points = self._points
        a, b, c = self._rng.choice(len(points), (3, _GUESSES), p=self.unclaimed / self.unclaimed.sum())
        spanned = np.cross(points[b] - points[a], points[c] - points[a])
        spanned /= np.maximum(np.linalg.norm(spanned, axis=1, keepdims=True), 1e-300)
        guesses = [*map(Plane, self._normals[a], points[a]), *map(Plane, spanned, points[a])]
        guesses = [guess for guess in guesses if guess.normal.any()]
        return sorted(guesses, key=lambda guess: -self._support(guess))[:_REFINED_GUESSES]

    def refine(self, plane: Plane) -> Plane:
        """Refine by weighted least squares."""
        for _ in range(_REFINEMENTS):
            closeness = np.exp(-8 * (self._heights(plane) / self._thickness) ** 2)
            weights = np.where(self.inliers(plane), self.unclaimed * closeness, 0)
            if np.count_nonzero(weights) < 3:
                return plane
            centre = np.average(self._points, 0, weights)
            offsets = self._points - centre[None]
            _, axes = np.linalg.eigh(offsets.T * weights[None] @ offsets)
            plane = Plane(axes[:, 0], centre)
        heights = self._heights(plane)
        if self._weights[heights > self._thickness].sum() < self._weights[heights < -self._thickness].sum():
            plane = plane._replace(normal=-plane.normal)
        return plane._replace(share=float(self._support(plane) / self._weights.sum()))

    def _heights(self, plane: Plane) -> np.ndarray:
        return self._points @ plane.normal - plane.point @ plane.normal

    def _support(self, plane: Plane) -> float:
        return self.unclaimed @ self.inliers(plane)
