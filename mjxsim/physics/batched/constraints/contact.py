"""Contact constraints. Each world packs its active contacts into blocks, and only blocks in use are visited.

There is room for every slot, so nothing is dropped. A block that is empty in one world adds exact zeros there, so no
world's result depends on how many blocks its neighbours use.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, take, times_mask
from mjxsim.physics.batched.collision.geometry import Contacts, contact_frames
from mjxsim.physics.batched.collision.pairs import ContactParams
from mjxsim.physics.batched.constraints import rows
from mjxsim.physics.batched.constraints.friction_cones import friction_cone, is_elliptic
from mjxsim.physics.model.geom_pairs import immovable_geoms
from mjxsim.physics.model.shared import Model, moved_by

T = TypeVar("T")
Blocks = TypeVar("Blocks")

_NEVER = -1e6  # A margin that no contact comes within.
BLOCK = 4  # Contacts in a block.
_COUNTED_AT_ONCE = 64  # Slots that one triangular matrix counts.


class Materials(NamedTuple):
    """What a slot's constraint needs besides geometry; (slots, n, worlds)."""

    margin: Array
    solimp: Array  # Clamped.
    stiffness: Array
    damping: Array  # Per direction.
    scale: Array  # Per direction: makes the friction cone round, and is zero past the contact's condim.
    invweight: Array
    dof_sign: Array  # Per dof: +1 if it moves only the second body, -1 if only the first.


class Cones(NamedTuple):
    """Packed contact constraints; (blocks, BLOCK, ..., worlds), with directions scaled by `Materials.scale`."""

    jacobian: Array  # (..., directions, nv, worlds)
    residual: Array  # (..., directions, worlds): J qacc - aref.
    weight: Array  # (..., 1, worlds)
    scale: Array  # (..., directions, worlds)


def materials(m: Model, geoms: np.ndarray, params: ContactParams) -> Materials:
    """Compute the materials of the slots between `geoms` (slots, 2)."""
    xp = la.array_module(*params, m.impratio)
    condim = _condim(m)[:, None]
    direction = np.arange(max(condim.max(), 3))
    body1, body2 = m.geom_bodyid[geoms.T]
    stiffness, damping = rows.stiffness_and_damping(m, params.solref, params.solimp)
    invweight = take(m.body_invweight0[:, 0], body1) + take(m.body_invweight0[:, 0], body2)
    mu = params.friction[:, 0]

    if is_elliptic(m):
        normal_scale = mu / xp.sqrt(m.impratio)
        invweight = invweight * normal_scale**2
        _, own_damping = rows.stiffness_and_damping(m, params.solreffriction, params.solimp)
        friction_damping = xp.where((params.solreffriction != 0).any(1), own_damping, damping)
    else:
        normal_scale = np.ones((len(geoms), 1), np.float32)
        # A frictionless contact is a pyramid whose two edges coincide, each with half the weight.
        invweight = 2 * invweight * xp.where(condim > 1, (1 + mu**2) * mu**2 / m.impratio, 1)
        friction_damping = damping

    scale = la.join([normal_scale[:, None], params.friction[:, : len(direction) - 1]], 1)
    is_immovable = immovable_geoms(m.shared.mj)[geoms].all(1)
    return Materials(
        margin=xp.where(is_immovable[:, None], _NEVER, params.includemargin)[:, None],
        solimp=rows.clamp_solimp(params.solimp),
        stiffness=stiffness[:, None],
        damping=xp.where(direction[:, None] == 0, damping[:, None], friction_damping[:, None]),
        scale=times_mask(scale, constant(direction < condim)),
        invweight=invweight[:, None],
        dof_sign=constant(moved_by(m)[body2]) - constant(moved_by(m)[body1]),
    )


def allocate(m: Model, materials: Materials, like: Array) -> Cones:
    """Make a buffer with room for every slot, for the worlds and dtype of `like`. Substeps reuse it uncleared."""
    slots, directions, _ = materials.scale.shape

    def zeros(*shape: int) -> Array:
        return jnp.zeros((math.ceil(slots / BLOCK), BLOCK, *shape, like.shape[-1]), like.dtype)

    return Cones(jacobian=zeros(directions, m.nv), residual=zeros(directions), weight=zeros(1), scale=zeros(directions))


def ranks(contacts: Contacts, materials: Materials) -> Array:
    """Count the active contacts up to and including each slot, as (slots, worlds)."""
    active = (contacts.dist < materials.margin[:, 0]).astype(contacts.dist.dtype)
    slots, worlds = active.shape
    if slots <= _COUNTED_AT_ONCE:
        return la.static_mat_mul(np.tri(slots), active)
    # Counting within runs and then across them keeps the cost linear.
    padding = -slots % _COUNTED_AT_ONCE
    runs = jnp.pad(active, ((0, padding), (0, 0))).reshape(-1, _COUNTED_AT_ONCE, worlds)
    within_run = la.static_mat_mul(np.tri(_COUNTED_AT_ONCE), runs.swapaxes(0, 1))
    before_run = la.static_mat_mul(np.tri(len(runs), k=-1), within_run[-1])
    counts = within_run + before_run[None]
    return barrier(counts.swapaxes(0, 1).reshape(-1, worlds)[:slots])


def pack(
    buffer: Cones, contacts: Contacts, materials: Materials, rank: Array, world_cdof: Array, qvel: Array, qacc: Array
) -> tuple[Cones, Array]:
    """Pack the active contacts' constraints at acceleration `qacc`, and count the busiest world's blocks."""

    def fill(block: Array, cones: Cones) -> Cones:
        place = (block * BLOCK + np.arange(BLOCK))[:, None]
        slots_before = (rank[:, None] <= place).sum(0, dtype=jnp.int32)
        slot = barrier(jnp.minimum(slots_before, len(rank) - 1))
        used = (place < rank[-1])[:, None]
        own_contacts, own_materials = jax.tree.map(
            lambda table: _rows_by_world(table, slot), (contacts._replace(dist=contacts.dist[:, None]), materials)
        )
        return store_block(cones, block, _constraints(own_contacts, own_materials, used, world_cdof, qvel, qacc))

    blocks = jnp.ceil(rank[-1].max() / BLOCK).astype(jnp.int32)
    return jax.lax.fori_loop(0, blocks, fill, buffer), blocks


def store_block(blocks: T, index: Array, block: T) -> T:
    """Return packed arrays with one block replaced."""

    def store(packed: Array, new: Array) -> Array:
        return jax.lax.dynamic_update_index_in_dim(packed, new, index, 0, allow_negative_indices=False)

    return jax.tree.map(store, blocks, barrier(block))


def fold_blocks(visit: Callable[[T, Array, Blocks], T], start: T, blocks: Blocks, count: Array | int) -> T:
    """Compute the result of `value = visit(value, index, that block of each array)` over the first `count` blocks."""

    def body(index: Array, value: T) -> T:
        def load(packed: Array) -> Array:
            return jax.lax.dynamic_index_in_dim(packed, index, 0, keepdims=False, allow_negative_indices=False)

        return visit(value, index, jax.tree.map(load, blocks))

    return jax.lax.fori_loop(0, count, body, start)


def efc_force(m: Model, rank: Array, residual: Array, weight: Array, scale: Array) -> Array:
    """Compute the contacts' rows of mjx.Data's efc_force, from the packed cones at the solution."""
    condim = _condim(m)
    worlds = rank.shape[-1]
    packed = friction_cone(m, residual, weight, scale).efc_force().reshape(len(residual) * BLOCK, -1, worlds)
    active = jnp.diff(rank, axis=0, prepend=0) > 0
    place = jnp.maximum(rank - 1, 0).astype(jnp.int32)
    force = jnp.where(active[:, None], _rows_by_world(packed, place), 0)
    force *= constant(np.where(condim == 1, 2, 1))[:, None]  # A frictionless pyramid's two edges are one row.

    rows_per_slot = condim if is_elliptic(m) else np.maximum(2 * (condim - 1), 1)
    in_mjx = np.arange(force.shape[1]) < rows_per_slot[:, None]
    return take(force.reshape(-1, worlds), np.flatnonzero(in_mjx))


def _constraints(
    contacts: Contacts, materials: Materials, used: Array, world_cdof: Array, qvel: Array, qacc: Array
) -> Cones:
    """Build one block from inputs (BLOCK, n, worlds). A place that is not `used` gets no force."""
    directions = materials.scale.shape[1]
    frame = contact_frames(contacts.normal, contacts.tangent)
    wrench = la.wrench(contacts.pos[:, None], frame)
    if directions > 3:  # Torsional and rolling friction are pure torques.
        torques = la.join([frame, 0 * frame], -2)
        wrench = la.join([wrench, torques[:, : directions - 3]], 1)
    wrench = barrier(jnp.where(used[:, None], wrench * materials.scale[:, :, None], 0))
    jacobian = barrier(la.dot(wrench[:, :, None], world_cdof[None, None]) * materials.dof_sign[:, None])

    pos = jnp.where(used, contacts.dist - materials.margin, 0)
    impedance = rows.impedance(materials.solimp, pos[:, 0])[:, None]
    normal_mask = constant(np.arange(directions) == 0)
    spring = normal_mask * materials.scale * materials.stiffness * impedance * pos
    return Cones(
        jacobian=jacobian,
        residual=la.dot(jacobian, qacc + materials.damping[:, :, None] * qvel) + spring,
        weight=jnp.where(used, rows.weight(impedance, materials.invweight), 0),
        scale=materials.scale,
    )


def _condim(m: Model) -> np.ndarray:
    """Compute (slots,)"""
    return m.shared.start._impl.contact.dim


def _rows_by_world(table: Array, row: Array) -> Array:
    """Return row `row[i, world]` of a table (rows, n, worlds or 1), as (i, n, worlds)."""
    _, width, worlds = table.shape
    column = np.arange(width, dtype=np.int32)[:, None]
    world = np.arange(worlds, dtype=np.int32)
    index = (row[:, None] * width + column) * worlds + world
    return barrier(jnp.asarray(table).ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False))
