"""Finding contacts. Every candidate pair of geoms owns fixed slots, laid out as in mjx.Data."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx._src import collision_driver

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, take
from mjxsim.physics.batched.collision import boxes, convex
from mjxsim.physics.batched.collision.boxes import Geoms, Touch
from mjxsim.physics.batched.dynamics.kinematics import Poses, attached
from mjxsim.physics.model import Model

_PLANE, _HFIELD, _BOX, _MESH = mjx.GeomType.PLANE, mjx.GeomType.HFIELD, mjx.GeomType.BOX, mjx.GeomType.MESH


class Group(NamedTuple):
    """Pairs that share a collision function."""

    key: Any  # MJX's: the geom types, mesh ids and condim.
    geoms: np.ndarray  # (pairs, 2)
    explicit: np.ndarray  # (pairs,): the id of the <pair>, or -1.
    points: int  # Slots per pair.


class Surfaces(NamedTuple):
    """The fields of mjx.Contact that do not change with the state; (slots, ..., worlds)."""

    includemargin: Array
    friction: Array
    solref: Array
    solreffriction: Array
    solimp: Array


class Contacts(NamedTuple):
    dist: Array  # (slots, worlds). For a pair that is far apart, a lower bound.
    pos: Array  # (slots, 3, worlds)
    normal: Array  # (slots, 3, worlds)
    tangent: Array  # (slots, 3, worlds), or zero where any direction will do.


def groups(m: Model) -> list[Group]:
    if not (m.enabled("contact") and m.enabled("constraint")):
        return []
    found = sorted(
        collision_driver._geom_groups(m.shared.colliding(m.shared.model)).items(), key=lambda item: item[0].condim
    )
    return [
        Group(key, np.array(pairs)[:, :2], np.array(pairs)[:, 2], collision_driver._COLLISION_FUNC[key.types].ncon)
        for key, pairs in found
    ]


def slot_geoms(pairs: list[Group]) -> np.ndarray:
    return np.concatenate([np.repeat(group.geoms, group.points, 0) for group in pairs])


def surfaces(m: Model, pairs: list[Group]) -> Surfaces:
    """Combine the two geoms' parameters by MuJoCo's rules, unless a <pair> states them."""
    first, second = slot_geoms(pairs).T
    # A geom of higher priority takes both sides of every combination.
    rank = m.geom_priority[first] - m.geom_priority[second]
    a, b = np.where(rank < 0, second, first), np.where(rank > 0, first, second)
    xp = la.library(m.geom_friction, m.geom_solref)
    ref_a, ref_b = take(m.geom_solref, a), take(m.geom_solref, b)
    mixed = Surfaces(
        includemargin=take(m.geom_margin, first) + take(m.geom_margin, second),
        friction=take(xp.maximum(take(m.geom_friction, a), take(m.geom_friction, b)), (0, 0, 1, 2, 2), 1),
        solref=xp.where((ref_a[:, :1] > 0) & (ref_b[:, :1] > 0), (ref_a + ref_b) / 2, xp.minimum(ref_a, ref_b)),
        solreffriction=np.zeros((len(a), 2, 1), np.float32),
        solimp=(take(m.geom_solimp, a) + take(m.geom_solimp, b)) / 2,
    )
    explicit = np.concatenate([np.repeat(group.explicit, group.points) for group in pairs])
    slots = np.flatnonzero(explicit >= 0)
    stated = (m.pair_margin, m.pair_friction, m.pair_solref, m.pair_solreffriction, m.pair_solimp)
    found = Surfaces(*(la.put(x, slots, take(y, explicit[slots])) for x, y in zip(mixed, stated, strict=True)))
    return found._replace(friction=found.friction.clip(mujoco.mjMINMU))


def frames(normal: Array, tangent: Array) -> Array:
    """(..., 3, 3, worlds) with rows normal, tangent, tangent; MuJoCo's choice where `tangent` is zero."""
    default = jnp.where(jnp.abs(la.part(normal, 1)) < 0.5, column([0, 1, 0]), column([0, 0, 1]))
    tangent = keep(jnp.where(la.inner(tangent, tangent) > 0.25, tangent, default))
    tangent = keep(la.normalize(keep(tangent - normal * la.inner(normal, tangent))))
    return keep(jnp.stack([normal, tangent, keep(la.cross(normal, tangent))], -3))


def _slots(touch: Touch) -> Contacts:
    shape = (*touch.dist.shape[:2], *touch.pos.shape[2:])
    pos, normal = (jnp.broadcast_to(x, shape).reshape(-1, *shape[2:]) for x in (touch.pos, touch.normal))
    return Contacts(touch.dist.reshape(-1, shape[-1]), pos, normal, jnp.zeros_like(normal))


def _with_mjx(m: Model, group: Group, a: Geoms, b: Geoms) -> Contacts:
    """MJX's collision function for these shapes."""
    collide = collision_driver._COLLISION_FUNC[group.key.types]

    def one_world(model: mjx.Model, pos: Array, mat: Array) -> tuple[Array, ...]:
        # The two sides are handed over as a model and data of their own, holding only these geoms.
        model = m.shared.colliding(model).replace(geom_size=model.geom_size[group.geoms.T.ravel()])
        data = m.shared.start.replace(geom_xpos=pos, geom_xmat=mat)
        return collide(model, data, group.key, jnp.arange(len(pos)).reshape(2, -1).T)

    poses = la.worlds_first((la.join([a.pos, b.pos]), la.join([a.mat, b.mat])), a.pos.shape[-1])
    dist, pos, frame = la.worlds_last(m.shared.each_world(one_world, m.leaves, *poses))
    return Contacts(dist, pos, frame[:, 0], frame[:, 1])


def _if_near(gap: Array, margin: Array, points: int, narrow_phase: Any) -> Contacts:
    """Run the narrow phase only if some world needs it. What a world gets depends on its own gaps alone."""
    near = keep(gap < margin)

    def far() -> Contacts:
        zero = jnp.zeros((len(gap) * points, 3, gap.shape[-1]), gap.dtype)
        return Contacts(jnp.repeat(gap, points, 0), zero, zero + column([0, 0, 1]), zero)

    def masked() -> Contacts:
        mask = jnp.repeat(near, points, 0)
        return jax.tree.map(
            lambda x, y: jnp.where(mask if x.ndim == 2 else mask[:, None], x, y), keep(narrow_phase()), far()
        )

    return jax.lax.cond(near.any(), masked, far)


def _collide_group(m: Model, group: Group, a: Geoms, b: Geoms, margin: Array) -> Contacts:
    types = group.key.types
    if types == (_PLANE, _BOX):
        return _slots(boxes.plane_box(a, b))
    if types == (_BOX, _BOX):
        gaps = boxes.separations(a, b)
        return _if_near(la.best(gaps, 1)[0], margin, group.points, lambda: _slots(boxes.box_box(a, b, gaps, margin)))
    if types[0] == _HFIELD:
        return _with_mjx(m, group, a, b)
    between, radii = b.pos - a.pos, take(m.geom_rbound, group.geoms.T)
    centres = la.dot(between, a.mat[:, :, 2]) if types[0] == _PLANE else jnp.sqrt(la.dot(between, between))
    return _if_near(centres - radii[0] - radii[1], margin, group.points, lambda: _with_mjx(m, group, a, b))


def collide(m: Model, pairs: list[Group], margin: Array, poses: Poses) -> Contacts:
    used = np.unique(slot_geoms(pairs))
    pos, mat = attached(poses, m.geom_bodyid[used], take(m.geom_pos, used), take(m.geom_quat, used))
    placed = Geoms(pos, mat, take(m.geom_size, used))
    starts = np.cumsum([0, *(group.points * len(group.geoms) for group in pairs)])
    firsts = [start + group.points * np.arange(len(group.geoms)) for start, group in zip(starts, pairs, strict=False)]

    def sides(geoms: np.ndarray) -> tuple[Geoms, Geoms]:
        a, b = (Geoms(*(take(x, rows) for x in placed)) for rows in np.searchsorted(used, geoms.T))
        return a, b

    found, slots = [], []
    meshes = [i for i, group in enumerate(pairs) if group.key.types[1] == _MESH and group.key.types[0] != _HFIELD]
    for i, group in enumerate(pairs):
        if i not in meshes:
            with jax.named_scope("_".join(mjx.GeomType(kind).name.lower() for kind in group.key.types)):
                found.append(keep(_collide_group(m, group, *sides(group.geoms), take(margin, firsts[i]))))
            slots.append(np.arange(starts[i], starts[i + 1]))
    if meshes:
        geoms, first = np.concatenate([pairs[i].geoms for i in meshes]), np.concatenate([firsts[i] for i in meshes])
        points = np.concatenate([np.full(len(pairs[i].geoms), pairs[i].points) for i in meshes])
        with jax.named_scope("meshes"):
            found.append(_slots(convex.collide(m, geoms, *sides(geoms), take(margin, first))))
        slots.append(np.where(np.arange(4) < points[:, None], first[:, None] + np.arange(4), starts[-1]).ravel())
    order = np.argsort(np.concatenate(slots), kind="stable")[: starts[-1]]
    return keep(jax.tree.map(lambda *x: take(la.join(x), order), *found))
