"""Passive forces: the springs and dampers of joints and tendons, and gravity compensation."""

import jax.numpy as jnp

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, constant, take, times_mask
from mjxsim.physics.batched.dynamics.kinematics import dof_positions, quaternion_joints
from mjxsim.physics.batched.dynamics.transmission import Transmission
from mjxsim.physics.model.shared import Model
from mjxsim.physics.substeps import Motion


def passive_force(m: Model, tendons: Transmission, motion: Motion, gravcomp: Array) -> Array:
    """Compute MuJoCo's qfrc_passive (nv, worlds), with the gravity compensation that actuators do not provide."""
    force = _joint_force(m, motion)
    if not (la.is_zero(m.tendon_stiffness) and la.is_zero(m.tendon_damping)):
        force = force - tendons.to_dofs(_tendon_tension(m, tendons, motion))
    return force + times_mask(gravcomp, constant(m.jnt_actgravcomp[m.dof_jntid] == 0))


def _joint_force(m: Model, motion: Motion) -> Array:
    stiffness = take(times_mask(m.jnt_stiffness, m.enabled("spring")), m.dof_jntid)
    damping = times_mask(m.dof_damping, m.enabled("damper"))
    return -stiffness * _spring_displacement(m, motion.qpos) - damping * motion.qvel


def _spring_displacement(m: Model, qpos: Array) -> Array:
    """Compute (nv, worlds): how far each dof is from its spring's reference."""
    displacement = dof_positions(m, qpos - m.qpos_spring)
    joints = quaternion_joints(m)
    if la.is_zero(take(m.jnt_stiffness, joints.ids)):
        return displacement
    relative = la.quat_mul(la.conjugate(take(m.qpos_spring, joints.qpos)), take(qpos, joints.qpos))
    return la.put(displacement, joints.dofs, la.quat_to_rotation_vector(relative))


def _tendon_tension(m: Model, tendons: Transmission, motion: Motion) -> Array:
    stiffness = times_mask(m.tendon_stiffness, m.enabled("spring"))
    damping = times_mask(m.tendon_damping, m.enabled("damper"))
    length = tendons.from_dofs(dof_positions(m, motion.qpos))
    # The spring is slack between its two lengths.
    stretch = length - jnp.clip(length, m.tendon_lengthspring[:, 0], m.tendon_lengthspring[:, 1])
    return stiffness * stretch + damping * tendons.from_dofs(motion.qvel)
