"""Contact constraints. Each world packs its touching contacts into blocks, and only blocks in use are visited.

There is room for every slot, so nothing is dropped. A block that is empty in one world adds exact zeros there, so no
world's result depends on how many blocks its neighbours use.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, take
from mjxsim.physics.batched.collision import Contacts, Surfaces, frames
from mjxsim.physics.batched.constraints import friction, rows
from mjxsim.physics.model import Model, moved_by

T = TypeVar("T")
BLOCK = 4
_RUN = 64


class Materials(NamedTuple):
    """What a slot's constraint needs besides geometry; (slots, n, worlds)."""

    margin: Array
    shape: Array  # Of the impedance.
    stiffness: Array
    damping: Array  # Per direction.
    scale: Array  # Per direction: makes the friction cone round, and is zero past the contact's condim.
    invweight: Array
    sign: Array  # Per dof: +1 if it moves only the second body, -1 if only the first.


class Cones(NamedTuple):
    """Arrays are (blocks, BLOCK, ..., worlds), with directions scaled by `Materials.scale`."""

    jacobian: Array  # (..., directions, nv, worlds)
    error: Array  # (..., directions, worlds): J qacc - reference.
    weight: Array  # (..., 1, worlds)
    scale: Array  # (..., directions, worlds)


def _elliptic(m: Model) -> bool:
    return m.opt.cone == mjx.ConeType.ELLIPTIC


def materials(m: Model, geoms: np.ndarray, surface: Surfaces) -> Materials:
    condim = m.shared.start._impl.contact.dim
    direction, (first, second) = np.arange(max(condim.max(), 3)), m.geom_bodyid[geoms.T]
    xp = la.library(*surface, m.impratio)
    stiffness, damping = rows.spring(m, surface.solref, surface.solimp)
    invweight = take(m.body_invweight0[:, 0], first) + take(m.body_invweight0[:, 0], second)
    slide, sideways = surface.friction[:, 0], damping
    if _elliptic(m):
        normal_scale = slide / xp.sqrt(m.impratio)
        invweight = invweight * normal_scale**2
        own = (surface.solreffriction != 0).any(1)
        sideways = xp.where(own, rows.spring(m, surface.solreffriction, surface.solimp)[1], damping)
    else:
        normal_scale = np.ones((len(geoms), 1), np.float32)
        # A frictionless contact is a pyramid whose two edges coincide, each with half the weight.
        invweight = 2 * invweight * xp.where(condim[:, None] > 1, (1 + slide**2) * slide**2 / m.impratio, 1)
    scale = la.join([normal_scale[:, None], surface.friction[:, : len(direction) - 1]], 1)
    return Materials(
        margin=surface.includemargin[:, None],
        shape=rows.sigmoid(surface.solimp),
        stiffness=stiffness[:, None],
        damping=xp.where(direction[:, None] == 0, damping[:, None], sideways[:, None]),
        scale=scale * column(direction < condim[:, None]),
        invweight=invweight[:, None],
        sign=column(moved_by(m)[second]) - column(moved_by(m)[first]),
    )


def _lookup(table: Array, slot: Array) -> Array:
    """Row `slot[i, world]` of a table (slots, n, worlds or 1), as (i, n, worlds)."""
    _, width, worlds = table.shape
    index = (slot[:, None] * width + np.arange(width, dtype=np.int32)[:, None]) * worlds + np.arange(
        worlds, dtype=np.int32
    )
    return keep(jnp.asarray(table).ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False))


def ranks(contacts: Contacts, material: Materials) -> Array:
    """(slots, worlds): how many contacts touch, up to and including each slot."""
    touching = (contacts.dist < material.margin[:, 0]).astype(contacts.dist.dtype)
    if (slots := len(touching)) <= _RUN:
        return la.mix(np.tri(slots), touching)
    # Counting within runs and then across them keeps the cost linear.
    runs = jnp.pad(touching, ((0, -slots % _RUN), (0, 0))).reshape(-1, _RUN, touching.shape[-1])
    within = la.mix(np.tri(_RUN), runs.swapaxes(0, 1))
    counts = within + la.mix(np.tri(len(runs), k=-1), within[-1])[None]
    return keep(counts.swapaxes(0, 1).reshape(-1, touching.shape[-1])[:slots])


def storage(m: Model, material: Materials, like: Array) -> Cones:
    """Room for every slot, for the worlds of `like`. Substeps reuse it without clearing it."""
    slots, directions, _ = material.scale.shape
    shapes = Cones((directions, m.nv), (directions,), (1,), (directions,))
    return Cones(*(jnp.zeros((-(-slots // BLOCK), BLOCK, *shape, like.shape[-1]), like.dtype) for shape in shapes))


def pack(
    room: Cones, contacts: Contacts, material: Materials, rank: Array, axes: Array, qvel: Array, qacc: Array
) -> tuple[Cones, Array]:
    """The constraints of the touching contacts at acceleration `qacc`, and how many blocks the busiest world fills."""
    slots, directions, _ = material.scale.shape

    def build(block: Array) -> Cones:
        nth = (block * BLOCK + np.arange(BLOCK))[:, None]
        slot = keep(jnp.minimum((rank[:, None] <= nth).sum(0, dtype=jnp.int32), slots - 1))
        used = (nth < rank[-1])[:, None]
        dist, pos, normal, tangent = (_lookup(x, slot) for x in (contacts.dist[:, None], *contacts[1:]))
        own = Materials(*(_lookup(x, slot) for x in material))
        frame = frames(normal, tangent)
        wrench = la.wrench(pos[:, None], frame)
        if directions > 3:
            wrench = la.join([wrench, la.join([frame, 0 * frame], -2)[:, : directions - 3]], 1)
        wrench = keep(jnp.where(used[:, None], wrench * own.scale[:, :, None], 0))
        jacobian = keep(la.dot(wrench[:, :, None], axes[None, None]) * own.sign[:, None])
        depth = jnp.where(used, dist - own.margin, 0)
        firmness = rows.impedance(own.shape, depth[:, 0])[:, None]
        push = column(np.arange(directions) == 0) * own.scale * own.stiffness * firmness * depth
        error = la.dot(jacobian, qacc + own.damping[:, :, None] * qvel) + push
        return Cones(jacobian, error, jnp.where(used, rows.weight(firmness, own.invweight), 0), own.scale)

    count = jnp.ceil(rank[-1].max() / BLOCK).astype(jnp.int32)
    return jax.lax.fori_loop(0, count, lambda i, cones: store(cones, i, build(i)), room), count


def store(blocks: T, index: Array, block: T) -> T:
    return jax.tree.map(
        lambda x, y: jax.lax.dynamic_update_index_in_dim(x, y, index, 0, allow_negative_indices=False),
        blocks,
        keep(block),
    )


def fold(count: Array, visit: Callable[..., T], start: T, *blocks: Array) -> T:
    """`visit(value, index, *that block of each array)` over the blocks in use."""

    def body(i: Array, value: T) -> T:
        return visit(
            value, i, *(jax.lax.dynamic_index_in_dim(x, i, 0, False, allow_negative_indices=False) for x in blocks)
        )

    return jax.lax.fori_loop(0, count, body, start)


def efc_force(m: Model, rank: Array, *cone: Array) -> Array:
    """The contacts' rows of mjx.Data's efc_force, given every block's error, weight and scale."""
    condim, shape = m.shared.start._impl.contact.dim, friction.cone(m, *cone)
    packed = shape.efc_force().reshape(len(cone[0]) * BLOCK, -1, rank.shape[-1])
    touching = jnp.diff(rank, axis=0, prepend=0) > 0
    force = jnp.where(touching[:, None], _lookup(packed, jnp.maximum(rank - 1, 0).astype(jnp.int32)), 0)
    force *= column(1 + (condim == 1))[:, None]
    counts = condim if _elliptic(m) else np.maximum(2 * (condim - 1), 1)
    return take(force.reshape(-1, force.shape[-1]), np.flatnonzero(np.arange(force.shape[1]) < counts[:, None]))
