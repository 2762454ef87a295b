"""Euler and implicitfast integrators."""

import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, take, times_mask
from mjxsim.physics.batched.dynamics.actuation import Actuation, next_activation, saturated
from mjxsim.physics.batched.dynamics.kinematics import FREE, Poses, quaternion_joints
from mjxsim.physics.batched.dynamics.transmission import Transmission
from mjxsim.physics.model.shared import Model, within_one_branch
from mjxsim.physics.substeps import Motion


def implicit_damping(
    m: Model, tendons: Transmission, actuators: Transmission, actuation: Actuation, qfrc_actuator: Array
) -> Array:
    """Compute D (nv, nv, worlds): minus the derivative of the forces by qvel, as far as it is implicit."""
    joint_damping = times_mask(constant(np.eye(m.nv)) * m.dof_damping, m.enabled("damper"))
    if m.opt.integrator == mjx.IntegratorType.EULER:
        return times_mask(joint_damping, m.enabled("eulerdamp"))

    if m.jnt_actfrclimited.any():
        at_limit = saturated(qfrc_actuator, m.jnt_actfrclimited[m.dof_jntid], take(m.jnt_actfrcrange, m.dof_jntid))
        actuators = actuators._replace(jacobian=times_mask(actuators.jacobian, ~at_limit))
    implicit_tendons, implicit_actuators = within_one_branch(m)
    tendon_damping = times_mask(m.tendon_damping, constant(implicit_tendons))
    tendon_damping = times_mask(tendon_damping, m.enabled("damper"))
    actuator_damping = barrier(times_mask(actuation.damping, constant(implicit_actuators)))
    return joint_damping + tendons.diagonal_to_dofs(tendon_damping) + actuators.diagonal_to_dofs(actuator_damping)


def implicit_acceleration(m: Model, damping: Array, poses: Poses, inertia: Array, qvel: Array, qacc: Array) -> Array:
    """Solve (M + h D) x = M qacc. The unknown is x - qacc, which is small and so costs no precision."""
    tree_dofs = m.tree_dofnum[m.body_treeid[m.jnt_bodyid]]
    lone_free_joints = np.flatnonzero((m.jnt_type == FREE) & (tree_dofs == 6))
    if m.opt.integrator == mjx.IntegratorType.IMPLICITFAST and lone_free_joints.size:
        damping = damping + _gyroscopic_derivative(m, lone_free_joints, poses, inertia, qvel)
    if la.is_zero(damping):
        return qacc
    damping = barrier(m.timestep * damping)
    return qacc - la.solve(inertia + damping, barrier(la.dot(damping, qacc[None])))


def integrate(m: Model, motion: Motion, act_dot: Array, qacc: Array, warmstart: Array) -> Motion:
    """Advance the motion a timestep by semi-implicit Euler: velocity first, then position with the new velocity."""
    qvel = barrier(motion.qvel + m.timestep * qacc)
    qpos, remainder = _next_position(m, motion.qpos, motion.remainder, qvel)
    moved = Motion(
        time=motion.time + m.timestep,
        qpos=qpos,
        qvel=qvel,
        act=next_activation(m, motion.act, act_dot),
        qacc_warmstart=warmstart,
        remainder=remainder,
    )
    return barrier(moved)


def _gyroscopic_derivative(m: Model, joints: np.ndarray, poses: Poses, inertia: Array, qvel: Array) -> Array:
    """Differentiate lone free bodies' bias force by their angular velocity, as (nv, nv, worlds)."""
    bodies = len(joints)
    dofs = m.jnt_dofadr[joints, None] + np.arange(6)
    angular_dofs = dofs[:, 3:]
    entries = m.nv * dofs[:, None, :] + angular_dofs[:, :, None]  # In the flattened matrix; [body, column, row].

    # Both are [body, k, half]: for a unit spin about the body's axis k, the momentum and the axis itself. The first
    # half is for the linear momentum, in the world's frame, and the second for the angular, in the body's.
    armature = constant(np.eye(3, 6, 3)) * take(m.dof_armature, dofs)[:, None]
    unit_momentum = barrier(take(inertia.reshape(m.nv**2, -1), entries) - armature).reshape(bodies, 3, 2, 3, -1)
    world_axes = take(poses.xmat, m.jnt_bodyid[joints]).swapaxes(1, 2)
    axes = barrier(la.join([world_axes[:, :, None], constant(np.eye(3))[None, :, None]], 2))

    spin = take(qvel, angular_dofs)[:, :, None, None]
    momentum = barrier(la.inner(unit_momentum, spin, 1))
    angular_velocity = barrier(la.inner(axes, spin, 1))
    derivative = barrier(la.cross(axes, momentum) + la.cross(angular_velocity, unit_momentum))
    flattened = la.put(np.zeros((m.nv**2, 1), np.float32), entries, derivative.reshape(bodies, 3, 6, -1))
    return flattened.reshape(m.nv, m.nv, -1)


def _next_position(m: Model, qpos: Array, remainder: Array, qvel: Array) -> tuple[Array, Array]:
    """Compute qpos a timestep later, and what rounding left out of it.

    A slow joint moves less in a substep than float32 resolves, so the remainder is carried on: Kahan's summation.
    """
    joint = np.repeat(np.arange(m.njnt), np.diff(m.jnt_qposadr, append=m.nq))
    dof = m.jnt_dofadr[joint] + np.arange(m.nq) - m.jnt_qposadr[joint]
    dof = np.minimum(dof, m.nv - 1)  # A quaternion has an entry more than it has dofs; all four are replaced below.
    displacement = barrier(m.timestep * take(qvel, dof) + remainder)
    moved = barrier(qpos + displacement)
    remainder = displacement - (moved - qpos)

    joints = quaternion_joints(m)
    if not joints.ids.size:
        return moved, remainder
    spin = barrier(take(qvel, joints.dofs))
    angle = m.timestep * jnp.sqrt(la.inner(spin, spin))
    rotation = barrier(la.axis_angle_to_quat(la.normalize(spin), angle))
    quat = barrier(la.quat_mul(take(qpos, joints.qpos), rotation))
    quat = barrier(la.normalize(quat))
    in_quaternion = np.isin(np.arange(m.nq), joints.qpos)
    return la.put(moved, joints.qpos, quat), times_mask(remainder, constant(~in_quaternion))
