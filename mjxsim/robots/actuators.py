"""Position servos for the joints that a maker's file leaves without."""

import mujoco
import numpy as np

from mjxsim.real.servos import driven_joints, is_servo
from mjxsim.robots.parts import Parts
from render.common.errors import UserError

TIMESTEP = 0.0025  # seconds

_FULL_EFFORT_ERROR = {mujoco.mjtJoint.mjJNT_HINGE: 0.05, mujoco.mjtJoint.mjJNT_SLIDE: 0.02}  # radians or metres
_FASTEST = 100.0  # rad/s: the natural frequency that a joint's armature keeps it under
_SPARE_EFFORT = 3.0  # times the most that gravity asks, for a joint whose file gives no effort
_LEAST_EFFORT = {mujoco.mjtJoint.mjJNT_HINGE: 1.0, mujoco.mjtJoint.mjJNT_SLIDE: 20.0}
_FAR_WIDER = 3.0  # times a joint's travel. A maker may go a little past it, to squeeze.
_POSES = 64  # in which gravity's load is tried


def set_solver(spec: mujoco.MjSpec) -> None:
    """Choose options with which stiff servos are stable and a grasp does not creep."""
    spec.option.timestep = TIMESTEP
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10
    spec.option.iterations = 20
    spec.option.ls_iterations = 20


def actuator_of(model: mujoco.MjModel, joint: str) -> int | None:
    on_it = (index for index in range(model.nactuator) if model.joint(joint).id in driven_joints(model, index))
    return next(on_it, None)


def add_servos(spec: mujoco.MjSpec, parts: Parts) -> list[str]:
    """Give each driven joint a position servo with limits, in place of any other actuator. Returns those joints."""
    model = spec.compile()
    loads = _gravity_loads(model)
    added = []
    for name in filter(None, (*parts.arm, parts.gripper)):
        joint = model.joint(name)
        kind = mujoco.mjtJoint(int(joint.type[0]))
        own = actuator_of(model, name)
        has_range = joint.limited[0] or (own is not None and is_servo(model, own) and model.actuator_ctrllimited[own])
        if name == parts.gripper and not has_range:
            raise UserError(f"the gripper's joint {name!r} has no limits; give it some in its file")
        if own is not None and is_servo(model, own) and (name == parts.gripper or model.actuator_gear[own, 0] == 1):
            if joint.limited[0] and (not model.actuator_ctrllimited[own] or _is_far_wider(model, own, joint.range)):
                _limit(spec.actuator(model.actuator(own).name), joint.range)
            continue

        effort = _stated_effort(model, joint.id, own) or max(
            _SPARE_EFFORT * loads[joint.dofadr[0]], _LEAST_EFFORT[kind]
        )
        if own is not None:
            spec.delete(spec.actuator(model.actuator(own).name))
        stiffness = effort / _FULL_EFFORT_ERROR[kind]
        armature = max(joint.armature[0], stiffness / _FASTEST**2)
        inertia = joint.M0[0] - joint.armature[0] + armature
        spec.joint(name).armature = armature
        servo = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.gear[0] = 1
        servo.set_to_position(kp=stiffness, kv=2 * np.sqrt(stiffness * inertia))
        servo.forcerange = -effort, effort
        servo.forcelimited = True
        servo.ctrllimited = False
        if joint.limited[0]:
            _limit(servo, joint.range)
        added.append(name)

    # A finger that follows is as heavy to move as its leader, or else their coupling is soft.
    for equality in spec.equalities:
        if equality.type == mujoco.mjtEq.mjEQ_JOINT and parts.gripper in added and equality.name2:
            for name in (equality.name1, equality.name2):
                spec.joint(name).armature = max(spec.joint(name).armature, spec.joint(parts.gripper).armature)
    return added


def steady_servos(spec: mujoco.MjSpec) -> list[str]:
    """Add armature where a servo's damping would make a light joint chatter at its force limit. Returns the joints."""
    model = spec.compile()
    changed = []
    for actuator in np.flatnonzero(model.actuator_forcelimited & (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)):
        joint = model.joint(model.actuator_trnid[actuator, 0])
        needed = -model.actuator_biasprm[actuator, 2] * TIMESTEP
        # MuJoCo integrates a clamped force explicitly.
        if not joint.armature[0] and 1 / joint.invweight0[0] < needed / 2:
            spec.joint(joint.name).armature = needed
            changed.append(joint.name)
    return changed


def _is_far_wider(model: mujoco.MjModel, servo: int, travel: np.ndarray) -> bool:
    """Tell whether a servo's targets, in its joint's own units, go so far past the joint that they limit nothing."""
    is_on_joint = model.actuator_trntype[servo] == mujoco.mjtTrn.mjTRN_JOINT and model.actuator_gear[servo, 0] == 1
    is_in_its_units = is_on_joint and model.actuator_gainprm[servo, 0] == -model.actuator_biasprm[servo, 1]
    return bool(is_in_its_units and np.ptp(model.actuator_ctrlrange[servo]) > _FAR_WIDER * np.ptp(travel))


def _limit(servo: mujoco.MjsActuator, ends: np.ndarray) -> None:
    servo.ctrlrange = ends
    servo.ctrllimited = True


def _stated_effort(model: mujoco.MjModel, joint: int, actuator: int | None) -> float:
    """Find the most that the file lets a joint exert, or 0."""
    if actuator is not None and model.actuator_forcelimited[actuator]:
        return float(abs(model.actuator_forcerange[actuator, 1] * model.actuator_gear[actuator, 0]))
    if actuator is not None and model.actuator_ctrllimited[actuator] and not model.actuator_biastype[actuator]:
        per_control = model.actuator_gainprm[actuator, 0] * model.actuator_gear[actuator, 0]
        return float(abs(model.actuator_ctrlrange[actuator, 1] * per_control))
    return float(model.jnt_actfrcrange[joint, 1])


def _gravity_loads(model: mujoco.MjModel) -> np.ndarray:
    """Find (nv,) the most that gravity asks of each dof."""
    data = mujoco.MjData(model)
    rng = np.random.default_rng(0)
    hinges = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE]
    loads = np.zeros((_POSES, model.nv))
    for load in loads:
        data.qpos[hinges] = rng.uniform(-np.pi, np.pi, len(hinges))
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_rne(model, data, 0, load)
    return np.abs(loads).max(0)
