"""Judging colliders by depth pictures of them and of the scan, from places that they were not made from."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mjxsim.scans.colliders.floor import LOW
from mjxsim.scans.colliders.result import Colliders
from mjxsim.scans.colliders.surface import DepthCamera, camera_axes, points_of
from mjxsim.scans.geoms import NEAR
from mjxsim.scans.voxels import flattened

_VIEWS = 150
_HEIGHTS = (0.25, 1.0)  # metres over the floor, of a robot's camera
_PITCHES = (-0.45, 0.0)  # radians
_CLEARANCE = 0.15  # metres that a camera keeps from every box
_PAST_THE_FLOOR = 0.3  # metres, beyond which a picture shows the view from a window
_HIGHEST = 2.0  # metres over the floor, of what is judged
_PLAINLY_WRONG = 0.25  # metres


class Verdict(NamedTuple):
    share: float  # of the pixels, whose depths are within NEAR
    missing: np.ndarray  # (N, 3), points of the scan with no collider before or near them
    phantom: np.ndarray  # (N, 3), points of colliders that stand well before the scan


def judge(colliders: Colliders, camera: DepthCamera, region: np.ndarray | None) -> Verdict:
    """Compare the pixels that show the place itself, within the region's corners (2, 3) if there is one."""
    eyes, axes = _poses(colliders, region)
    of_scan = np.array(camera.depths(eyes, axes))
    of_colliders = np.array(DepthCamera(None, colliders.spec()).depths(eyes, axes))
    seen, touched = (np.array(list(map(points_of, depths, eyes, axes))) for depths in (of_scan, of_colliders))
    counts = (of_scan > 0) & _is_of_the_place(colliders, region, seen.reshape(-1, 3)).reshape(of_scan.shape)
    errors = np.where(of_colliders > 0, of_colliders, np.inf) - of_scan
    share = float((np.abs(errors[counts]) < NEAR).mean()) if counts.any() else 0.0

    # A thin rim of wrong pixels goes round every outline.
    patch = np.ones((1, 5, 5), bool)
    missing, phantom = (ndimage.binary_erosion(counts & (sign * errors > _PLAINLY_WRONG), patch) for sign in (1, -1))
    unmet = seen[missing]
    if colliders.floor:  # At a slant, its smallest bump is far along a ray.
        unmet = unmet[colliders.floor.heights_of(unmet) > LOW]
    return Verdict(share, unmet, touched[phantom])


def _poses(colliders: Colliders, region: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Stand as a robot would on the floor; or look at a region from where it was seen."""
    rng = np.random.default_rng(1)
    floor = colliders.floor
    if floor is None or region is not None:
        eyes = rng.choice(colliders.eyes, _VIEWS)
        x, y, z = (np.mean([box.centre for box in (*colliders.boxes, *colliders.slabs)], 0) - eyes).T
        return eyes, camera_axes(np.arctan2(-x, y), np.arctan2(z, np.hypot(x, y)))
    eyes = floor.grid.centres(rng.choice(np.argwhere(floor.is_seen & colliders.has_floor), 10 * _VIEWS))
    eyes[:, 2] = floor.under(eyes) + rng.uniform(*_HEIGHTS, len(eyes))
    is_blocked = np.sum([np.zeros(len(eyes)), *(box.holds(eyes, _CLEARANCE) for box in colliders.boxes)], 0) > 0
    eyes = eyes[np.argsort(is_blocked, kind="stable")[:_VIEWS]]
    return eyes, camera_axes(rng.uniform(0, 2 * np.pi, _VIEWS), rng.uniform(*_PITCHES, _VIEWS))


def _is_of_the_place(colliders: Colliders, region: np.ndarray | None, points: np.ndarray) -> np.ndarray:
    floor = colliders.floor
    if region is not None:
        return ((points >= region[0]) & (points <= region[1])).all(1)
    assert floor is not None
    is_near = floor.grid.cell * ndimage.distance_transform_edt(~colliders.has_floor) < _PAST_THE_FLOOR
    return floor.grid.look_up(is_near, flattened(points)) & (floor.heights_of(points) < _HIGHEST)
