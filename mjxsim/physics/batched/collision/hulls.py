"""Convex hulls and their support function. Every shape is the hull of some vertices, scaled and then rounded."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from mujoco.mjx import GeomType

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, times_mask
from mjxsim.physics.batched.collision.geometry import Geoms
from mjxsim.physics.model import convex_meshes
from mjxsim.physics.model.shared import Model

_CUBE = np.array(list(np.ndindex(2, 2, 2))) * 2.0 - 1
_CORE = 0.8  # The share of a box's size that counts as well inside it.
_VERTEX_CLASSES = (8, 64, 256)  # A search is compiled for each, so that a small hull does not pay for a large one.
# Which of geom_size's entries scales each axis, where they are not simply in order.
_SIZE_AXES = {**convex_meshes.SIZE_AXES, GeomType.CAPSULE: [1, 1, 1]}


class Hulls(NamedTuple):
    """One side of some pairs, or of one pair without the leading axis."""

    pos: Array  # (pairs, 3, worlds)
    mat: Array  # (pairs, 3, 3, worlds)
    scale: Array  # (pairs, 3, worlds)
    radius: Array  # (pairs, 1, worlds): of the rounding.
    core: Array  # (pairs, 3, worlds): the half-size of a box about `pos` that lies inside.
    shape: Array  # (pairs,): the row of `Shapes.vertices`.


class Shapes:
    """Unscaled vertices of some geoms, whose ids must be sorted. Geoms that differ only in scale share theirs."""

    def __init__(self, m: Model, geoms: np.ndarray) -> None:
        self._m = m
        self._geoms = geoms
        keys = list(zip(m.geom_type[geoms], m.geom_dataid[geoms], strict=True))
        distinct = {key: row for row, key in enumerate(dict.fromkeys(keys))}
        self._shape_of_geom = np.array([distinct[key] for key in keys], np.int32)

        vertices = [_unit_vertices(m, geom_type, data_id).astype(np.float32) for geom_type, data_id in distinct]
        counts = np.array([len(shape) for shape in vertices])
        # (shapes, most vertices, 3); a shape that has fewer repeats them.
        self.vertices = np.stack([np.resize(shape, (counts.max(), 3)) for shape in vertices])
        limits = (*_VERTEX_CLASSES, counts.max())
        self._class_counts = sorted({int(counts[counts <= limit].max(initial=1)) for limit in limits})
        self._class_of_shape = np.searchsorted(self._class_counts, counts)

    def hulls(self, ids: np.ndarray, geoms: Geoms) -> Hulls:
        """Compute the hulls of the geoms `ids`, which have the poses and sizes of `geoms`."""
        types = self._m.geom_type[ids]
        size_axes = np.array([_SIZE_AXES.get(geom_type, [0, 1, 2]) for geom_type in types])
        scale = la.sum_terms(constant(size_axes == i) * la.part(geoms.size, i) for i in range(3))
        is_mesh = (types == GeomType.MESH)[:, None, None]
        is_rounded = np.isin(types, (GeomType.SPHERE, GeomType.CAPSULE))
        return Hulls(
            pos=geoms.pos,
            mat=geoms.mat,
            scale=la.array_module(geoms.size).where(is_mesh, 1, scale),
            radius=times_mask(la.part(geoms.size, 0), constant(is_rounded)[:, None]),
            core=times_mask(_CORE * geoms.size, constant(types == GeomType.BOX)[:, None]),
            shape=self._shape_of_geom[np.searchsorted(self._geoms, ids)],
        )

    def bounding_boxes(self, hulls: Hulls) -> Geoms:
        """Compute a box around each hull, along the hull's own axes."""
        low = constant(self.vertices.min(1))[hulls.shape]
        high = constant(self.vertices.max(1))[hulls.shape]
        centre = hulls.pos + la.mat_vec(hulls.mat, hulls.scale * (low + high) / 2)
        size = hulls.scale * (high - low) / 2 + hulls.radius
        return barrier(Geoms(centre, hulls.mat, size))

    def support(self, hull: Hulls, directions: Array) -> Array:
        """Find the furthest vertex of one hull along each of (n, 3, worlds) directions. The rounding is left out."""
        local = barrier(la.mat_t_vec(hull.mat[None], directions) * hull.scale[None])
        searches = [functools.partial(self._furthest_vertex, count) for count in self._class_counts]
        vertex = jax.lax.switch(jnp.asarray(self._class_of_shape)[hull.shape], searches, hull.shape, local)
        return barrier(hull.pos[None] + la.mat_vec(hull.mat[None], vertex * hull.scale[None]))

    def _furthest_vertex(self, count: int, shape: Array, directions: Array) -> Array:
        """Search the first `count` vertices of a shape, in the shape's own frame."""
        table = jnp.asarray(self.vertices[:, :count])
        vertices = barrier(jax.lax.dynamic_index_in_dim(table, shape, 0, keepdims=False))
        extent = barrier(la.dot(vertices[:, None, :, None], directions[None]))
        furthest = barrier(extent.max(0, keepdims=True))
        index = jnp.where(extent == furthest, np.arange(count, dtype=np.float32)[:, None, None], 0).max(0)
        return vertices.at[barrier(index.astype(jnp.int32))].get(mode="promise_in_bounds").swapaxes(1, 2)


def _unit_vertices(m: Model, geom_type: int, data_id: int) -> np.ndarray:
    if geom_type == GeomType.MESH:
        return np.asarray(m.shared.model._impl.mesh_convex[data_id].vert)
    if geom_type in convex_meshes.SIZE_AXES:
        return convex_meshes.unit_vertices(geom_type)
    if geom_type == GeomType.SPHERE:
        return np.zeros((1, 3))
    if geom_type == GeomType.CAPSULE:
        return np.array([[0.0, 0.0, -1.0], [0.0, 0.0, 1.0]])
    return _CUBE  # A box, or a plane.
