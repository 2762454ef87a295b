"""Records that collision functions take and return, and the frame of a contact."""

from typing import NamedTuple

import jax.numpy as jnp

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant

MANIFOLD_POINTS = 4
NO_CONTACT = 1.0  # The distance that MJX gives to a slot that holds no contact.
X_AXIS = constant([1, 0, 0])
Y_AXIS = constant([0, 1, 0])
Z_AXIS = constant([0, 0, 1])


class Geoms(NamedTuple):
    """One side of some pairs of geoms, in the world's frame."""

    pos: Array  # (pairs, 3, worlds)
    mat: Array  # (pairs, 3, 3, worlds)
    size: Array  # (pairs, 3, worlds)


class Manifolds(NamedTuple):
    """Contact points of some pairs. A pair's points share a normal."""

    dist: Array  # (pairs, points, worlds)
    pos: Array  # (pairs, points, 3, worlds)
    normal: Array  # (pairs, 1, 3, worlds), from the first geom to the second.


class Contacts(NamedTuple):
    """Contact points, one to a slot."""

    dist: Array  # (slots, worlds). For a pair that is far apart, a lower bound.
    pos: Array  # (slots, 3, worlds)
    normal: Array  # (slots, 3, worlds)
    tangent: Array  # (slots, 3, worlds), or zero where any direction will do.


def axis_off_normal(normal: Array) -> Array:
    """Return MuJoCo's choice of a world axis that is far from parallel to `normal`."""
    return jnp.where(jnp.abs(la.part(normal, 1)) < 0.5, Y_AXIS, Z_AXIS)


def contact_frames(normal: Array, tangent: Array) -> Array:
    """Compute (..., 3, 3, worlds) with rows normal, tangent, tangent: `mju_makeFrame`."""
    given = la.inner(tangent, tangent) > 0.25
    tangent = barrier(jnp.where(given, tangent, axis_off_normal(normal)))
    tangent = barrier(tangent - normal * la.inner(normal, tangent))
    tangent = barrier(la.normalize(tangent))
    bitangent = barrier(la.cross(normal, tangent))
    return barrier(jnp.stack([normal, tangent, bitangent], -3))
