"""The Euler and implicitfast integrators."""

import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, take
from mjxsim.physics.batched.dynamics.forces import Actuation, Linkage, limit, saturated
from mjxsim.physics.batched.dynamics.kinematics import BALL, FREE, Poses
from mjxsim.physics.model import Model, within_one_branch
from mjxsim.physics.substeps import Motion


def _gyroscopic(m: Model, joints: np.ndarray, poses: Poses, inertia: Array, qvel: Array) -> Array:
    """(nv, nv, worlds): the derivative of lone free bodies' bias force with respect to their spin."""
    dofs = m.jnt_dofadr[joints, None] + np.arange(6)
    entries = m.nv * dofs[:, None, :] + dofs[:, 3:, None]
    # [body, k]: the momentum that a unit spin about axis k gives; linear in world axes, angular in the body's.
    unit = take(inertia.reshape(m.nv**2, -1), entries)
    unit = keep(unit - column(np.eye(3, 6, 3)) * take(m.dof_armature, dofs)[:, None]).reshape(len(joints), 3, 2, 3, -1)
    mat = take(poses.xmat, m.jnt_bodyid[joints]).swapaxes(1, 2)
    axes = keep(la.join([mat[:, :, None], column(np.eye(3))[None, :, None]], 2))
    spin = take(qvel, dofs[:, 3:])[:, :, None, None]
    momentum, turning = keep((la.inner(unit, spin, 1), la.inner(axes, spin, 1)))
    derivative = keep(la.cross(axes, momentum) + la.cross(turning, unit)).reshape(len(joints), 3, 6, -1)
    return la.put(np.zeros((m.nv**2, 1), np.float32), entries, derivative).reshape(m.nv, m.nv, -1)


def damping(m: Model, tendon: Linkage, drive: Linkage, actuation: Actuation, driven: Array) -> Array:
    """Minus the derivative of the forces with respect to qvel, as far as the integrator treats them implicitly."""
    joints = column(np.eye(m.nv)) * m.dof_damping * m.enabled("damper")
    if m.opt.integrator == mjx.IntegratorType.EULER:
        return joints * m.enabled("eulerdamp")
    if m.jnt_actfrclimited.any():
        maxed = saturated(driven, m.jnt_actfrclimited[m.dof_jntid], take(m.jnt_actfrcrange, m.dof_jntid))
        drive = drive._replace(jacobian=drive.jacobian * ~maxed)
    tendons, actuators = map(column, within_one_branch(m))
    passive = joints + tendon.outer(m.tendon_damping * tendons * m.enabled("damper"))
    return passive + drive.outer(keep(actuation.damping * actuators))


def implicit_acceleration(
    m: Model,
    damping: Array,
    poses: Poses,
    inertia: Array,
    qvel: Array,
    qacc: Array,
) -> Array:
    """Solve (M + h D) x = M qacc. The unknown is x - qacc, which is small and so costs no precision."""
    lone = np.flatnonzero((m.jnt_type == FREE) & (m.tree_dofnum[m.body_treeid[m.jnt_bodyid]] == 6))
    if m.opt.integrator == mjx.IntegratorType.IMPLICITFAST and lone.size:
        damping = damping + _gyroscopic(m, lone, poses, inertia, qvel)
    if la.is_zero(damping):
        return qacc
    damping = keep(m.timestep * damping)
    return qacc - la.solve(inertia + damping, keep(la.dot(damping, qacc[None])))


def _positions(m: Model, qpos: Array, remainder: Array, qvel: Array) -> tuple[Array, Array]:
    """Kahan's summation: a slow joint moves less in a substep than float32 resolves, so carry what is rounded off."""
    joint = np.repeat(np.arange(m.njnt), np.diff(m.jnt_qposadr, append=m.nq))
    dof = np.minimum(m.jnt_dofadr[joint] + np.arange(m.nq) - m.jnt_qposadr[joint], m.nv - 1)
    shift = keep(m.timestep * take(qvel, dof) + remainder)
    moved = keep(qpos + shift)
    remainder = shift - (moved - qpos)
    turning = np.flatnonzero(np.isin(m.jnt_type, (FREE, BALL)))
    if not turning.size:
        return moved, remainder
    skip = 3 * (m.jnt_type[turning] == FREE)
    entries = (m.jnt_qposadr[turning] + skip)[:, None] + np.arange(4)
    spin = keep(take(qvel, (m.jnt_dofadr[turning] + skip)[:, None] + np.arange(3)))
    turn = keep(la.axis_angle_to_quat(la.normalize(spin), m.timestep * jnp.sqrt(la.inner(spin, spin))))
    quat = keep(la.normalize(keep(la.quat_mul(take(qpos, entries), turn))))
    return la.put(moved, entries, quat), remainder * column(~np.isin(np.arange(m.nq), entries))


def _activations(m: Model, act: Array, act_dot: Array) -> Array:
    stateful = np.flatnonzero(m.actuator_actadr >= 0)
    lag = jnp.maximum(take(m.actuator_dynprm[:, 0], stateful), la.TINY)
    exact = m.actuator_dyntype[stateful, None] == mjx.DynType.FILTEREXACT
    span = jnp.where(exact, -lag * jnp.expm1(-m.timestep / lag), m.timestep)
    return limit(act + span * act_dot, m.actuator_actlimited[stateful], take(m.actuator_actrange, stateful))


def integrate(m: Model, motion: Motion, act_dot: Array, acceleration: Array, qacc: Array) -> Motion:
    """Velocity first, then position with the new velocity. `qacc` is the next warm start."""
    qvel = keep(motion.qvel + m.timestep * acceleration)
    qpos, remainder = _positions(m, motion.qpos, motion.remainder, qvel)
    return keep(Motion(motion.time + m.timestep, qpos, qvel, _activations(m, motion.act, act_dot), qacc, remainder))
