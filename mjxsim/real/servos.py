"""Servos: what a scene says of them, and how episodes vary them."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from render.common.names import names, numbers

BACKLASH = "servos:backlash"  # a <numeric>: each actuator's play, from end to end, in the units of its control
DELAY = "servos:delay"  # a <numeric>: each actuator's seconds, once `take_out_delays` has moved them there

# The greatest factor by which each quantity differs, either way.
_GAIN_SPREAD = 1.25
_DAMPING_SPREAD = 1.3
_FRICTION_SPREAD = 1.6
_ZERO_ERROR = np.radians(1.0)  # of a calibration, either way


def readings(model: mujoco.MjModel) -> np.ndarray | None:
    """Build (nu, nq), which turns qpos into the control that would hold each servo there. None for other actuators."""
    if not model.nu or not model.nu == model.nout == model.nactuator:
        return None
    matrix = np.zeros((model.nu, model.nq), np.float32)
    for actuator in range(model.nu):
        joints = driven_joints(model, actuator)
        if not joints or not is_servo(model, actuator):
            return None
        per_length = -model.actuator_biasprm[actuator, 1] / model.actuator_gainprm[actuator, 0]
        for joint, share in joints.items():
            matrix[actuator, model.jnt_qposadr[joint]] = share * model.actuator_gear[actuator, 0] * per_length
    return matrix


def is_servo(model: mujoco.MjModel, actuator: int) -> bool:
    """Tell whether an actuator's control is a position."""
    has_spring = model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE
    integrates = model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_INTEGRATOR
    return bool(has_spring and model.actuator_biasprm[actuator, 1] < 0 and not integrates)


def driven_joints(model: mujoco.MjModel, actuator: int) -> dict[int, float]:
    """Give the hinges and slides that an actuator moves, directly or by a fixed tendon, each with its coefficient."""
    target = int(model.actuator_trnid[actuator, 0])
    joints = {}
    if model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT:
        joints = {target: 1.0}
    elif model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_TENDON:
        wraps = range(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
        on_joints = [wrap for wrap in wraps if model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_JOINT]
        joints = {int(model.wrap_objid[wrap]): float(model.wrap_prm[wrap]) for wrap in on_joints}
    is_scalar = model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)
    return {joint: share for joint, share in joints.items() if is_scalar[joint]}


def servo_names(model: mujoco.MjModel) -> list[str]:
    """Name each servo after its joint, as a robot's driver does, or after itself if it moves several."""
    joints = [list(driven_joints(model, actuator)) for actuator in range(model.nu)]
    return [
        (model.joint(own[0]).name if len(own) == 1 else name).rpartition("/")[2]
        for own, name in zip(joints, names(model, "actuator"), strict=True)
    ]


def travel(model: mujoco.MjModel, actuator: int) -> tuple[float, float]:
    """Find a servo's least and greatest control. One with no limits gets a turn either way."""
    if model.actuator_ctrllimited[actuator]:
        return tuple(model.actuator_ctrlrange[actuator].tolist())
    joint = next(iter(driven_joints(model, actuator)))
    return tuple(model.jnt_range[joint].tolist()) if model.jnt_limited[joint] else (-2 * np.pi, 2 * np.pi)


def per_servo(model: mujoco.MjModel, name: str) -> np.ndarray:
    """Read `BACKLASH` or `DELAY`, (nu,). Either is zero if the scene does not give it."""
    return np.array(numbers(model, name, [0.0] * model.nu), np.float32)


def take_out_delays(spec: mujoco.MjSpec) -> None:
    """Move the actuators' delays to `DELAY`, so that episodes can vary them, on any engine."""
    spec.add_numeric(name=DELAY, data=[actuator.delay for actuator in spec.actuators])
    for actuator in spec.actuators:
        actuator.delay = 0
        actuator.nsample = 0


def factors(key: jax.Array, spread: float, count: int) -> jax.Array:
    """Draw factors from 1 / spread to spread."""
    return spread ** jax.random.uniform(key, (count,), minval=-1)


def vary(key: jax.Array, model: mjx.Model, mj: mujoco.MjModel) -> mjx.Model:
    """Draw gains, damping, friction, and the error of each hinge's zero, about those of `model`."""
    gain_key, damping_key, friction_key, zero_key = jax.random.split(key, 4)
    joints = np.array([joint for actuator in range(mj.nactuator) for joint in driven_joints(mj, actuator)], int)
    dofs = np.unique(mj.jnt_dofadr[joints])
    gains = factors(gain_key, _GAIN_SPREAD, mj.nactuator)[:, None]
    changes = {
        "actuator_gainprm": model.actuator_gainprm.at[:, :1].multiply(gains),
        "dof_damping": model.dof_damping.at[dofs].multiply(factors(damping_key, _DAMPING_SPREAD, len(dofs))),
    }
    if mj.actuator_biasprm.any():
        changes["actuator_biasprm"] = model.actuator_biasprm.at[:, :3].multiply(gains)
    if mj.dof_frictionloss[dofs].any():
        friction = factors(friction_key, _FRICTION_SPREAD, len(dofs))
        changes["dof_frictionloss"] = model.dof_frictionloss.at[dofs].multiply(friction)
    if readings(mj) is not None:
        coupled = mj.eq_type == mujoco.mjtEq.mjEQ_JOINT
        alone = np.setdiff1d(joints, [mj.eq_obj1id[coupled], mj.eq_obj2id[coupled]])
        hinges = mj.jnt_qposadr[alone[mj.jnt_type[alone] == mujoco.mjtJoint.mjJNT_HINGE]]
        errors = _ZERO_ERROR * jax.random.uniform(zero_key, hinges.shape, minval=-1)
        changes["qpos0"] = jnp.asarray(model.qpos0).at[hinges].add(errors)
    return model.replace(**changes)
