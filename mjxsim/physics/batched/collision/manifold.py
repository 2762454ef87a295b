"""Contact manifolds: up to four points from the two faces, edges or corners that touch.

Points are (..., 3, worlds): the height along the contact's normal, then two coordinates across it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, take
from mjxsim.physics.batched.collision.geometry import MANIFOLD_POINTS, NO_CONTACT, X_AXIS

OUTLINE_POINTS = 8
_NEXT_POINT = (np.arange(OUTLINE_POINTS) + 1) % OUTLINE_POINTS
# The outlines have missed the deepest point if theirs is shallower by these shares of the depth and of the spacing.
_MISSED_DEPTH = 0.1
_MISSED_SPACING = 1e-3


class _Plane(NamedTuple):
    """Plane that fits an outline; (1, 3, worlds)."""

    centre: Array
    normal: Array  # As long as twice the outline's area.

    def height_at(self, points: Array) -> Array:
        return points[:, 0] - la.dot(points - self.centre, self.normal) / jnp.maximum(self.normal[:, 0], la.MINVAL)

    def is_face(self, spacing: Array) -> Array:
        """Tell whether the outline has an area, which that of an edge or a corner has not."""
        return self.normal[:, 0] > spacing**2


class _Selection(NamedTuple):
    score: Array  # Of each candidate; -inf for one that cannot be taken.
    nearest: Array  # Each candidate's squared distance to the nearest point taken.


def select_points(points: Array, valid: Array, spacing: Array) -> tuple[Array, Array]:
    """Take the lowest valid point, then three times the one farthest from those taken, if it is `spacing` away.

    Args:
        points: (pairs, candidates, 3, worlds).
        valid: (pairs, candidates, worlds).
        spacing: (pairs, 1, worlds).

    Returns:
        The points (pairs, 4, 3, worlds), and which of them were found (pairs, 4, worlds).
    """
    candidates = range(points.shape[1])

    def take_best(selection: _Selection, _: None) -> tuple[_Selection, tuple[Array, Array]]:
        best_score, best = la.max_and_argmax(selection.score, 1)
        point = barrier(la.sum_terms(jnp.where(best[:, None] == i, points[:, i], 0) for i in candidates))
        nearest = jnp.minimum(selection.nearest, la.dot(points - point[:, None], points - point[:, None]))
        score = jnp.where(valid & (nearest > spacing**2), nearest, -jnp.inf)
        return _Selection(score, nearest), (point, best_score > -jnp.inf)

    depth = jnp.where(valid, -points[:, :, 0], -jnp.inf)
    start = _Selection(score=depth, nearest=jnp.full_like(depth, jnp.inf))
    on_a_card = jax.default_backend() != "cpu"  # where this loop would keep all the substeps out of a CUDA graph
    _, (selected, found) = jax.lax.scan(take_best, start, length=MANIFOLD_POINTS, unroll=on_a_card)
    return selected.swapaxes(0, 1), found.swapaxes(0, 1)


def from_outlines(
    a: Array, b: Array, deepest: Array, depth: Array, margin: Array, spacing: Array
) -> tuple[Array, Array]:
    """Compute the manifold between two outlines. The larger is the reference, and the other is clipped to it.

    Args:
        a: (OUTLINE_POINTS, 3, worlds), anticlockwise.
        b: likewise, above `a`.
        deepest: (3, worlds), the point of greatest overlap. It serves when the outlines show nothing as deep.
        depth: (worlds,), that overlap.
        margin: (worlds,), the distance within which points count.
        spacing: (worlds,), the least distance between points.

    Returns:
        The distances (4, worlds), and the points midway between the surfaces (4, 3, worlds).
    """
    b_is_reference = (_fit_plane(b).normal[:, :1] > _fit_plane(a).normal[:, :1])[0]
    reference = barrier(jnp.where(b_is_reference[None], b, a))
    incident = barrier(jnp.where(b_is_reference[None], a, b))
    reference_plane = _fit_plane(reference)
    incident_plane = _fit_plane(incident)

    # The candidates: the ends of the incident edges' parts over the reference, and the reference's corners under them.
    edge_ends, edge_crosses = _clip_edges(incident, reference)
    edge_valid = edge_crosses & reference_plane.is_face(spacing)
    corner_valid = (_inside_edges(incident, reference) >= 0).all(1) & incident_plane.is_face(spacing)
    reference_height = la.join([reference_plane.height_at(edge_ends), reference[:, 0]])
    incident_height = la.join([edge_ends[:, 0], incident_plane.height_at(reference)])
    dist = jnp.where(b_is_reference, reference_height - incident_height, incident_height - reference_height)
    dist = barrier(jnp.maximum(dist, -depth[None]))
    valid = barrier(la.join([edge_valid, edge_valid, corner_valid]) & (dist < margin[None]))

    # The deepest point is one more candidate. In the selection, a candidate's distance stands for its height.
    least_dist = jnp.where(valid, dist, jnp.inf).min(0)
    missed = least_dist > -depth + _MISSED_DEPTH * jnp.abs(depth) + _MISSED_SPACING * spacing
    across = la.join([edge_ends, reference, deepest[None]])[:, 1:]
    candidates = la.join([la.join([dist, -depth[None]])[:, None], across], 1)
    valid = la.join([valid, missed[None]])
    points, found = select_points(barrier(candidates[None]), barrier(valid[None]), spacing[None, None])

    # Heights differ by less than the overlap, or than a slight tilt across the contact.
    midway = reference_plane.height_at(points[0]) + jnp.where(b_is_reference, -0.5, 0.5) * points[0, :, 0]
    height = jnp.where(reference_plane.is_face(spacing), midway, deepest[None, 0])
    pos = jnp.where(X_AXIS > 0, height[:, None], points[0])
    return jnp.where(found[0], points[0, :, 0], NO_CONTACT), pos


def _fit_plane(outline: Array) -> _Plane:
    centre = barrier(outline.mean(0, keepdims=True))
    spokes = barrier(outline - centre)
    normal = barrier(la.cross(spokes, take(spokes, _NEXT_POINT)).sum(0, keepdims=True))
    return _Plane(centre, normal)


def _inside_edges(outline: Array, points: Array) -> Array:
    """Compute (points, edges, worlds), positive on the inner side of each edge and zero for an edge of no length."""
    edge = (take(outline, _NEXT_POINT) - outline)[None]
    offset = points[:, None] - outline[None]
    return barrier(edge[..., 1, :] * offset[..., 2, :] - edge[..., 2, :] * offset[..., 1, :])


def _clip_edges(incident: Array, reference: Array) -> tuple[Array, Array]:
    """Find where each incident edge enters the reference outline, then where each leaves; and which cross it."""
    at_start = _inside_edges(reference, incident)
    at_end = take(at_start, _NEXT_POINT)
    crossing = at_start / jnp.where(at_start == at_end, 1, at_start - at_end)  # As a share of the incident edge.
    enter = barrier(jnp.where(at_start < 0, crossing, 0).max(1))
    leave = barrier(jnp.where(at_end < 0, crossing, 1).min(1))
    wholly_outside = ((at_start < 0) & (at_end < 0)).any(1)
    edge = take(incident, _NEXT_POINT) - incident
    ends = barrier(la.join([incident + enter[:, None] * edge, incident + leave[:, None] * edge]))
    return ends, (enter <= leave) & ~wholly_outside
