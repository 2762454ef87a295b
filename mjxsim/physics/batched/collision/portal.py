"""Minkowski portal refinement (MPR): how far two convex shapes overlap. Vectors are (3, worlds).

The portal is a triangle of points of b - a, through which the ray from a point inside b - a to the origin leaves.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, take

Support = Callable[[Array], Array]  # A shape's furthest point along a unit direction.

_MAX_ITERATIONS = 48
_OBLIQUE = constant([0.3, 0.5, 0.8])  # Along no axis of symmetry.
_LEAST_WEIGHT = 1e-30  # Lets a portal of no area have a centre.

# The phases of a search, in order. The first two are also the numbers of the vertices that they set.
_FIRST_VERTEX = 0
_SECOND_VERTEX = 1
_DISCOVERING = 2
_REFINING = 3
_TOUCHING = 4
_APART = 5


class Penetration(NamedTuple):
    """Overlap of two shapes."""

    depth: Array  # Negative where the shapes are apart.
    normal: Array  # From a to b.
    pos: Array


class _Search(NamedTuple):
    phase: Array
    direction: Array  # In which to look for the next vertex.
    portal: Array  # (3, 6, worlds): for each vertex a point of b - a, then the point of a that it came from.
    depth: Array  # The least overlap along any direction so far.
    normal: Array  # That direction.


def penetration(a: Support, b: Support, interior: Array, wanted: Array, tolerance: Array) -> Penetration:
    """Find the least overlap of two shapes.

    Args:
        a: the first shape.
        b: the second.
        interior: a point well within b - a.
        wanted: (worlds,), where to search. The other worlds count as apart.
        tolerance: (worlds,), the gain in metres at which refinement stops.
    """

    def unfinished(carry: tuple[int, _Search]) -> Array | np.bool_:
        iteration, search = carry
        return (iteration < _MAX_ITERATIONS) & (search.phase < _TOUCHING).any()

    def iterate(carry: tuple[int, _Search]) -> tuple[int, _Search]:
        iteration, search = carry
        return iteration + 1, _add_vertex(a, b, interior, tolerance, search)

    to_origin = la.normalize(-interior)
    start = _Search(
        phase=jnp.where(wanted, _FIRST_VERTEX, _APART),
        direction=to_origin,
        portal=jnp.zeros((3, 6, len(wanted)), to_origin.dtype),
        depth=to_origin[0] + jnp.inf,
        normal=to_origin,
    )
    _, end = jax.lax.while_loop(unfinished, iterate, (0, start))
    overlaps = (end.phase == _REFINING) | (end.phase == _TOUCHING)
    return Penetration(jnp.where(overlaps, end.depth, -1), -end.normal, _contact_point(end.portal, interior))


def _add_vertex(a: Support, b: Support, interior: Array, tolerance: Array, search: _Search) -> _Search:
    """Take one iteration: the furthest point of b - a along the search direction replaces a vertex of the portal."""
    on_a = a(-search.direction)
    vertex = barrier(la.join([b(search.direction) - on_a, on_a]))
    v1, v2, v3, v4 = (x[:3] for x in (*search.portal, vertex))
    depth = barrier(la.dot(v4, search.direction))
    replaced, discovered = _vertex_to_replace(search.phase, (v1, v2, v3), barrier(la.cross(v4, interior)))

    running = search.phase < _TOUCHING
    converged = (search.phase == _REFINING) & (la.dot(v4 - v3, search.direction) <= tolerance)
    phase_ends = (search.phase < _DISCOVERING) | ((search.phase == _DISCOVERING) & discovered) | converged
    phase = search.phase + phase_ends  # The next phase, where this one ends.
    phase = barrier(jnp.where(running, jnp.where(depth < 0, _APART, phase), search.phase))
    is_replaced = (running & ~converged)[None, None] & (replaced[None, None] == np.arange(3)[:, None, None])
    portal = barrier(jnp.where(is_replaced, vertex[None], search.portal))

    direction, degenerate = _next_direction(phase, portal, interior)
    shallower = running & (depth < search.depth)
    return _Search(
        phase=jnp.where(degenerate & (phase == _REFINING), _TOUCHING, phase),
        direction=direction,
        portal=portal,
        depth=jnp.where(shallower, depth, search.depth),
        normal=jnp.where(shallower[None], search.direction, search.normal),
    )


def _vertex_to_replace(phase: Array, vertices: tuple[Array, Array, Array], divider: Array) -> tuple[Array, Array]:
    """Find which vertex the new point replaces, and whether the ray passes between it and the first two.

    `divider` is the normal of the plane through the ray and the new point. The first two vertices are set out in the
    order that winds towards the origin.
    """
    side1, side2, side3 = barrier([la.dot(vertex, divider) > 0 for vertex in vertices])
    discovered = side1 & ~side2
    while_refining = jnp.where(side1, jnp.where(side2, 0, 2), jnp.where(side3, 1, 0))
    while_discovering = jnp.where(discovered, 2, jnp.where(side1, 0, 1))
    replaced = jnp.where(phase == _DISCOVERING, while_discovering, while_refining)
    return jnp.where(phase < _DISCOVERING, phase, replaced), discovered


def _next_direction(phase: Array, portal: Array, interior: Array) -> tuple[Array, Array]:
    """Find the unit direction to search in, and where the vertices were too degenerate to give one."""
    v1, v2, v3 = portal[:, :3]
    apex = jnp.where(phase[None] == _REFINING, v3, interior)
    normal = barrier(la.cross(v1 - apex, v2 - apex))
    direction = barrier(jnp.where(phase[None] == _SECOND_VERTEX, la.cross(v1, interior), normal))
    degenerate = la.dot(direction, direction) < la.MINVAL**2
    direction = jnp.where(degenerate[None], la.cross(interior, _OBLIQUE), direction)
    return barrier(la.normalize(direction)), degenerate


def _contact_point(portal: Array, interior: Array) -> Array:
    """Find the point midway between the shapes, by the barycentric weights of the ray in the portal."""
    vertices = portal[:, :3]
    opposite = la.cross(take(vertices, (1, 2, 0)), take(vertices, (2, 0, 1)))
    weights = jnp.abs(la.dot(opposite, interior[None])) + _LEAST_WEIGHT
    midway = portal[:, 3:] + vertices / 2
    return la.sum_rows(midway * weights[:, None]) / la.sum_rows(weights)[None]
