"""Up to four contact points from the two faces, edges or corners that touch.

Points are (..., 3, worlds): the height along the contact's normal, then two coordinates across it.
"""

import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, take
from mjxsim.physics.batched.collision.boxes import UNUSED, four_of

AROUND = 8
_NEXT = (np.arange(AROUND) + 1) % AROUND


def _area(p: Array, q: Array) -> Array:
    return p[..., 1, :] * q[..., 2, :] - p[..., 2, :] * q[..., 1, :]


def _plane(outline: Array) -> tuple[Array, Array]:
    """The middle of an outline, and its normal, as long as twice its area."""
    middle = keep(outline.mean(0, keepdims=True))
    spokes = keep(outline - middle)
    return middle, keep(la.cross(spokes, take(spokes, _NEXT)).sum(0, keepdims=True))


def _height(plane: tuple[Array, Array], points: Array) -> Array:
    middle, normal = plane
    return points[:, 0] - la.dot(points - middle, normal) / jnp.maximum(normal[:, 0], la.TINY)


def _within(outline: Array, points: Array) -> Array:
    """(points, edges, worlds), positive on the inner side of each edge and zero for an edge of no length."""
    return keep(_area((take(outline, _NEXT) - outline)[None], points[:, None] - outline[None]))


def manifold(a: Array, b: Array, deepest: Array, depth: Array, margin: Array, apart: Array) -> tuple[Array, Array]:
    """Distances (4, worlds) and points midway, for anticlockwise outlines (AROUND, 3, worlds) with b above a.

    `deepest` (3, worlds) is where they overlap by `depth`; it serves when the outlines show nothing as deep.
    """
    swap = (_plane(b)[1][:, :1] > _plane(a)[1][:, :1])[0]
    base, other = keep((jnp.where(swap[None], b, a), jnp.where(swap[None], a, b)))
    base_plane, other_plane = _plane(base), _plane(other)

    # The parts of the smaller outline's edges that lie over the larger, and the larger's corners under the smaller.
    start = _within(base, other)
    end = take(start, _NEXT)
    share = start / jnp.where(start == end, 1, start - end)
    enter, leave = keep((jnp.where(start < 0, share, 0).max(1), jnp.where(end < 0, share, 1).min(1)))
    crosses = (enter <= leave) & ~((start < 0) & (end < 0)).any(1) & (base_plane[1][:, 0] > apart**2)
    step = take(other, _NEXT) - other
    clipped = keep(la.join([other + enter[:, None] * step, other + leave[:, None] * step]))
    covered = (_within(other, base) >= 0).all(1) & (other_plane[1][:, 0] > apart**2)

    low, high = (
        la.join([_height(base_plane, clipped), base[:, 0]]),
        la.join([clipped[:, 0], _height(other_plane, base)]),
    )
    dist = keep(jnp.maximum(jnp.where(swap, low - high, high - low), -depth[None]))
    valid = keep(la.join([crosses, crosses, covered]) & (dist < margin[None]))
    missed = jnp.where(valid, dist, jnp.inf).min(0) > -depth + 0.1 * jnp.abs(depth) + 1e-3 * apart
    across = la.join([clipped, base, deepest[None]])[:, 1:]
    candidates = la.join([la.join([dist, -depth[None]])[:, None], across], 1)
    chosen, found = four_of(keep(candidates[None]), keep(la.join([valid, missed[None]])[None]), apart[None, None])

    # Heights differ by less than the overlap, or than a slight tilt across the contact.
    middle = _height(base_plane, chosen[0]) + jnp.where(swap, -0.5, 0.5) * chosen[0, :, 0]
    height = jnp.where(base_plane[1][:, 0] > apart**2, middle, deepest[None, 0])
    return jnp.where(found[0], chosen[0, :, 0], UNUSED), jnp.where(column([1, 0, 0]) > 0, height[:, None], chosen[0])
