"""Collisions of boxes with planes and with each other, by separating axes; four contact points a pair."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import NEXT_AXIS, PREVIOUS_AXIS, Array, barrier, constant, part, take
from mjxsim.physics.batched.collision.geometry import MANIFOLD_POINTS, NO_CONTACT, X_AXIS, Geoms, Manifolds
from mjxsim.physics.batched.collision.manifold import select_points

T = TypeVar("T")

_SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])  # Corners in order around a face.
_NEXT_CORNER = (1, 2, 3, 0)
_FACE_AXES = 6  # Of the separating axes; the nine others are of pairs of edges.
_PARALLEL = 1e-6  # The squared sine below which two edges span no axis.
_MIN_SPACING = 1e-3  # Between contact points, as a share of the least half-size.
# A face gives a steadier contact than two edges, so as in C MuJoCo it wins when both of these say that they are alike.
_SAME_NORMAL = 0.99  # A cosine.
_SAME_GAP = 0.05  # A share of the face's gap.


def plane_box(plane: Geoms, box: Geoms) -> Manifolds:
    """Return contacts at the lower corner of each of the box's four long diagonals."""
    normal = plane.mat[:, None, :, 2]
    top_corners = constant(np.c_[_SQUARE, np.ones(4)])
    corner = barrier(la.mat_vec(box.mat[:, None], box.size[:, None] * top_corners))
    height = barrier(la.inner(corner, normal))
    dist = barrier(la.inner((box.pos - plane.pos)[:, None], normal) - jnp.abs(height))
    pos = box.pos[:, None] - _sign(height) * corner - normal * dist / 2
    return Manifolds(dist[:, :, 0], pos, normal)


def separations(a: Geoms, b: Geoms) -> Array:
    """Compute (pairs, 15, worlds): the gap along each face normal of a, of b, and each cross product of their edges."""
    rotation = barrier(la.mat_mul(_transpose(a.mat), b.mat))  # From b's frame to a's.
    offset_in_a = barrier(la.mat_t_vec(a.mat, b.pos - a.pos))
    offset_in_b = barrier(la.mat_t_vec(b.mat, b.pos - a.pos))
    abs_rotation = jnp.abs(rotation)
    faces_a = jnp.abs(offset_in_a) - a.size - la.mat_vec(abs_rotation, b.size)
    faces_b = jnp.abs(offset_in_b) - b.size - la.mat_t_vec(abs_rotation, a.size)
    edges = _edge_separations(a.size, b.size, rotation, offset_in_a)
    return barrier(la.join(barrier([faces_a, faces_b, edges.reshape(len(edges), 9, -1)]), 1))


def box_box(a: Geoms, b: Geoms, separations: Array, margin: Array) -> Manifolds:
    """Return contacts along the axis of least overlap, given the pairs' `separations` and `margin` (pairs, worlds)."""
    face_gap, face_axis = la.max_and_argmax(separations[:, :_FACE_AXES], 1)
    edge_gap, edge_axis = la.max_and_argmax(separations[:, _FACE_AXES:], 1)
    face = _face_contact(a, b, face_axis, margin)
    edge = _edge_contact(a, b, edge_axis, edge_gap)

    same_normal = la.dot(face.normal, edge.normal)[:, 0] > _SAME_NORMAL
    same_gap = edge_gap - face_gap < _SAME_GAP * jnp.abs(face_gap)
    face_misses = face.dist[:, 0] >= margin
    use_edge = barrier((edge_gap > face_gap) & (~(same_normal & same_gap) | face_misses))
    return _select(use_edge, edge, face)


def _sign(x: Array) -> Array:
    """Return -1 or 1, never zero."""
    return jnp.where(x < 0, -1.0, 1.0).astype(x.dtype)


def _transpose(mat: Array) -> Array:
    return mat.swapaxes(-2, -3)


def _select(condition: Array, if_true: T, if_false: T) -> T:
    """Return one record or the other, by a condition (pairs, worlds)."""
    return jax.tree.map(
        lambda x, y: jnp.where(jnp.expand_dims(condition, range(1, x.ndim - 1)), x, y), if_true, if_false
    )


def _edge_separations(size_a: Array, size_b: Array, rotation: Array, offset: Array) -> Array:
    """Compute (pairs, 3, 3, worlds): the gap along the cross product of a's axis i and b's axis j, all in a's frame."""

    def by_axis_of_a(x: Array, order: tuple[int, ...]) -> Array:
        return take(x, order, 1)[:, :, None]

    # The cross product has only two components: -previous along a's next axis, and following along its previous one.
    following = take(rotation, NEXT_AXIS, 1)
    previous = take(rotation, PREVIOUS_AXIS, 1)
    gap = jnp.abs(by_axis_of_a(offset, PREVIOUS_AXIS) * following - by_axis_of_a(offset, NEXT_AXIS) * previous)
    along_next = by_axis_of_a(size_a, NEXT_AXIS) * jnp.abs(previous)
    along_previous = by_axis_of_a(size_a, PREVIOUS_AXIS) * jnp.abs(following)
    gap -= along_next + along_previous
    gap -= take(size_b, NEXT_AXIS, 1)[:, None] * jnp.abs(take(rotation, PREVIOUS_AXIS, 2))
    gap -= take(size_b, PREVIOUS_AXIS, 1)[:, None] * jnp.abs(take(rotation, NEXT_AXIS, 2))
    length_squared = following**2 + previous**2
    return jnp.where(length_squared > _PARALLEL, gap / jnp.sqrt(jnp.maximum(length_squared, _PARALLEL)), -jnp.inf)


def _cycle_to_front(axis: Array) -> Array:
    """Compute the permutation matrix that cycles `axis` (pairs, worlds) to the front."""
    shift = (np.arange(3) - np.arange(3)[:, None]) % 3
    return shift[..., None] == axis[:, None, None]


def _clip_face(centre: Array, u: Array, v: Array, half_size: Array) -> tuple[Array, Array]:
    """Clip the face centre ± u ± v to a rectangle. Returns twelve points, and which of them are corners.

    Component 0 is the height; the rectangle spans ± `half_size` in the other two. Shapes are (pairs, 1, 3, worlds).
    """
    # Each of the face's edges, clipped to the rectangle: it runs from `enter` to `leave`, in shares of its length.
    start = barrier(centre + constant(_SQUARE[:, :1]) * u + constant(_SQUARE[:, 1:]) * v)
    edge = barrier(take(start, _NEXT_CORNER, 1) - start)
    nonzero_edge = jnp.where(jnp.abs(edge) < la.MINVAL, la.MINVAL, edge)
    enter = barrier((-_sign(nonzero_edge) * half_size - start) / nonzero_edge)
    leave = barrier((_sign(nonzero_edge) * half_size - start) / nonzero_edge)
    enter = jnp.maximum(jnp.maximum(part(enter, 1), part(enter, 2)), 0)
    leave = jnp.minimum(jnp.minimum(part(leave, 1), part(leave, 2)), 1)

    def area(p: Array, q: Array) -> Array:
        return part(p, 1) * part(q, 2) - part(p, 2) * part(q, 1)

    # Each of the rectangle's corners, in the face's own coordinates.
    corner = half_size * constant(np.c_[np.zeros(4), _SQUARE]) - centre
    along_u = barrier(area(corner, v) / area(u, v))
    along_v = barrier(area(u, corner) / area(u, v))
    under_face = (jnp.abs(along_u) <= 1) & (jnp.abs(along_v) <= 1)

    points = barrier([start + enter * edge, start + leave * edge, centre + along_u * u + along_v * v])
    valid = barrier([enter <= leave, enter <= leave, under_face])
    return barrier((la.join(points, 1), la.join(valid, 1)[:, :, 0]))


def _face_contact(a: Geoms, b: Geoms, axis: Array, margin: Array) -> Manifolds:
    """Compute the incident face, clipped to the reference face whose normal is `axis` (0-2 on a, 3-5 on b)."""
    on_a = axis < 3
    reference = barrier(_select(on_a, a, b))
    incident = barrier(_select(on_a, b, a))

    # The reference box's frame, with its first axis pointing out of the reference face.
    cycle = _cycle_to_front(jnp.where(on_a, axis, axis - 3))
    half_size = barrier(la.mat_vec(cycle, reference.size))
    frame = barrier(la.mat_mul(cycle, _transpose(reference.mat)))
    frame = barrier(frame * _sign(la.inner(frame[:, 0], incident.pos - reference.pos))[:, None])

    # The incident face is the one that looks most towards it. Heights are from the reference face.
    incident_mat = barrier(la.mat_mul(frame, incident.mat))
    _, incident_axis = la.max_and_argmax(jnp.abs(incident_mat[:, 0]), 1)
    half_axes = barrier(la.mat_mul(_cycle_to_front(incident_axis), _transpose(incident_mat * incident.size[:, None])))
    centre = la.mat_vec(frame, incident.pos - reference.pos) - _sign(half_axes[:, 0, :1]) * half_axes[:, 0]
    centre = barrier(centre - half_size * X_AXIS)

    points, valid = _clip_face(centre[:, None], half_axes[:, 1:2], half_axes[:, 2:], half_size[:, None])
    spacing = _MIN_SPACING * jnp.minimum(a.size.min(1), b.size.min(1))[:, None]
    points, found = select_points(points, valid & (points[:, :, 0] < margin[:, None]), spacing)

    midway = points * constant([0.5, 1, 1]) + (half_size * X_AXIS)[:, None]
    manifolds = Manifolds(
        dist=jnp.where(found, points[:, :, 0], NO_CONTACT),
        pos=reference.pos[:, None] + la.mat_t_vec(frame[:, None], midway),
        normal=jnp.where(on_a[:, None, None], frame[:, :1], -frame[:, :1]),
    )
    return barrier(manifolds)


def _edge_contact(a: Geoms, b: Geoms, axis: Array, gap: Array) -> Manifolds:
    """Find the point midway between an edge of a along its axis `axis // 3` and one of b along `axis % 3`."""
    one_hot_a = np.arange(3)[:, None] == jax.lax.div(axis, 3)[:, None]
    one_hot_b = np.arange(3)[:, None] == jax.lax.rem(axis, 3)[:, None]
    along_a = barrier(la.mat_vec(a.mat, one_hot_a))
    along_b = barrier(la.mat_vec(b.mat, one_hot_b))
    normal = barrier(la.cross(along_a, along_b))
    normal = barrier(la.normalize(normal) * _sign(la.inner(normal, b.pos - a.pos)))

    def edge_centre(box: Geoms, one_hot: Array, side: int) -> Array:
        local = barrier(jnp.where(one_hot, 0, side * _sign(la.mat_t_vec(box.mat, normal)) * box.size))
        return barrier(box.pos + la.mat_vec(box.mat, local))

    centre_a = edge_centre(a, one_hot_a, side=1)
    centre_b = edge_centre(b, one_hot_b, side=-1)
    cos = la.inner(along_a, along_b)
    nearest = barrier(la.inner(centre_b - centre_a, along_a - cos * along_b) / jnp.maximum(1 - cos**2, _PARALLEL))
    half_length = la.inner(a.size, one_hot_a)
    pos = centre_a + jnp.clip(nearest, -half_length, half_length) * along_a + normal * gap[:, None] / 2
    is_first_point = (np.arange(MANIFOLD_POINTS) == 0)[:, None]
    return Manifolds(jnp.where(is_first_point, gap[:, None], NO_CONTACT), pos[:, None], normal[:, None])
