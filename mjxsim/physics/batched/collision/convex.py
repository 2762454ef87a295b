"""Collisions of meshes with any convex shape. One loop visits the pairs whose boxes overlap in some world.

Every shape is the hull of some vertices, stretched by a scale and rounded by a radius.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics import substitutes
from mjxsim.physics.algebra import Array, column, keep
from mjxsim.physics.batched.collision import boxes
from mjxsim.physics.batched.collision.boxes import UNUSED, Geoms, Touch
from mjxsim.physics.batched.collision.manifold import AROUND, manifold
from mjxsim.physics.batched.collision.portal import overlap
from mjxsim.physics.model import Model

Kind = mjx.GeomType
_CUBE = np.array(list(np.ndindex(2, 2, 2))) * 2.0 - 1
_TILT = 0.04  # A face or an edge within this many radians of square to the normal touches as a whole.
_ASKEW = column([0.0031, -0.0017, 0.0023])  # Keeps the first search direction off every axis of symmetry.


class Hulls(NamedTuple):
    """One side of some pairs."""

    pos: Array  # (pairs, 3, worlds)
    mat: Array  # (pairs, 3, 3, worlds)
    scale: Array  # (pairs, 3, worlds)
    radius: Array  # (pairs, 1, worlds)
    solid: Array  # (pairs, 3, worlds): half the sides of a box about `pos` that lies inside.
    shape: Array  # (pairs,): which vertices.


class Shapes:
    """The vertices of some geoms. Geoms that differ only in scale share theirs."""

    def __init__(self, m: Model, geoms: np.ndarray) -> None:
        self._m, self._geoms = m, geoms
        self.vertices: list[np.ndarray] = []
        ids, self._shape = {}, np.zeros(len(geoms), np.int32)
        for row, geom in enumerate(geoms):
            if (key := (m.geom_type[geom], m.geom_dataid[geom])) not in ids:
                ids[key] = len(self.vertices)
                self.vertices.append(self._unit(*key).astype(np.float32))
            self._shape[row] = ids[key]
        counts = np.array([len(v) for v in self.vertices])
        self.sizes = sorted({int(counts[counts <= most].max(initial=1)) for most in (8, 64, 256, counts.max())})
        self.size_class = np.searchsorted(self.sizes, counts)
        self.table = np.stack([np.resize(v, (counts.max(), 3)) for v in self.vertices])

    def _unit(self, kind: int, data: int) -> np.ndarray:
        if kind == Kind.MESH:
            return np.asarray(self._m.shared.model._impl.mesh_convex[data].vert)
        if kind in substitutes.SIZE_AXES:
            return substitutes.unit_vertices(kind)
        return {Kind.SPHERE: np.zeros((1, 3)), Kind.CAPSULE: np.array([[0, 0, -1.0], [0, 0, 1]])}.get(Kind(kind), _CUBE)

    def place(self, geoms: np.ndarray, placed: Geoms) -> Hulls:
        kinds, size = self._m.geom_type[geoms], placed.size
        axes = np.array([{**substitutes.SIZE_AXES, Kind.CAPSULE: [1, 1, 1]}.get(kind, [0, 1, 2]) for kind in kinds])
        stretch = la.total(column(axes == i) * la.part(size, i) for i in range(3))
        scale = la.library(size).where(column(kinds == Kind.MESH)[:, None] > 0, 1, stretch)
        radius = la.part(size, 0) * column(np.isin(kinds, (Kind.SPHERE, Kind.CAPSULE)))[:, None]
        solid = 0.8 * size * column(kinds == Kind.BOX)[:, None]
        return Hulls(placed.pos, placed.mat, scale, radius, solid, self._shape[np.searchsorted(self._geoms, geoms)])

    def box(self, hulls: Hulls) -> Geoms:
        low, high = (column(bound(self.table, 1))[hulls.shape] for bound in (np.min, np.max))
        centre = hulls.pos + la.apply(hulls.mat, hulls.scale * (low + high) / 2)
        return keep(Geoms(centre, hulls.mat, hulls.scale * (high - low) / 2 + hulls.radius))

    def furthest(self, hull: Hulls, directions: Array) -> Array:
        """The furthest vertex along each of (n, 3, worlds) directions, for one pair's hull."""

        def among(count: int, shape: Array, local: Array) -> Array:
            vertices = keep(jax.lax.dynamic_index_in_dim(jnp.asarray(self.table[:, :count]), shape, 0, False))
            reach = keep(la.dot(vertices[:, None, :, None], local[None]))
            top = keep(reach.max(0, keepdims=True))
            index = jnp.where(reach == top, np.arange(count, dtype=np.float32)[:, None, None], 0).max(0)
            return vertices.at[keep(index.astype(jnp.int32))].get(mode="promise_in_bounds").swapaxes(1, 2)

        local = keep(la.apply_transposed(hull.mat[None], directions) * hull.scale[None])
        branches = [functools.partial(among, count) for count in self.sizes]
        vertex = jax.lax.switch(jnp.asarray(self.size_class)[hull.shape], branches, hull.shape, local)
        return keep(hull.pos[None] + la.apply(hull.mat[None], vertex * hull.scale[None]))


def _as_slabs(hulls: Hulls, planes: np.ndarray, other: Geoms) -> Hulls:
    """Each plane becomes a cube under the box of the shape that it meets."""
    if not planes.any():
        return hulls
    up, half = hulls.mat[:, :, 2], 2 * la.inner(other.size, other.size) ** 0.5
    pos, mask = other.pos - up * (la.inner(other.pos - hulls.pos, up) + half), planes[:, None, None]
    return hulls._replace(pos=jnp.where(mask, pos, hulls.pos), scale=jnp.where(mask, half, hulls.scale))


def _inner_point(hull: Hulls, towards: Array) -> Array:
    local = la.apply_transposed(hull.mat, towards - hull.pos)
    return hull.pos + la.apply(hull.mat, jnp.clip(local, -hull.solid, hull.solid))


def _touch(shapes: Shapes, a: Hulls, b: Hulls, margin: Array, small: Array, near: Array) -> tuple[Array, ...]:
    """One pair's distances, points and normal. `small` is the width of the smaller shape."""
    origin = b.pos  # Near the contact, so that little is lost to rounding.
    a, b = a._replace(pos=a.pos - origin), b._replace(pos=0 * origin)
    inside = keep(_inner_point(b, a.pos) - _inner_point(a, b.pos) + _ASKEW * small[None])
    found = overlap(
        lambda d: shapes.furthest(a, d[None])[0] + d * (a.radius + margin[None]),
        lambda d: shapes.furthest(b, d[None])[0] + d * b.radius,
        inside,
        near,
        1e-6 * (1 + 10 * small),
    )
    touching, normal = keep((found.depth > 0, found.normal))

    def points() -> tuple[Array, Array]:
        helper = jnp.where(jnp.abs(normal[1:2]) < 0.5, column([0, 1, 0]), column([0, 0, 1]))
        tangent = keep(la.normalize(la.cross(normal, helper)))
        frame = keep(jnp.stack([normal, tangent, la.cross(normal, tangent)]))[None]
        angle = 2 * np.pi * (np.arange(AROUND) + 0.25) / AROUND
        outlines = []
        for hull, side in ((a, 1), (b, -1)):
            tilted = column(np.c_[np.full(AROUND, side), _TILT * np.cos(angle), _TILT * np.sin(angle)])
            corners = shapes.furthest(hull, keep(la.apply_transposed(frame, tilted)))
            outlines.append(keep(la.apply(frame, corners) + column([side, 0, 0]) * hull.radius[None]))
        deepest = keep(la.apply(frame[0], found.pos) - column([0.5, 0, 0]) * margin[None])
        dist, pos = manifold(outlines[0], outlines[1], deepest, found.depth - margin, margin, 0.02 * small)
        pos = origin[None] + la.apply_transposed(frame, keep(pos))
        return jnp.where(touching[None], dist, UNUSED), jnp.where(touching[None, None], pos, 0)

    def nothing() -> tuple[Array, Array]:
        return jnp.full((4, len(near)), UNUSED, origin.dtype), jnp.zeros((4, *origin.shape), origin.dtype)

    return *jax.lax.cond(touching.any(), points, nothing), jnp.where(touching[None], normal, column([0, 0, 1]))[None]


def collide(m: Model, pairs: np.ndarray, first: Geoms, second: Geoms, margin: Array) -> Touch:
    """Four points a pair, the deepest first. In each of the (pairs, 2) geoms, a plane comes first."""
    shapes, worlds = Shapes(m, np.unique(pairs)), first.pos.shape[-1]
    b = shapes.place(pairs[:, 1], second)
    b_box = shapes.box(b)
    a = _as_slabs(shapes.place(pairs[:, 0], first), m.geom_type[pairs[:, 0]] == Kind.PLANE, b_box)
    a_box = shapes.box(a)
    near = keep(la.best(boxes.separations(a_box, b_box), 1)[0] < margin)
    small = keep(jnp.minimum(a_box.size.min(1), b_box.size.min(1)))
    busy = near.any(1)
    order = jnp.argsort(~busy, stable=True)

    def visit(i: Array, found: Touch) -> Touch:
        def own(x: Array) -> Array:
            row = jax.lax.dynamic_index_in_dim(jnp.asarray(x), order[i], 0, False)
            return keep(jnp.broadcast_to(row, (*row.shape[:-1], worlds))) if row.ndim else row

        touch = _touch(shapes, *jax.tree.map(own, (a, b, margin, small, near)))
        return Touch(
            *(jax.lax.dynamic_update_index_in_dim(x, y, order[i], 0) for x, y in zip(found, touch, strict=True))
        )

    zeros = jnp.zeros((len(pairs), 4, 3, worlds), first.pos.dtype)
    return jax.lax.fori_loop(
        0, busy.sum(), visit, Touch(zeros[:, :, 0] + UNUSED, zeros, zeros[:, :1] + column([0, 0, 1]))
    )
