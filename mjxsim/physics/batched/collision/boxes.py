"""Collisions of boxes with planes and with each other, four contact points a pair."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, part, take

_NEXT, _LAST = (1, 2, 0), (2, 0, 1)
_SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])  # Corners in order around a face.
# A face gives a steadier contact than two edges, so as in C MuJoCo it wins when both of these say that they are alike.
_SAME_AXIS, _SAME_GAP = 0.99, 0.05
UNUSED = 1.0  # The distance that MJX gives to a slot that holds no contact.


class Geoms(NamedTuple):
    """One side of some pairs."""

    pos: Array  # (pairs, 3, worlds)
    mat: Array  # (pairs, 3, 3, worlds)
    size: Array  # (pairs, 3, worlds)


class Touch(NamedTuple):
    dist: Array  # (pairs, points, worlds)
    pos: Array  # (pairs, points, 3, worlds)
    normal: Array  # (pairs, 1, 3, worlds), from the first geom to the second.


def _sign(x: Array) -> Array:
    return jnp.where(x < 0, -1.0, 1.0).astype(x.dtype)


def _transpose(mat: Array) -> Array:
    return mat.swapaxes(-2, -3)


def _choose(condition: Array, a: tuple[Array, ...], b: tuple[Array, ...]) -> list[Array]:
    """Per pair and world."""
    return [jnp.where(jnp.expand_dims(condition, range(1, x.ndim - 1)), x, y) for x, y in zip(a, b, strict=True)]


def plane_box(plane: Geoms, box: Geoms) -> Touch:
    """The lower corner of each of the box's four long diagonals."""
    normal = plane.mat[:, None, :, 2]
    corner = keep(la.apply(box.mat[:, None], box.size[:, None] * column(np.c_[_SQUARE, np.ones(4)])))
    height = keep(la.inner(corner, normal))
    dist = keep(la.inner((box.pos - plane.pos)[:, None], normal) - jnp.abs(height))
    return Touch(dist[:, :, 0], box.pos[:, None] - _sign(height) * corner - normal * dist / 2, normal)


def separations(a: Geoms, b: Geoms) -> Array:
    """(pairs, 15, worlds): the gap along each face normal of a, of b, and each cross product of their edges."""
    turn = keep(la.compose(_transpose(a.mat), b.mat))
    in_a, in_b = keep((la.apply_transposed(a.mat, b.pos - a.pos), la.apply_transposed(b.mat, b.pos - a.pos)))
    reach = jnp.abs(turn)
    faces_a = jnp.abs(in_a) - a.size - la.apply(reach, b.size)
    faces_b = jnp.abs(in_b) - b.size - la.apply_transposed(reach, a.size)

    def of_a(x: Array, order: tuple[int, ...]) -> Array:
        return take(x, order, 1)[:, :, None]

    after, last = take(turn, _NEXT, 1), take(turn, _LAST, 1)
    gap = jnp.abs(of_a(in_a, _LAST) * after - of_a(in_a, _NEXT) * last)
    gap -= of_a(a.size, _NEXT) * jnp.abs(last) + of_a(a.size, _LAST) * jnp.abs(after)
    for one, other in ((_NEXT, _LAST), (_LAST, _NEXT)):
        gap -= take(b.size, one, 1)[:, None] * jnp.abs(take(turn, other, 2))
    square = after**2 + last**2
    edges = jnp.where(
        square > 1e-6, gap / jnp.sqrt(jnp.maximum(square, 1e-6)), -jnp.inf
    )  # Parallel edges span no axis.
    return keep(la.join(keep([faces_a, faces_b, edges.reshape(len(edges), 9, -1)]), 1))


def _axes_from(first: Array) -> Array:
    """The permutation matrix that cycles axis `first` (pairs, worlds) to the front."""
    return ((np.arange(3) - np.arange(3)[:, None]) % 3)[..., None] == first[:, None, None]


def _overlap(centre: Array, u: Array, v: Array, half: Array) -> tuple[Array, Array]:
    """Twelve points, and which of them are corners of the part of the face centre ± u ± v that lies over a rectangle.

    Component 0 is the height; the rectangle spans ± `half` in components 1 and 2. Shapes are (pairs, 1, 3, worlds).
    """
    start = keep(centre + column(_SQUARE[:, :1]) * u + column(_SQUARE[:, 1:]) * v)
    step = keep(take(start, (1, 2, 3, 0), 1) - start)
    run = jnp.where(jnp.abs(step) < la.TINY, la.TINY, step)
    enter, leave = keep(((-_sign(run) * half - start) / run, (_sign(run) * half - start) / run))
    enter = jnp.maximum(jnp.maximum(part(enter, 1), part(enter, 2)), 0)
    leave = jnp.minimum(jnp.minimum(part(leave, 1), part(leave, 2)), 1)

    def area(p: Array, q: Array) -> Array:
        return part(p, 1) * part(q, 2) - part(p, 2) * part(q, 1)

    corner = half * column(np.c_[np.zeros(4), _SQUARE]) - centre
    s, t = keep((area(corner, v) / area(u, v), area(u, corner) / area(u, v)))
    points = keep([start + enter * step, start + leave * step, centre + s * u + t * v])
    valid = keep([enter <= leave, enter <= leave, (jnp.abs(s) <= 1) & (jnp.abs(t) <= 1)])
    return keep((la.join(points, 1), la.join(valid, 1)[:, :, 0]))


def four_of(points: Array, valid: Array, apart: Array) -> tuple[Array, Array]:
    """The lowest valid point, then three times the one farthest from those taken, if it is at least `apart` away."""

    def choose(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        score, nearest = carry
        best, index = la.best(score, 1)
        point = keep(la.total(jnp.where(index[:, None] == i, points[:, i], 0) for i in range(points.shape[1])))
        nearest = jnp.minimum(nearest, la.dot(points - point[:, None], points - point[:, None]))
        return (jnp.where(valid & (nearest > apart**2), nearest, -jnp.inf), nearest), (point, best > -jnp.inf)

    lowest = jnp.where(valid, -points[:, :, 0], -jnp.inf)
    chosen, found = jax.lax.scan(choose, (lowest, jnp.full_like(lowest, jnp.inf)), length=4)[1]
    return chosen.swapaxes(0, 1), found.swapaxes(0, 1)


def _face_contact(a: Geoms, b: Geoms, axis: Array, margin: Array) -> Touch:
    """Clip the face of one box that looks most towards the other box's face `axis` (0-2 on a, 3-5 on b)."""
    on_a = axis < 3
    base, other = Geoms(*keep(_choose(on_a, a, b))), Geoms(*keep(_choose(on_a, b, a)))
    cycle = _axes_from(jnp.where(on_a, axis, axis - 3))
    frame, half = keep((la.compose(cycle, _transpose(base.mat)), la.apply(cycle, base.size)))
    frame = keep(frame * _sign(la.inner(frame[:, 0], other.pos - base.pos))[:, None])
    axes = keep(la.compose(frame, other.mat))
    cycle = _axes_from(la.best(jnp.abs(axes[:, 0]), 1)[1])
    arms = keep(la.compose(cycle, _transpose(axes * other.size[:, None])))
    centre = la.apply(frame, other.pos - base.pos) - _sign(arms[:, 0, :1]) * arms[:, 0]
    centre = keep(centre - half * column([1, 0, 0]))

    points, valid = _overlap(centre[:, None], arms[:, 1:2], arms[:, 2:], half[:, None])
    apart = 1e-3 * jnp.minimum(a.size.min(1), b.size.min(1))[:, None]
    points, found = four_of(points, valid & (points[:, :, 0] < margin[:, None]), apart)
    midway = points * column([0.5, 1, 1]) + (half * column([1, 0, 0]))[:, None]
    pos = base.pos[:, None] + la.apply_transposed(frame[:, None], midway)
    normal = jnp.where(on_a[:, None, None], frame[:, :1], -frame[:, :1])
    return keep(Touch(jnp.where(found, points[:, :, 0], UNUSED), pos, normal))


def _edge_contact(a: Geoms, b: Geoms, axis: Array, gap: Array) -> Touch:
    """One point, midway between edge `axis // 3` of a and edge `axis % 3` of b."""
    pick_a, pick_b = (np.arange(3)[:, None] == i[:, None] for i in (jax.lax.div(axis, 3), jax.lax.rem(axis, 3)))
    along_a, along_b = keep((la.apply(a.mat, pick_a), la.apply(b.mat, pick_b)))
    normal = keep(la.cross(along_a, along_b))
    normal = keep(la.normalize(normal) * _sign(la.inner(normal, b.pos - a.pos)))

    def edge_centre(box: Geoms, pick: Array, side: int) -> Array:
        corner = keep(jnp.where(pick, 0, side * _sign(la.apply_transposed(box.mat, normal)) * box.size))
        return keep(box.pos + la.apply(box.mat, corner))

    on_a, on_b = edge_centre(a, pick_a, 1), edge_centre(b, pick_b, -1)
    cos, between = la.inner(along_a, along_b), on_b - on_a
    slide = keep(la.inner(between, along_a - cos * along_b) / jnp.maximum(1 - cos**2, 1e-6))
    reach = la.inner(a.size, pick_a)
    pos = on_a + jnp.clip(slide, -reach, reach) * along_a + normal * gap[:, None] / 2
    return Touch(jnp.where(column([1, 0, 0, 0]) > 0, gap[:, None], UNUSED), pos[:, None], normal[:, None])


def box_box(a: Geoms, b: Geoms, gaps: Array, margin: Array) -> Touch:
    """Contacts along the axis of least overlap, given the pairs' `separations`."""
    (face_gap, face_axis), (edge_gap, edge_axis) = la.best(gaps[:, :6], 1), la.best(gaps[:, 6:], 1)
    face, edge = _face_contact(a, b, face_axis, margin), _edge_contact(a, b, edge_axis, edge_gap)
    alike = (la.dot(face.normal, edge.normal)[:, 0] > _SAME_AXIS) & (
        edge_gap - face_gap < _SAME_GAP * jnp.abs(face_gap)
    )
    distinct = ~alike | (face.dist[:, 0] >= margin)
    return Touch(*_choose(keep((edge_gap > face_gap) & distinct), edge, face))
