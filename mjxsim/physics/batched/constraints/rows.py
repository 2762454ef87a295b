"""Scalar constraints, and the dry friction and limits among them.

MuJoCo's constraints are soft: a row pulls its acceleration J qacc towards a reference with the force
`weight * (reference - J qacc)`, which is clipped to the range that its kind allows.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, part, take
from mjxsim.physics.batched.dynamics.forces import Linkage, scalar_positions
from mjxsim.physics.batched.dynamics.kinematics import BALL, Poses
from mjxsim.physics.model import Model


class Rows(NamedTuple):
    """Arrays are (rows, worlds)."""

    jacobian: Array  # (rows, nv, worlds); None for one row per dof, with the identity as Jacobian.
    reference: Array
    weight: Array
    low: Array
    high: Array


def spring(m: Model, solref: Array, solimp: Array) -> tuple[Array, Array]:
    """The stiffness and damping of the reference acceleration."""
    xp = la.library(solref, solimp)
    first, second, top = solref[:, 0], solref[:, 1], solimp[:, 1].clip(mujoco.mjMINIMP, mujoco.mjMAXIMP)
    period = xp.maximum(first, 2 * m.timestep if m.enabled("refsafe") else la.TINY)
    stiffness = xp.where(first > 0, 1 / xp.maximum((period * second) ** 2, la.TINY), -first)
    return stiffness / top**2, xp.where(second > 0, 2 / period, -second) / top


def sigmoid(solimp: Array) -> Array:
    """solimp within its valid ranges."""
    low, high = mujoco.mjMINIMP, mujoco.mjMAXIMP
    return solimp.clip(column([low, low, la.TINY, low, 1]), column([high, high, np.inf, high, np.inf]))


def impedance(shape: Array, violation: Array) -> Array:
    """How firmly a constraint acts, from 0 to 1; `shape` comes from `sigmoid`."""
    low, high, width, middle, power = (shape[:, i] for i in range(5))
    x = jnp.minimum(jnp.abs(violation) / width, 1)
    early = x < middle
    span = jnp.where(early, middle, 1 - middle)
    rise = span * jnp.exp(power * jnp.log(jnp.maximum(jnp.where(early, x, 1 - x) / span, la.TINY)))
    return keep(low + (high - low) * jnp.where(early, rise, 1 - rise))


def weight(firmness: Array, invweight: Array) -> Array:
    return firmness / jnp.maximum(invweight * (1 - firmness), la.TINY)


def soften(
    m: Model, solref: Array, solimp: Array, invweight: Array, error: Array, speed: Array, size: Any = None
) -> Any:
    """The reference and weight of rows that are off by `error`; `size` is that of the whole constraint's error."""
    stiffness, damping = spring(m, solref, solimp)
    firmness = impedance(sigmoid(solimp), error if size is None else size)
    return -damping * speed - stiffness * firmness * error, weight(firmness, invweight)


def world_axes(m: Model, poses: Poses) -> Array:
    """cdof about the world's origin, so that one wrench serves the dofs of every tree."""
    com = take(poses.subtree_com, m.body_rootid[m.dof_bodyid])
    shift = take(la.cross(com, part(poses.cdof, 0, 3)), [0, 1, 2] * 2, 1)
    return keep(poses.cdof + column([0, 0, 0, 1, 1, 1]) * shift)


def _friction(m: Model, jacobian: Array, speed: Array, loss: Array, *softness: Array) -> Rows:
    solref, solimp, invweight = softness
    return Rows(jacobian, -spring(m, solref, solimp)[1] * speed, weight(sigmoid(solimp)[:, 0], invweight), -loss, loss)


def _limit(m: Model, jacobian: Array, x: Array, speed: Array, bounds: Array, margin: Array, *softness: Array) -> Rows:
    """The nearer bound acts: the lower one pushes up, the upper one pushes down."""
    lower = x - bounds[:, 0] < bounds[:, 1] - x
    room = jnp.minimum(x - bounds[:, 0], bounds[:, 1] - x) - margin
    solref, solimp, invweight = softness
    reference, weight = soften(m, solref, solimp, invweight, jnp.where(lower, room, -room), speed)
    return Rows(
        jacobian,
        reference,
        weight,
        jnp.where(~lower & (room < 0), -jnp.inf, 0),
        jnp.where(lower & (room < 0), jnp.inf, 0),
    )


def dof_friction(m: Model, qvel: Array) -> Rows:
    return _friction(m, None, qvel, m.dof_frictionloss, m.dof_solref, m.dof_solimp, m.dof_invweight0)


def tendon_friction(m: Model, tendon: Linkage, ids: np.ndarray, qvel: Array) -> Rows:
    softness = (m.tendon_solref_fri, m.tendon_solimp_fri, m.tendon_invweight0)
    return _friction(
        m, *(take(x, ids) for x in (tendon.jacobian, tendon.along(qvel), m.tendon_frictionloss, *softness))
    )


def joint_limits(m: Model, qpos: Array, qvel: Array) -> Rows:
    bounds = la.library(m.jnt_range).where(
        (m.jnt_limited & (m.jnt_type != BALL))[:, None, None], m.jnt_range, column([-1, 1]) * mujoco.mjMAXVAL
    )
    bounds, margin, solref, solimp = (take(x, m.dof_jntid) for x in (bounds, m.jnt_margin, m.jnt_solref, m.jnt_solimp))
    return _limit(m, None, scalar_positions(m, qpos), qvel, bounds, margin, solref, solimp, m.dof_invweight0)


def tendon_limits(m: Model, tendon: Linkage, ids: np.ndarray, qpos: Array, qvel: Array) -> Rows:
    motion = (tendon.jacobian, tendon.along(scalar_positions(m, qpos)), tendon.along(qvel))
    softness = (m.tendon_solref_lim, m.tendon_solimp_lim, m.tendon_invweight0)
    return _limit(m, *(take(x, ids) for x in (*motion, m.tendon_range, m.tendon_margin, *softness)))


def ball_limits(m: Model, ids: np.ndarray, qpos: Array, qvel: Array) -> Rows:
    """The angle of rotation has an upper bound only."""
    dofs = m.jnt_dofadr[ids, None] + np.arange(3)
    turn = keep(la.quat_to_rotation_vector(take(qpos, m.jnt_qposadr[ids, None] + np.arange(4))))
    axis, angle = keep((la.normalize(turn), jnp.sqrt(la.dot(turn, turn))))
    jacobian = la.dot(column(dofs[:, :, None] == np.arange(m.nv)), axis[:, :, None], 1)
    bounds = take(m.jnt_range, ids).max(1)[:, None] * column([0, 1]) - column([mujoco.mjMAXVAL, 0])
    softness = (take(m.jnt_solref, ids), take(m.jnt_solimp, ids), take(m.dof_invweight0, dofs[:, 0]))
    return _limit(m, jacobian, angle, la.dot(axis, take(qvel, dofs)), bounds, take(m.jnt_margin, ids), *softness)
