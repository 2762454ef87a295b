"""Reading contact forces by the names of geoms and bodies, whatever the engine."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics.model.shared import ancestry
from render.common.errors import UserError

_MOST_ROWS = 10  # of a contact: a pyramid with condim 6


def contact_force(
    model: mjx.Model,
    data: mjx.Data,
    *,
    geom1: str | None = None,
    body1: str | None = None,
    subtree1: str | None = None,
    geom2: str | None = None,
    body2: str | None = None,
    subtree2: str | None = None,
) -> jax.Array:
    """Compute the total force that one part of the scene gets from its contacts with another. It works under `jit`.

    Name the first part by one of `geom1`, `body1` and `subtree1`, and the second likewise. Without a second, it is
    everything else.

    Args:
        model: The model that a task's method was given, or `sim.model`.
        data: One world's data, or `state.data` of many.
        geom1: The name of the geom that is pushed.
        body1: The name of the body whose geoms are pushed.
        subtree1: The name of a body that is pushed, together with all those below it.
        geom2: The name of the geom that pushes.
        body2: The name of the body whose geoms push.
        subtree2: The name of a body that pushes, together with all those below it.

    Returns:
        (3,), or (worlds, 3), in newtons in the world's frame, friction included. It is zero if they do not touch.
    """
    pushed = _geoms(model, "1", geom1, body1, subtree1)
    if pushed is None:
        raise UserError("contact_force needs one of geom1, body1 and subtree1")
    pushing = _geoms(model, "2", geom2, body2, subtree2)
    if pushing is None:
        pushing = ~pushed

    # A contact's force acts on its second geom, and the opposite on its first. An empty slot has no force.
    geoms = data._impl.contact.geom
    is_pushed = jnp.asarray(pushed)[geoms]
    is_pushing = jnp.asarray(pushing)[geoms]
    forces = _slot_forces(model, data)
    on_second = jnp.where((is_pushing[..., 0] & is_pushed[..., 1])[..., None], forces, 0)
    on_first = jnp.where((is_pushed[..., 0] & is_pushing[..., 1])[..., None], forces, 0)
    return (on_second - on_first).sum(-2)


def _geoms(model: mjx.Model, side: str, geom: str | None, body: str | None, subtree: str | None) -> np.ndarray | None:
    """List (ngeom,) which geoms are meant, or None if nothing is named."""
    if sum(name is not None for name in (geom, body, subtree)) > 1:
        raise UserError(f"contact_force takes only one of geom{side}, body{side} and subtree{side}")
    if geom is not None:
        return np.arange(model.ngeom) == _id(model, "geom", geom)
    if body is not None:
        return model.geom_bodyid == _id(model, "body", body)
    if subtree is not None:
        return ancestry(model.body_parentid)[model.geom_bodyid, _id(model, "body", subtree)]
    return None


def _id(model: mjx.Model, kind: str, name: str) -> int:
    object_type = getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}")
    names = [mjx.id2name(model, object_type, index) for index in range(getattr(model, f"n{kind}"))]
    if name not in names:
        raise UserError(f"unknown {kind} {name!r}: choose from {[known for known in names if known]}")
    return names.index(name)


def _slot_forces(model: mjx.Model, data: mjx.Data) -> jax.Array:
    """Return (..., slots, 3): each contact's force in the world's frame."""
    contact = data._impl.contact
    if not len(contact.dim):
        return jnp.zeros_like(contact.pos)
    is_elliptic = model.opt.cone == mjx.ConeType.ELLIPTIC
    row_counts = contact.dim if is_elliptic else np.maximum(2 * (contact.dim - 1), 1)
    row = np.arange(_MOST_ROWS)
    in_use = row < row_counts[:, None]
    rows = jnp.where(in_use, data._impl.efc_force[..., np.where(in_use, contact.efc_address[:, None] + row, 0)], 0)

    if is_elliptic:
        local = rows[..., :3]
    else:  # The edges of a pyramid come in pairs, which lean to either side of the normal.
        tangential = (rows[..., 0:4:2] - rows[..., 1:4:2]) * contact.friction[..., :2]
        tangential = jnp.where((contact.dim > 1)[:, None], tangential, 0)
        local = jnp.concatenate([rows.sum(-1, keepdims=True), tangential], -1)
    return (local[..., None] * contact.frame).sum(-2)


def squeeze(model: mjx.Model, data: mjx.Data, body: jax.Array, root: int) -> jax.Array:
    """Return the newtons of a robot's contact forces on a body that cancel each other, as in a grasp and not in a push.

    Args:
        model: The episode's model.
        data: One world's data.
        body: The id of the body.
        root: The id of the robot's first body.
    """
    bodies = np.asarray(model.geom_bodyid)
    geoms = data._impl.contact.geom
    is_body = jnp.asarray(bodies == body)[geoms]
    is_robot = jnp.asarray(np.asarray(model.body_rootid)[bodies] == root)[geoms]
    sign = (is_robot[:, 0] & is_body[:, 1]).astype(float) - (is_body[:, 0] & is_robot[:, 1])
    forces = sign[:, None] * _slot_forces(model, data)
    return jnp.linalg.norm(forces, axis=1).sum() - jnp.linalg.norm(forces.sum(0))
