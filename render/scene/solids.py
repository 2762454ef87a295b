"""Geoms as plain triangles in metres, for what is not the renderer: colliders, and the browser."""

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from render.scene import shapes

Geom = mujoco.mjtGeom


def triangles(model: mujoco.MjModel, geom: int, reach: float, hull: bool = False) -> np.ndarray:
    """List (T, 3, 3) in the geom's frame. An endless plane is cut at `reach`; with `hull`, a mesh is what collides."""
    size = model.geom_size[geom]
    data = model.geom_dataid[geom]
    match Geom(int(model.geom_type[geom])):
        case Geom.mjGEOM_PLANE:
            square = np.array([[[-1, -1, 0], [1, -1, 0], [1, 1, 0]], [[-1, -1, 0], [1, 1, 0], [-1, 1, 0]]])
            return square * np.where(size > 0, size, reach)
        case Geom.mjGEOM_HFIELD:
            return shapes.height_field(model, data).corners
        case Geom.mjGEOM_MESH | Geom.mjGEOM_SDF:
            faces = shapes.mesh(model, data).corners
            return _hull(faces.reshape(-1, 3)) if hull else faces
        case Geom.mjGEOM_BOX:
            return shapes.box(model)[-1].corners * size
        case Geom.mjGEOM_CYLINDER:
            return shapes.round_shape(model, "cylinder")[1].corners * size[[0, 0, 1]]
        case Geom.mjGEOM_CAPSULE:
            ball = shapes.round_shape(model, "sphere")[0].corners.reshape(-1, 3) * size[0]
            return _hull(np.concatenate([ball + np.array([0, 0, end]) for end in (-size[1], size[1])]))
        case kind:
            return shapes.round_shape(model, "sphere")[0].corners * (size if kind == Geom.mjGEOM_ELLIPSOID else size[0])


def _hull(points: np.ndarray) -> np.ndarray:
    hull = ConvexHull(points, qhull_options="QJ")
    faces = points[hull.simplices]
    outward = (shapes.face_normals(faces) * hull.equations[:, :3]).sum(1) > 0
    return np.where(outward[:, None, None], faces, faces[:, ::-1])
