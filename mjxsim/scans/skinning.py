"""Dealing the splats of a scanned robot to its links."""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial import KDTree

import render
from mjxsim.scans.geoms import colliders, face_areas, sample_triangles, world_triangles
from render.maths.rotations import to_matrix
from render.scene.parts import drawn_geoms

_SAMPLES = 600_000  # points on the robot's surfaces
_CANDIDATES = 8  # of them, among which each splat chooses
_CROSSWISE = 0.005  # metres further off that a surface counts, if a flat splat stands at right angles to it
_LEAST_SCANNED = 0.25  # of a link's surface must have splats near it, or the link keeps its meshes


class Dealt(NamedTuple):
    bodies: np.ndarray  # (splats,): each one's link, or -1
    distances: np.ndarray  # (splats,): metres from the nearest surface


def deal(model: mujoco.MjModel, data: mujoco.MjData, scan: render.Splats, links: np.ndarray, reach: float) -> Dealt:
    """Give each splat to the link on whose drawn surface it lies.

    Args:
        model: The scene's model.
        data: In the pose in which the robot was scanned.
        scan: In the world's frame.
        links: The ids of the robot's bodies.
        reach: The metres from a link past which a splat is not the robot's.
    """
    drawn = drawn_geoms(model)
    own = drawn[np.isin(model.geom_bodyid[drawn], links)]
    others = np.union1d(drawn, colliders(model))
    others = others[~np.isin(model.geom_bodyid[others], links)]
    # The table takes part, so that its splats beside the robot's foot stay where they are.
    samples = [_sample(model, data, ids) for ids in (own, others)]
    points, normals, geoms = map(np.concatenate, zip(*samples, strict=True))
    owners = np.where(np.isin(geoms, own), model.geom_bodyid[geoms], -1)

    gaps, nearest = KDTree(points).query(scan.means, _CANDIDATES, distance_upper_bound=reach)
    nearest = nearest.clip(max=len(points) - 1)  # Where there is none, the gap is infinite.
    splat_normals = to_matrix(scan.quats)[np.arange(len(scan)), :, scan.scales.argmin(1)]
    thinnest, middle, _ = np.sort(scan.scales, 1).T
    flatness = 1 - thinnest / np.maximum(middle, 1e-12)
    crosswise = 1 - np.abs(np.einsum("nkd,nd->nk", normals[nearest], splat_normals))
    best = (gaps + _CROSSWISE * flatness[:, None] * crosswise).argmin(1)
    bodies = np.where(np.isfinite(gaps[:, 0]), owners[nearest[np.arange(len(scan)), best]], -1)

    is_scanned = np.isfinite(KDTree(scan.means).query(points[::20], distance_upper_bound=reach)[0])
    for link in np.unique(bodies[bodies >= 0]):
        if is_scanned[owners[::20] == link].sum() < _LEAST_SCANNED * (owners[::20] == link).sum():
            bodies[bodies == link] = -1
    return Dealt(bodies, gaps[:, 0])


def _sample(model: mujoco.MjModel, data: mujoco.MjData, geoms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw points spread evenly over some geoms, with their normals and their geoms' ids."""
    if len(geoms) == 0:
        return np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0, int)
    by_geom = [world_triangles(model, data, geom) for geom in geoms]
    faces = np.concatenate(by_geom)
    points, normals, chosen = sample_triangles(faces, face_areas(faces), _SAMPLES)
    return points, normals, np.repeat(geoms, list(map(len, by_geom)))[chosen]
