"""Friction loss and limits of joints and tendons, as constraint rows."""

import jax.numpy as jnp
import numpy as np
from mujoco import mjMAXVAL

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, take
from mjxsim.physics.batched.constraints import rows
from mjxsim.physics.batched.constraints.rows import Rows, Softness
from mjxsim.physics.batched.dynamics.kinematics import BALL, dof_positions
from mjxsim.physics.batched.dynamics.transmission import Transmission
from mjxsim.physics.model.shared import Model


def dof_friction(m: Model, qvel: Array) -> Rows:
    """Compute a row for every dof. One without friction loss can exert no force."""
    softness = Softness(m.dof_solref, m.dof_solimp, m.dof_invweight0)
    return _friction_rows(m, softness, jacobian=None, vel=qvel, frictionloss=m.dof_frictionloss)


def tendon_friction(m: Model, tendons: Transmission, ids: np.ndarray, qvel: Array) -> Rows:
    """Compute a row for each of these tendons."""
    return _friction_rows(
        m,
        Softness(m.tendon_solref_fri, m.tendon_solimp_fri, m.tendon_invweight0).take(ids),
        jacobian=take(tendons.jacobian, ids),
        vel=take(tendons.from_dofs(qvel), ids),
        frictionloss=take(m.tendon_frictionloss, ids),
    )


def joint_limits(m: Model, qpos: Array, qvel: Array) -> Rows:
    """Compute a row for every dof. One that is not of a limited hinge or slide has bounds that it never reaches."""
    limited = m.jnt_limited & (m.jnt_type != BALL)
    unlimited = constant([-mjMAXVAL, mjMAXVAL])
    bounds = la.array_module(m.jnt_range).where(limited[:, None, None], m.jnt_range, unlimited)
    joint = m.dof_jntid
    return _limit_rows(
        m,
        Softness(take(m.jnt_solref, joint), take(m.jnt_solimp, joint), m.dof_invweight0),
        jacobian=None,
        pos=dof_positions(m, qpos),
        vel=qvel,
        bounds=take(bounds, joint),
        margin=take(m.jnt_margin, joint),
    )


def tendon_limits(m: Model, tendons: Transmission, ids: np.ndarray, qpos: Array, qvel: Array) -> Rows:
    """Compute a row for each of these tendons."""
    return _limit_rows(
        m,
        Softness(m.tendon_solref_lim, m.tendon_solimp_lim, m.tendon_invweight0).take(ids),
        jacobian=take(tendons.jacobian, ids),
        pos=take(tendons.from_dofs(dof_positions(m, qpos)), ids),
        vel=take(tendons.from_dofs(qvel), ids),
        bounds=take(m.tendon_range, ids),
        margin=take(m.tendon_margin, ids),
    )


def ball_limits(m: Model, ids: np.ndarray, qpos: Array, qvel: Array) -> Rows:
    """Compute a row for each of these ball joints. The angle of rotation has an upper bound only."""
    dofs = m.jnt_dofadr[ids, None] + np.arange(3)
    quat = take(qpos, m.jnt_qposadr[ids, None] + np.arange(4))
    rotation = barrier(la.quat_to_rotation_vector(quat))
    axis = barrier(la.normalize(rotation))
    angle = barrier(jnp.sqrt(la.dot(rotation, rotation)))
    dofs_one_hot = constant(dofs[:, :, None] == np.arange(m.nv))
    max_angle = take(m.jnt_range, ids).max(1)[:, None]
    return _limit_rows(
        m,
        Softness(take(m.jnt_solref, ids), take(m.jnt_solimp, ids), take(m.dof_invweight0, dofs[:, 0])),
        jacobian=la.dot(dofs_one_hot, axis[:, :, None], 1),
        pos=angle,
        vel=la.dot(axis, take(qvel, dofs)),
        bounds=max_angle * constant([0, 1]) - constant([mjMAXVAL, 0]),  # From -mjMAXVAL to max_angle.
        margin=take(m.jnt_margin, ids),
    )


def _friction_rows(m: Model, softness: Softness, *, jacobian: Array | None, vel: Array, frictionloss: Array) -> Rows:
    """Build the rows of friction, which has no position error, so no stiffness and the impedance of no violation."""
    _, damping = rows.stiffness_and_damping(m, softness.solref, softness.solimp)
    dmin = rows.clamp_solimp(softness.solimp)[:, 0]
    return Rows(
        jacobian=jacobian,
        aref=-damping * vel,
        weight=rows.weight(dmin, softness.invweight),
        min_force=-frictionloss,
        max_force=frictionloss,
    )


def _limit_rows(
    m: Model, softness: Softness, *, jacobian: Array | None, pos: Array, vel: Array, bounds: Array, margin: Array
) -> Rows:
    """Build the rows. The nearer bound acts: the lower one pushes up, the upper one pushes down."""
    nearer_lower = pos - bounds[:, 0] < bounds[:, 1] - pos
    dist = jnp.minimum(pos - bounds[:, 0], bounds[:, 1] - pos) - margin
    error = jnp.where(nearer_lower, dist, -dist)
    aref, weight = rows.aref_and_weight(m, softness, error, vel, violation=error)
    return Rows(
        jacobian=jacobian,
        aref=aref,
        weight=weight,
        min_force=jnp.where(~nearer_lower & (dist < 0), -jnp.inf, 0),
        max_force=jnp.where(nearer_lower & (dist < 0), jnp.inf, 0),
    )
