"""Geoms in the world, and which of them collide."""

import copy
from collections.abc import Iterable

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from mjxsim.scans.frames import is_fixed
from render.scene import shapes
from render.scene.solids import triangles

Geom = mujoco.mjtGeom

HIDDEN_GROUP = 3  # of geoms; the first that is not drawn
NEAR = 0.08  # metres from a collider, within which it stands for a point of a scan
_ENDLESS = 5.0  # metres around its origin that count of an endless plane
_SAMPLED_POINTS = 20_000


def colliders(model: mujoco.MjModel) -> np.ndarray:
    """List the ids of the geoms that can touch anything."""
    return np.union1d(np.flatnonzero(model.geom_contype | model.geom_conaffinity), [model.pair_geom1, model.pair_geom2])


def fixed_colliders(model: mujoco.MjModel) -> list[int]:
    """List those of them that never move."""
    return [int(geom) for geom in colliders(model) if is_fixed(model, model.geom_bodyid[geom])]


def world_triangles(
    model: mujoco.MjModel, data: mujoco.MjData, geom: int, reach: float = _ENDLESS, hull: bool = False
) -> np.ndarray:
    """Return what `triangles` gives, in the world."""
    return triangles(model, geom, reach, hull) @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]


def corners(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """Return (N, 3) in the world: the vertices of a geom's triangles."""
    return np.unique(world_triangles(model, data, geom).reshape(-1, 3), axis=0)


def collider_corners(model: mujoco.MjModel, data: mujoco.MjData, mask: np.ndarray) -> np.ndarray:
    """Return (N, 3) in the world: the vertices of those geoms of a mask (ngeom,) that collide. There may be none."""
    geoms = np.intersect1d(np.flatnonzero(mask), colliders(model))
    return np.concatenate([np.zeros((0, 3)), *(corners(model, data, geom) for geom in geoms)])


def surface_under(model: mujoco.MjModel, data: mujoco.MjData, point: np.ndarray) -> float | None:
    """Find the height of the first geom straight under a point that is fixed to the world and collides."""
    is_solid = (model.geom_contype | model.geom_conaffinity) != 0
    is_fixed = model.body_weldid[model.geom_bodyid] == 0
    # Rays go by groups, and pass through what is invisible.
    model = copy.copy(model)
    model.geom_group[:] = is_solid & is_fixed
    model.geom_rgba[:, 3] = 1
    model.geom_matid[:] = -1
    only_group_1 = np.array([0, 1, 0, 0, 0, 0], np.uint8)
    distance = mujoco.mj_ray(model, data, point, np.array([0.0, 0.0, -1.0]), only_group_1, True, -1, None)
    return None if distance < 0 else float(point[2] - distance)


def face_areas(faces: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0]), axis=1) / 2


def sample_triangles(faces: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample random points (count, 3) on triangles (T, 3, 3), their normals, and the triangle that each is on."""
    rng = np.random.default_rng(0)
    chosen = rng.choice(len(faces), count, p=weights / weights.sum())
    points = np.einsum("nc,ncd->nd", rng.dirichlet(np.ones(3), count), faces[chosen])
    return points, shapes.face_normals(faces)[chosen], chosen


def half_spaces(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """Return (faces, 4) of a geom's convex hull in the world, inside which `faces @ (x, y, z, 1) <= 0`."""
    if model.geom_type[geom] == Geom.mjGEOM_PLANE:  # It collides everywhere, whatever size it is drawn at.
        normal = data.geom_xmat[geom].reshape(3, 3)[:, 2]
        return np.append(normal, -normal @ data.geom_xpos[geom])[None]
    return np.unique(ConvexHull(corners(model, data, geom)).equations.round(9), axis=0)


def near_colliders(model: mujoco.MjModel, data: mujoco.MjData, geoms: Iterable[int], points: np.ndarray) -> float:
    """Measure the share of the points (N, 3) that lie within about NEAR of one of these geoms."""
    far = points[:: len(points) // _SAMPLED_POINTS + 1]
    count = len(far)
    for geom in geoms:
        faces = half_spaces(model, data, geom)
        far = far[(far @ faces[:, :3].T + faces[:, 3]).max(1) > NEAR]
    return 1 - len(far) / count
