"""Convex meshes that collide in place of the cylinders and ellipsoids that MJX has no collision function for."""

import copy

import mujoco
import numpy as np
from jaxtyping import PyTree
from mujoco import mjx
from mujoco.mjx._src import collision_driver, mesh
from mujoco.mjx._src.types import ConvexMesh

from mjxsim.physics.model.geom_pairs import candidate_pairs, contacts_disabled

Geom = mujoco.mjtGeom
# For each shape that can be substituted, the entries of geom_size that scale its x, y and z.
SIZE_AXES = {int(Geom.mjGEOM_CYLINDER): [0, 0, 1], int(Geom.mjGEOM_ELLIPSOID): [0, 1, 2]}
_PRISM_SIDES = 32
_SPHERE_POINTS = 256
_SPHERE_RADIUS = 1.005  # of those points, since the faces between them fall short
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


def colliding_types(mj: mujoco.MjModel) -> np.ndarray:
    """Find the type (ngeom,) that each geom collides as. Once one is a mesh, the round shapes that it meets are too."""
    types = mj.geom_type.copy()
    if contacts_disabled(mj):
        return types
    has_function = np.zeros((Geom.mjNGEOMTYPES.value,) * 2, bool)
    for first, second in collision_driver._COLLISION_FUNC:
        has_function[first, second] = has_function[second, first] = True
    pairs = candidate_pairs(mj).geoms
    while True:
        lacking = pairs[~has_function[types[pairs[:, 0]], types[pairs[:, 1]]]]
        round_geoms = lacking[np.isin(types[lacking], list(SIZE_AXES))]
        if not len(round_geoms):
            return types
        types[round_geoms] = Geom.mjGEOM_MESH


def substituted_geoms(mj: mujoco.MjModel) -> np.ndarray:
    """List the ids of the geoms that need a mesh."""
    return np.flatnonzero(colliding_types(mj) != mj.geom_type)


def as_boxes(mj: mujoco.MjModel, geoms: np.ndarray) -> mujoco.MjModel:
    """Return a model that MJX accepts, with the contact slots that the meshes will need."""
    if len(geoms):
        mj = copy.copy(mj)
        mj.geom_type[geoms] = Geom.mjGEOM_BOX
    return mj


def unit_vertices(kind: int) -> np.ndarray:
    """Return the vertices (n, 3) of the mesh for a cylinder or an ellipsoid whose sizes are all one."""
    return _prism_vertices() if kind == Geom.mjGEOM_CYLINDER else _sphere_vertices()


def _prism_vertices() -> np.ndarray:
    angle = 2 * np.pi * (np.arange(2 * _PRISM_SIDES) + 0.5) / _PRISM_SIDES
    radius = 2 / (1 + np.cos(np.pi / _PRISM_SIDES))  # Its corners stand out as far as its sides fall short.
    z = np.repeat([-1, 1], _PRISM_SIDES)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z])


def _sphere_vertices() -> np.ndarray:
    """Make a Fibonacci lattice."""
    z = np.linspace(-1, 1, _SPHERE_POINTS)
    angle = _GOLDEN_ANGLE * np.arange(_SPHERE_POINTS)
    radius = np.sqrt(1 - z**2)
    return _SPHERE_RADIUS * np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z])


def collision_fields(mj: mujoco.MjModel, model: mjx.Model, geoms: np.ndarray) -> dict[str, PyTree]:
    """Build the fields that make these geoms collide as meshes. Geoms of one shape and size share a mesh."""
    if not len(geoms):
        return {}
    kinds_and_sizes = np.column_stack([mj.geom_type[geoms], mj.geom_size[geoms]])
    shapes, shape_of_geom = np.unique(kinds_and_sizes, axis=0, return_inverse=True)

    hulls = list(model._impl.mesh_convex)
    geom_type = model.geom_type.copy()
    geom_type[geoms] = Geom.mjGEOM_MESH
    geom_dataid = model.geom_dataid.copy()
    geom_dataid[geoms] = len(hulls) + shape_of_geom.ravel()
    for shape in shapes:
        kind = int(shape[0])
        size = shape[1:]
        hulls.append(_convex_hull(unit_vertices(kind) * size[None, SIZE_AXES[kind]]))
    return {"geom_type": geom_type, "geom_dataid": geom_dataid, "_impl.mesh_convex": tuple(hulls)}


def _convex_hull(vertices: np.ndarray) -> ConvexMesh:
    spec = mujoco.MjSpec()
    spec.add_mesh(name="hull", uservert=vertices.ravel())
    spec.worldbody.add_geom(type=Geom.mjGEOM_MESH, meshname="hull")
    compiled = spec.compile()
    # The compiler moves a mesh onto its own principal axes; the geom's frame is wanted here.
    compiled.mesh_vert[:] = vertices
    return mesh.convex(compiled, 0)
