"""The large flat surfaces of a scan, and which way is up."""

from typing import NamedTuple

import numpy as np

from render.maths.rotations import to_matrix
from render.splats import Splats

_SAMPLE, _TRIES = 20_000, 150
_THICKNESS = 0.01  # of the scan's radius
_ALIGNED = np.cos(np.radians(30))


class Plane(NamedTuple):
    normal: np.ndarray  # towards the side that holds most of the scan
    point: np.ndarray
    share: float  # of the scan's splats


def extent(splats: Splats) -> tuple[np.ndarray, float]:
    """A centre and a radius that stray splats do not move, and that turn with the scan."""
    means = np.asarray(splats.means[:: len(splats) // 200_000 + 1], float)
    centre = np.median(means, 0)
    for _ in range(3):
        distance = np.linalg.norm(means - centre[None], axis=1)
        centre = means[distance <= (radius := np.percentile(distance, 95))].mean(0)
    return centre, max(float(radius), float(np.median(splats.scales.max(1))), 1e-9)


def find_planes(splats: Splats, count: int) -> list[Plane]:
    """Up to `count` planes, those with the most splats first."""
    rng, thickness = np.random.default_rng(0), _THICKNESS * extent(splats)[1]
    sample = splats[rng.permutation(len(splats))[:_SAMPLE]]
    points, weight = sample.means.astype(float), sample.opacities.astype(float)
    normals = to_matrix(sample.quats)[np.arange(len(sample)), :, sample.scales.argmin(1)]
    round_ = np.sort(sample.scales, 1)[:, 0] > 0.5 * np.sort(sample.scales, 1)[:, 1]

    def members(normal: np.ndarray, point: np.ndarray) -> np.ndarray:
        return (np.abs(points @ normal - point @ normal) < thickness) & (round_ | (np.abs(normals @ normal) > _ALIGNED))

    def refined(normal: np.ndarray, point: np.ndarray) -> Plane:
        for _ in range(12):
            near = left * members(normal, point) * np.exp(-8 * ((points @ normal - point @ normal) / thickness) ** 2)
            if np.count_nonzero(near) < 3:
                return Plane(normal, point, 0.0)
            point = np.average(points, 0, near)
            normal = np.linalg.eigh((points.T - point[:, None]) * near[None] @ (points - point[None]))[1][:, 0]
        side = points @ normal - point @ normal
        normal = normal * (1 if weight[side > thickness].sum() >= weight[side < -thickness].sum() else -1)
        return Plane(normal, point, float(left @ members(normal, point) / weight.sum()))

    planes: list[Plane] = []
    left = weight.copy()
    while len(planes) < count and np.count_nonzero(left) >= 3:
        a, b, c = rng.choice(len(points), (3, _TRIES), p=left / left.sum())
        spanned = np.cross(points[b] - points[a], points[c] - points[a])
        spanned /= np.maximum(np.linalg.norm(spanned, axis=1, keepdims=True), 1e-300)
        guesses = [(n, p) for n, p in zip([*normals[a], *spanned], [*points[a]] * 2, strict=True) if n.any()]
        guesses.sort(key=lambda guess: -left @ members(*guess))
        if not (best := max((refined(*guess) for guess in guesses[:12]), key=lambda plane: plane.share)).share:
            break
        planes.append(best)
        left *= ~members(best.normal, best.point)
    return sorted(planes, key=lambda plane: -plane.share)


def axis_name(direction: np.ndarray) -> str:
    """Such as "-y, 3.1 degrees off"."""
    axis = int(np.abs(direction).argmax())
    tilt = np.degrees(np.arccos(min(abs(direction[axis]), 1)))
    return f"{'+' if direction[axis] > 0 else '-'}{'xyz'[axis]}, {tilt:.1f} degrees off"
