"""Collisions of meshes with any convex shape. One loop visits the pairs whose bounding boxes overlap in some world."""

import jax
import jax.numpy as jnp
import numpy as np
from mujoco.mjx import GeomType

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant
from mjxsim.physics.batched.collision import boxes, manifold, portal
from mjxsim.physics.batched.collision.geometry import (
    MANIFOLD_POINTS,
    NO_CONTACT,
    Z_AXIS,
    Geoms,
    Manifolds,
    axis_off_normal,
)
from mjxsim.physics.batched.collision.hulls import Hulls, Shapes
from mjxsim.physics.batched.collision.manifold import OUTLINE_POINTS
from mjxsim.physics.model.shared import Model

_TILT = 0.04  # A face or an edge within this many radians of square to the normal touches as a whole.
_OFF_CENTRE = constant([0.0031, -0.0017, 0.0023])  # Keeps the first search direction off every axis of symmetry.
_MIN_SPACING = 0.02  # Between contact points, as a share of the least half-size.
_TOLERANCE = 1e-6  # Of the depth, in metres, for the smallest shapes. It grows with their size.


def collide(m: Model, pairs: np.ndarray, first: Geoms, second: Geoms, margin: Array) -> Manifolds:
    """Return four points a pair, the deepest first. In each of the (pairs, 2) geoms, a plane comes first."""
    worlds = first.pos.shape[-1]
    shapes = Shapes(m, np.unique(pairs))
    b = shapes.hulls(pairs[:, 1], second)
    b_bounds = shapes.bounding_boxes(b)
    a = shapes.hulls(pairs[:, 0], first)
    a = _planes_as_cubes(a, m.geom_type[pairs[:, 0]] == GeomType.PLANE, b_bounds)
    a_bounds = shapes.bounding_boxes(a)

    gap, _ = la.max_and_argmax(boxes.separations(a_bounds, b_bounds), 1)
    near = barrier(gap < margin)
    least_size = barrier(jnp.minimum(a_bounds.size.min(1), b_bounds.size.min(1)))
    near_somewhere = near.any(1)
    order = jnp.argsort(~near_somewhere, stable=True)

    def visit(i: Array, manifolds: Manifolds) -> Manifolds:
        def load(x: Array) -> Array:
            row = jax.lax.dynamic_index_in_dim(jnp.asarray(x), order[i], 0, keepdims=False)
            if not row.ndim:
                return row
            return barrier(jnp.broadcast_to(row, (*row.shape[:-1], worlds)))

        def store(x: Array, row: Array) -> Array:
            return jax.lax.dynamic_update_index_in_dim(x, row, order[i], 0)

        found = _collide_pair(
            shapes, jax.tree.map(load, a), jax.tree.map(load, b), load(margin), load(least_size), load(near)
        )
        return jax.tree.map(store, manifolds, found)

    zeros = jnp.zeros((len(pairs), MANIFOLD_POINTS, 3, worlds), first.pos.dtype)
    empty = Manifolds(dist=zeros[:, :, 0] + NO_CONTACT, pos=zeros, normal=zeros[:, :1] + Z_AXIS)
    return jax.lax.fori_loop(0, near_somewhere.sum(), visit, empty)


def _planes_as_cubes(hulls: Hulls, is_plane: np.ndarray, other: Geoms) -> Hulls:
    """Compute the hulls with each plane replaced by a cube under the bounding box of the shape that it meets."""
    if not is_plane.any():
        return hulls
    normal = hulls.mat[:, :, 2]
    half_size = 2 * la.inner(other.size, other.size) ** 0.5
    pos = other.pos - normal * (la.inner(other.pos - hulls.pos, normal) + half_size)
    is_plane = is_plane[:, None, None]
    return hulls._replace(pos=jnp.where(is_plane, pos, hulls.pos), scale=jnp.where(is_plane, half_size, hulls.scale))


def _collide_pair(shapes: Shapes, a: Hulls, b: Hulls, margin: Array, least_size: Array, near: Array) -> Manifolds:
    """Find one pair's manifold, with no leading axis. `least_size` is the least half-size of its bounding boxes."""
    origin = b.pos  # Near the contact, so that little is lost to rounding.
    a = a._replace(pos=a.pos - origin)
    b = b._replace(pos=0 * origin)

    def support_a(direction: Array) -> Array:
        """Grow the shape by the margin, so that shapes within it overlap."""
        return shapes.support(a, direction[None])[0] + direction * (a.radius + margin[None])

    def support_b(direction: Array) -> Array:
        return shapes.support(b, direction[None])[0] + direction * b.radius

    interior = barrier(_interior_point(b, a.pos) - _interior_point(a, b.pos) + _OFF_CENTRE * least_size[None])
    overlap = portal.penetration(support_a, support_b, interior, near, _TOLERANCE * (1 + 10 * least_size))
    touching = barrier(overlap.depth > 0)
    normal = barrier(overlap.normal)

    def contact_points() -> tuple[Array, Array]:
        tangent = barrier(la.normalize(la.cross(normal, axis_off_normal(normal))))
        frame = barrier(jnp.stack([normal, tangent, la.cross(normal, tangent)]))[None]
        dist, local_pos = manifold.from_outlines(
            _outline(shapes, a, frame, side=1),
            _outline(shapes, b, frame, side=-1),
            deepest=barrier(la.mat_vec(frame[0], overlap.pos) - constant([0.5, 0, 0]) * margin[None]),
            depth=overlap.depth - margin,
            margin=margin,
            spacing=_MIN_SPACING * least_size,
        )
        pos = origin[None] + la.mat_t_vec(frame, barrier(local_pos))
        return jnp.where(touching[None], dist, NO_CONTACT), jnp.where(touching[None, None], pos, 0)

    def no_points() -> tuple[Array, Array]:
        dist = jnp.full((MANIFOLD_POINTS, len(near)), NO_CONTACT, origin.dtype)
        return dist, jnp.zeros((MANIFOLD_POINTS, *origin.shape), origin.dtype)

    dist, pos = jax.lax.cond(touching.any(), contact_points, no_points)
    return Manifolds(dist, pos, jnp.where(touching[None], normal, Z_AXIS)[None])


def _interior_point(hull: Hulls, towards: Array) -> Array:
    """Find the point of a hull's core that is nearest to `towards`."""
    local = la.mat_t_vec(hull.mat, towards - hull.pos)
    return hull.pos + la.mat_vec(hull.mat, jnp.clip(local, -hull.core, hull.core))


def _outline(shapes: Shapes, hull: Hulls, frame: Array, side: int) -> Array:
    """Compute the face, edge or corner that a hull shows along `side` times the normal, in the contact's frame.

    Its points are the hull's furthest along a ring of directions, each tilted a little from the normal.
    """
    angle = 2 * np.pi * (np.arange(OUTLINE_POINTS) + 0.25) / OUTLINE_POINTS
    tilted = constant(np.c_[np.full(OUTLINE_POINTS, side), _TILT * np.cos(angle), _TILT * np.sin(angle)])
    corners = shapes.support(hull, barrier(la.mat_t_vec(frame, tilted)))
    return barrier(la.mat_vec(frame, corners) + constant([side, 0, 0]) * hull.radius[None])
