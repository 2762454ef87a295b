"""Actuators: their forces and the dynamics of their activations, as in `mj_fwdActuation`."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, take, times_mask
from mjxsim.physics.batched.dynamics.kinematics import dof_positions
from mjxsim.physics.batched.dynamics.transmission import Transmission
from mjxsim.physics.model.shared import Model
from mjxsim.physics.substeps import Motion


class Actuation(NamedTuple):
    """Actuators' state; (nu, worlds), but for `act_dot`."""

    length: Array
    velocity: Array
    force: Array
    damping: Array  # Minus the derivative of force with respect to velocity.
    act_dot: Array  # (na, worlds)


def actuate(m: Model, actuators: Transmission, motion: Motion, ctrl: Array) -> Actuation:
    """Compute each actuator's force, gain * input + bias, where gain and bias are affine in its length and velocity."""
    length = barrier(actuators.from_dofs(dof_positions(m, motion.qpos)))
    velocity = barrier(actuators.from_dofs(motion.qvel))
    ctrl = _clamp(ctrl, m.actuator_ctrllimited & m.enabled("clampctrl"), m.actuator_ctrlrange)
    act_dot = _act_dot(m, motion.act, ctrl)
    ctrl_or_act = la.put(ctrl, _stateful(m), motion.act)

    affine_gain = (m.actuator_gaintype == mjx.GainType.AFFINE)[:, None]
    affine_bias = (m.actuator_biastype == mjx.BiasType.AFFINE)[:, None]
    fixed_term = np.array([True, False, False])
    gain = times_mask(m.actuator_gainprm[:, :3], constant(affine_gain | fixed_term))
    bias = times_mask(m.actuator_biasprm[:, :3], constant(affine_bias))
    offset, per_length, per_velocity = (gain[:, i] * ctrl_or_act + bias[:, i] for i in range(3))

    unclamped = offset + per_length * length + per_velocity * velocity
    force = barrier(_clamp(unclamped, m.actuator_forcelimited, m.actuator_forcerange))
    damping = jnp.where(saturated(force, m.actuator_forcelimited, m.actuator_forcerange), 0, -per_velocity)
    return Actuation(length, velocity, force, damping, act_dot)


def actuator_force(m: Model, actuators: Transmission, force: Array, gravcomp: Array) -> Array:
    """Compute MuJoCo's qfrc_actuator, (nv, worlds). It includes the gravity compensation that actuators provide."""
    joint = m.dof_jntid
    total = actuators.to_dofs(force) + times_mask(gravcomp, constant(m.jnt_actgravcomp[joint]))
    return _clamp(total, m.jnt_actfrclimited[joint], take(m.jnt_actfrcrange, joint))


def next_activation(m: Model, act: Array, act_dot: Array) -> Array:
    """Compute the activations a timestep later: by Euler's method, or exactly for `filterexact`."""
    stateful = _stateful(m)
    tau = _time_constant(m)
    exact = m.actuator_dyntype[stateful, None] == mjx.DynType.FILTEREXACT
    duration = jnp.where(exact, -tau * jnp.expm1(-m.timestep / tau), m.timestep)
    return _clamp(act + duration * act_dot, m.actuator_actlimited[stateful], take(m.actuator_actrange, stateful))


def saturated(x: Array, limited: np.ndarray, bounds: Array) -> Array:
    """Find which rows are `limited` and have reached one of their `bounds` (n, 2, worlds)."""
    return limited[:, None] & ((x <= bounds[:, 0]) | (x >= bounds[:, 1]))


def _clamp(x: Array, limited: np.ndarray, bounds: Array) -> Array:
    """Clip the rows of `x` that are `limited` to `bounds` (n, 2, worlds)."""
    if not limited.any():
        return x
    return jnp.where(limited[:, None], jnp.clip(x, bounds[:, 0], bounds[:, 1]), x)


def _stateful(m: Model) -> np.ndarray:
    """List the ids of the actuators that have an activation."""
    return np.flatnonzero(m.actuator_actadr >= 0)


def _time_constant(m: Model) -> Array:
    return jnp.maximum(take(m.actuator_dynprm[:, 0], _stateful(m)), la.MINVAL)


def _act_dot(m: Model, act: Array, ctrl: Array) -> Array:
    stateful = _stateful(m)
    is_integrator = m.actuator_dyntype[stateful, None] == mjx.DynType.INTEGRATOR
    filter_rate = (take(ctrl, stateful) - act) / _time_constant(m)
    return jnp.where(is_integrator, take(ctrl, stateful), filter_rate)
