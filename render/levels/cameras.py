"""Choosing the cameras that levels are fitted to. Nothing is assumed of which way is up, or of the scan's scale.

Each camera looks at a splat, from a random side and distance. Those with the scan on every side of them are indoors.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from render.backends.cpu.fitting import Shot
from render.backends.protocol import Quality, Settings
from render.maths import constants
from render.maths.rotations import normalize
from render.scene.gaussians import Gaussians, trace
from render.view.types import Camera

_CANDIDATES = 16  # for each camera that is chosen
_POINTS = 20_000  # which stand for the scan
_SURROUNDING_POINTS = 1000  # of those, by which a camera is judged to be indoors
_CLOSEST = 10.0  # times the usual splat's width; nearer than that, only originals are drawn
_FURTHEST = 2.5  # times the scan's radius; a camera's smaller pictures serve for what is further
_CLEARANCE = 0.3  # of the distance to what it looks at, which a camera should keep from everything
_INDOORS = 0.85  # the share of directions in which the scan lies
_CLOSE_UP = 4.0  # times the closest distance
# The share of close-ups that are indoors: under the first for an object, and over the second for a home.
_ENCLOSED = (0.03, 0.16)
_MOST_INDOORS = 0.9  # of a home's cameras
_FIELDS_OF_VIEW = (50.0, 85.0)  # degrees
_AIM = 0.15  # radians by which a camera misses its splat
_NEAR = 0.02  # of the distance to that splat


class Viewpoint(NamedTuple):
    """Camera with a square picture of any size."""

    rotation: np.ndarray  # (3, 3): scan to camera
    position: np.ndarray
    focal: float  # in widths of the picture
    near: float

    def shot(self, side: int, quality: Quality) -> Shot:
        fields = (self.rotation, self.position, [self.focal * side] * 2, [side / 2] * 2, self.near, constants.HUGE)
        return Shot.of(Camera._make(fields), Settings(side, side, quality, outputs=frozenset(), capacity=None))


def choose_viewpoints(splats: Gaussians, count: int, rng: np.random.Generator) -> list[Viewpoint]:
    """Choose cameras that stand clear of the scan, from close-ups to views of all of it."""
    widths = np.sqrt(trace(splats.covariance))
    usual_width = float(np.median(widths)) + 1e-30
    prominence = splats.opacity * np.minimum(widths.astype(float) / usual_width, 3) + 1e-9
    points = splats.mean.T[rng.choice(len(widths), _POINTS, p=prominence / prominence.sum())].astype(float)
    radius = max(np.percentile(np.linalg.norm(points - np.median(points, 0), axis=1), 80), usual_width)
    closest = float(np.clip(_CLOSEST * usual_width, radius / 1000, radius / 2))

    candidates = _CANDIDATES * count
    back = normalize(rng.normal(size=(candidates, 3)))
    distance = np.exp(rng.uniform(np.log(closest), np.log(_FURTHEST * radius), candidates))
    positions = rng.choice(points, candidates) + back * distance[:, None]

    clearance = KDTree(points).query(positions, k=[3])[0][:, 0]  # the third nearest, since floaters do not count
    is_clear = (np.minimum(clearance / (_CLEARANCE * distance), 1) * np.minimum(clearance / closest, 1)) ** 2 + 1e-9
    is_indoors = _surrounded_share(positions, points[:_SURROUNDING_POINTS]) > _INDOORS
    is_close = distance <= max(_CLOSE_UP * closest, distance.min())
    enclosed = np.average(is_indoors[is_close], weights=is_clear[is_close] ** 3)
    indoor_share = np.interp(enclosed, _ENCLOSED, (0, _MOST_INDOORS))
    chance = is_clear * np.sqrt(distance)  # a view from further away shows more splats
    for side, share in ((is_indoors, indoor_share), (~is_indoors, 1 - indoor_share)):
        chance[side] *= share / max(chance[side].sum(), 1e-300)
    chosen = rng.choice(candidates, count, replace=False, p=chance / chance.sum())

    ahead = normalize(rng.normal(0, _AIM, (count, 3)) - back[chosen])
    right = normalize(np.cross(ahead, rng.normal(size=(count, 3))))
    rotations = np.stack([right, np.cross(ahead, right), ahead], 1)
    focals = 0.5 / np.tan(np.radians(rng.uniform(*_FIELDS_OF_VIEW, count)) / 2)
    return list(map(Viewpoint, rotations, positions[chosen], focals, _NEAR * distance[chosen]))


def _surrounded_share(positions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (N,) the share of 24 directions, the quarters of a cube's faces, in which each position sees any point."""
    shares = []
    for some in np.array_split(positions, len(positions) // 256 + 1):
        x, y, z = ((points[None, :, axis] - some[:, axis, None]).astype(np.float32) for axis in range(3))
        octant = (x > 0) + np.uint8(2) * (y > 0) + np.uint8(4) * (z > 0)
        face = np.where(np.abs(x) > np.maximum(np.abs(y), np.abs(z)), np.uint8(2), np.abs(y) > np.abs(z))
        directions = np.bitwise_or.reduce(np.uint32(1) << (3 * octant + face), axis=1)
        shares.append(np.bitwise_count(directions) / 24)
    return np.concatenate(shares)
