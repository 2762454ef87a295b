"""Collision driver: it sends each group of pairs to its collision function, and puts the contacts in order."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx
from mujoco.mjx import GeomType
from mujoco.mjx._src import collision_driver

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, take
from mjxsim.physics.batched.collision import boxes, convex
from mjxsim.physics.batched.collision.geometry import MANIFOLD_POINTS, Z_AXIS, Contacts, Geoms, Manifolds
from mjxsim.physics.batched.collision.pairs import Group, slot_geoms
from mjxsim.physics.batched.dynamics.kinematics import Poses, local_to_global
from mjxsim.physics.model.shared import Model


def collide(m: Model, groups: list[Group], margin: Array, poses: Poses) -> Contacts:
    """Compute the contact of every slot, given the slots' `margin` (slots, worlds): `mj_collision`."""
    ids = np.unique(slot_geoms(groups))
    pos, mat = local_to_global(poses, m.geom_bodyid[ids], take(m.geom_pos, ids), take(m.geom_quat, ids))
    size = take(m.geom_size, ids)

    def side(geoms: np.ndarray) -> Geoms:
        rows = np.searchsorted(ids, geoms)
        return Geoms(take(pos, rows), take(mat, rows), take(size, rows))

    contacts = []
    slots = []
    for group in groups:
        if _is_convex_mesh(group):
            continue
        with jax.named_scope("_".join(GeomType(kind).name.lower() for kind in group.key.types)):
            a = side(group.geoms[:, 0])
            b = side(group.geoms[:, 1])
            contacts.append(barrier(_collide_group(m, group, a, b, take(margin, group.first_slots))))
        slots.append(np.arange(group.start, group.stop))

    # All the groups with meshes share one loop, so that it is compiled once.
    total_slots = groups[-1].stop
    mesh_groups = [group for group in groups if _is_convex_mesh(group)]
    if mesh_groups:
        geoms = np.concatenate([group.geoms for group in mesh_groups])
        first_slots = np.concatenate([group.first_slots for group in mesh_groups])
        with jax.named_scope("meshes"):
            manifolds = convex.collide(m, geoms, side(geoms[:, 0]), side(geoms[:, 1]), take(margin, first_slots))
            contacts.append(_to_slots(manifolds))
        slots += [_manifold_slots(group, spare=total_slots) for group in mesh_groups]

    order = np.argsort(np.concatenate(slots), kind="stable")[:total_slots]
    return barrier(jax.tree.map(lambda *parts: take(la.join(parts), order), *contacts))


def _is_convex_mesh(group: Group) -> bool:
    first, second = group.key.types
    return second == GeomType.MESH and first != GeomType.HFIELD


def _manifold_slots(group: Group, spare: int) -> np.ndarray:
    """Compute the slot of each point of a group's manifolds, or `spare` for those that MJX's layout has no room for."""
    point = np.arange(MANIFOLD_POINTS)
    return np.where(point < group.points, group.first_slots[:, None] + point, spare).ravel()


def _collide_group(m: Model, group: Group, a: Geoms, b: Geoms, margin: Array) -> Contacts:
    types = group.key.types
    if types == (GeomType.PLANE, GeomType.BOX):
        return _to_slots(boxes.plane_box(a, b))
    if types == (GeomType.BOX, GeomType.BOX):
        separations = boxes.separations(a, b)
        gap, _ = la.max_and_argmax(separations, 1)
        return _if_near(gap, margin, group.points, lambda: _to_slots(boxes.box_box(a, b, separations, margin)))
    if types[0] == GeomType.HFIELD:
        return _collide_with_mjx(m, group, a, b)
    gap = _bounding_sphere_gap(m, group, a, b)
    if types[1] == GeomType.BOX:
        return _if_near(gap, margin, group.points, lambda: _round_with_box(m, group, a, b, margin))
    return _if_near(gap, margin, group.points, lambda: _collide_with_mjx(m, group, a, b))


def _round_with_box(m: Model, group: Group, a: Geoms, b: Geoms, margin: Array) -> Contacts:
    """Collide with a box that is wider by the margin, since MJX finds only where a sphere or a capsule penetrates."""
    widening = margin[:, None] * la.constant([[1, 0, 0]])
    contacts = _collide_with_mjx(m, group, a._replace(size=a.size + widening), b)
    margin = jnp.repeat(margin, group.points, 0)
    return contacts._replace(dist=contacts.dist + margin, pos=contacts.pos - contacts.normal * margin[:, None] / 2)


def _bounding_sphere_gap(m: Model, group: Group, a: Geoms, b: Geoms) -> Array:
    """Compute (pairs, worlds): a lower bound on each pair's distance."""
    between = b.pos - a.pos
    if group.key.types[0] == GeomType.PLANE:
        distance = la.dot(between, a.mat[:, :, 2])
    else:
        distance = jnp.sqrt(la.dot(between, between))
    radii = take(m.geom_rbound, group.geoms.T)
    return distance - radii[0] - radii[1]


def _if_near(gap: Array, margin: Array, points: int, narrow_phase: Callable[[], Contacts]) -> Contacts:
    """Run the narrow phase only if some world needs it. What a world gets depends on its own gaps alone."""
    near = barrier(gap < margin)
    pairs, worlds = gap.shape

    def all_far() -> Contacts:
        zeros = jnp.zeros((pairs * points, 3, worlds), gap.dtype)
        return Contacts(dist=jnp.repeat(gap, points, 0), pos=zeros, normal=zeros + Z_AXIS, tangent=zeros)

    def some_near() -> Contacts:
        slot_near = jnp.repeat(near, points, 0)

        def select(if_near: Array, if_far: Array) -> Array:
            return jnp.where(slot_near if if_near.ndim == 2 else slot_near[:, None], if_near, if_far)

        return jax.tree.map(select, barrier(narrow_phase()), all_far())

    return jax.lax.cond(near.any(), some_near, all_far)


def _collide_with_mjx(m: Model, group: Group, a: Geoms, b: Geoms) -> Contacts:
    """Compute the contacts that MJX's collision function for these shapes finds."""
    collision_fn = collision_driver._COLLISION_FUNC[group.key.types]

    def one_world(model: mjx.Model, pos: Array, mat: Array, size: Array) -> tuple[Array, Array, Array]:
        # The two sides are handed over as a model and data of their own, holding only these geoms.
        model = m.shared.colliding(model).replace(geom_size=size)
        data = m.shared.start.replace(geom_xpos=pos, geom_xmat=mat)
        pairs = jnp.arange(len(pos)).reshape(2, -1).T
        return collision_fn(model, data, group.key, pairs)

    worlds = a.pos.shape[-1]
    geom_xpos = la.worlds_first(la.join([a.pos, b.pos]), worlds)
    geom_xmat = la.worlds_first(la.join([a.mat, b.mat]), worlds)
    geom_size = jnp.concatenate([la.worlds_first(a.size, worlds), la.worlds_first(b.size, worlds)], 1)
    dist, pos, frame = la.worlds_last(m.shared.each_world(one_world, m.leaves, geom_xpos, geom_xmat, geom_size))
    return Contacts(dist, pos, normal=frame[:, 0], tangent=frame[:, 1])


def _to_slots(manifolds: Manifolds) -> Contacts:
    pairs, points, _ = manifolds.dist.shape
    worlds = manifolds.pos.shape[-1]

    def flatten(vectors: Array) -> Array:
        return jnp.broadcast_to(vectors, (pairs, points, 3, worlds)).reshape(-1, 3, worlds)

    normal = flatten(manifolds.normal)
    return Contacts(manifolds.dist.reshape(-1, worlds), flatten(manifolds.pos), normal, jnp.zeros_like(normal))
