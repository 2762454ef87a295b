"""How far two convex shapes overlap, by Minkowski portal refinement. Vectors are (3, worlds)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep

Support = Callable[[Array], Array]  # A shape's furthest point along a unit direction.

_ITERATIONS = 48
_FIRST, _SECOND, _FINDING, _REFINING, _TOUCHING, _APART = range(6)
_SLOTS = np.arange(3)[:, None, None]


class _Search(NamedTuple):
    """A triangle of points of b - a, through which the ray from inside it to the origin leaves."""

    phase: Array
    direction: Array
    corners: Array  # (3, 6, worlds): a point of b - a, then the point of a that it came from.
    overlap: Array  # The least along any direction so far.
    normal: Array  # That direction.


class Overlap(NamedTuple):
    depth: Array  # Negative where the shapes are apart.
    normal: Array  # From a to b.
    pos: Array


def overlap(a: Support, b: Support, inside: Array, wanted: Array, tolerance: Array) -> Overlap:
    """`inside` is a point well within b - a. Worlds that are not `wanted` count as apart."""

    def advance(s: _Search) -> _Search:
        on_a = a(-s.direction)
        new = keep(la.join([b(s.direction) - on_a, on_a]))
        v1, v2, v3, v4 = (x[:3] for x in (*s.corners, new))
        reach = keep(la.dot(v4, s.direction))
        across = keep(la.cross(v4, inside))
        side1, side2, side3 = keep([la.dot(v, across) > 0 for v in (v1, v2, v3)])
        # Which corner the new point replaces. The first two are set out in the order that winds towards the origin.
        found = side1 & ~side2
        slot = jnp.where(side1, jnp.where(side2, 0, 2), jnp.where(side3, 1, 0))
        slot = jnp.where(s.phase == _FINDING, jnp.where(found, 2, jnp.where(side1, 0, 1)), slot)
        slot = jnp.where(s.phase < _FINDING, s.phase, slot)
        settled = (s.phase == _REFINING) & (la.dot(v4 - v3, s.direction) <= tolerance)
        phase = s.phase + ((s.phase < _FINDING) | (s.phase == _FINDING) & found | settled)
        running = s.phase < _TOUCHING
        phase = keep(jnp.where(running, jnp.where(reach < 0, _APART, phase), s.phase))
        corners = keep(jnp.where((running & ~settled)[None, None] & (slot[None, None] == _SLOTS), new[None], s.corners))

        v1, v2, v3 = corners[:, :3]
        apex = jnp.where(phase[None] == _REFINING, v3, inside)
        normal = keep(la.cross(v1 - apex, v2 - apex))
        direction = keep(jnp.where(phase[None] == _SECOND, la.cross(v1, inside), normal))
        flat = la.dot(direction, direction) < la.TINY**2
        direction = keep(la.normalize(jnp.where(flat[None], la.cross(inside, column([0.3, 0.5, 0.8])), direction)))
        better = running & (reach < s.overlap)
        return _Search(
            jnp.where(flat & (phase == _REFINING), _TOUCHING, phase),
            direction,
            corners,
            jnp.where(better, reach, s.overlap),
            jnp.where(better[None], s.direction, s.normal),
        )

    first = la.normalize(-inside)
    start = _Search(
        jnp.where(wanted, _FIRST, _APART), first, jnp.zeros((3, 6, len(wanted)), first.dtype), first[0] + jnp.inf, first
    )
    _, s = jax.lax.while_loop(
        lambda c: (c[0] < _ITERATIONS) & (c[1].phase < _TOUCHING).any(), lambda c: (c[0] + 1, advance(c[1])), (0, start)
    )
    v = s.corners[:, :3]
    shares = jnp.abs(la.dot(la.cross(la.take(v, (1, 2, 0)), la.take(v, (2, 0, 1))), inside[None])) + 1e-30
    pos = la.add_up((s.corners[:, 3:] + v / 2) * shares[:, None]) / la.add_up(shares)[None]
    return Overlap(jnp.where((s.phase == _REFINING) | (s.phase == _TOUCHING), s.overlap, -1), -s.normal, pos)
