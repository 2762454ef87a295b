"""Telling an arm's joints from its gripper's."""

import re
from typing import NamedTuple

import mujoco
import numpy as np

from mjxsim import urdf
from mjxsim.physics.model.shared import ancestry
from mjxsim.real.servos import driven_joints
from render.common.errors import UserError
from render.common.names import find, names

NO_GRIPPER = "none"

FINGER_WORDS = re.compile("grip|finger|jaw|claw|knuckle|driver", re.IGNORECASE)
_FEWEST_JOINTS = 3
_OFF_AXIS = 0.015  # metres


class Parts(NamedTuple):
    """Names of a robot's parts."""

    arm: list[str]  # the driven joints, from the base outwards
    gripper: str | None  # the joint that is driven to open and close the fingers
    hand: str  # the body that the arm's last joint moves


def tidy(spec: mujoco.MjSpec) -> None:
    """Name every body, joint and actuator."""
    for kind, elements in {"body": spec.bodies, "joint": spec.joints, "actuator": spec.actuators}.items():
        for number, element in enumerate(elements):
            element.name = element.name or f"{kind}_{number}"


def find_parts(model: mujoco.MjModel, gripper: str | None) -> Parts:
    """Find the parts, given the value of `--gripper`."""
    joint_names = names(model, "joint")
    driven = _driven(model)
    is_below = ancestry(model.body_parentid)[np.ix_(model.jnt_bodyid, model.jnt_bodyid)]  # [joint, its ancestor]
    if gripper == NO_GRIPPER:
        fingers = []
    elif gripper:
        fingers = [find(model, "joint", gripper)]
    else:
        fingers = _likely_fingers(model, driven, is_below)

    others = [joint for joint in driven if joint not in fingers]
    ends = fingers or [joint for joint in others if is_below[others, joint].sum() == 1]
    arms = {tuple(joint for joint in others if is_below[end, joint]) for end in ends}
    if len(arms) > 1:
        choices = ", ".join(joint_names[end] for end in ends)
        raise UserError(f"it has several limbs; name the joint of one's gripper with --gripper, such as {choices}")
    arm = next(iter(arms), ())
    if len(arm) < _FEWEST_JOINTS:
        raise UserError(f"an arm needs {_FEWEST_JOINTS} or more driven joints, and this has {len(arm)}")
    if gripper is None and not fingers and not _is_flange(model, arm[-1]):
        raise UserError(
            f"no joint is named as a gripper's is; give one of {', '.join(joint_names[joint] for joint in driven)} "
            f"with --gripper, or --gripper {NO_GRIPPER}"
        )
    hand = model.body(model.jnt_bodyid[arm[-1]]).name
    return Parts([joint_names[joint] for joint in arm], joint_names[fingers[0]] if fingers else None, hand)


def _driven(model: mujoco.MjModel) -> list[int]:
    """List the joints that have actuators, or if none has, those that follow no other."""
    if model.nactuator:
        return sorted({joint for actuator in range(model.nactuator) for joint in driven_joints(model, actuator)})
    followers = model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT]
    return np.setdiff1d(np.flatnonzero(model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)), followers).tolist()


def _likely_fingers(model: mujoco.MjModel, driven: list[int], is_below: np.ndarray) -> list[int]:
    """Find the outermost driven joints that slide, are coupled, or are named like fingers."""
    labels = {joint: model.joint(joint).name.rpartition("/")[2] for joint in driven}
    for actuator in range(model.nactuator):
        for joint in driven_joints(model, actuator):
            labels[joint] += f" {model.actuator(actuator).name.rpartition('/')[2]}"
    coupled = model.eq_type == mujoco.mjtEq.mjEQ_JOINT
    likely = [
        joint
        for joint in driven
        if FINGER_WORDS.search(labels[joint])
        or model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
        or joint in (*model.eq_obj1id[coupled], *model.eq_obj2id[coupled])
    ]
    unlikely = [joint for joint in driven if joint not in likely]
    return [joint for joint in likely if not is_below[unlikely, joint].any()]


def _is_flange(model: mujoco.MjModel, joint: int) -> bool:
    """Tell whether what a joint turns has its mass about its axis, as the end of an arm has and a jaw has not."""
    offset = model.body_ipos[model.jnt_bodyid[joint]] - model.jnt_pos[joint]
    return bool(np.linalg.norm(np.cross(offset, model.jnt_axis[joint])) < _OFF_AXIS)


def keep_only(spec: mujoco.MjSpec, model: mujoco.MjModel, parts: Parts) -> list[str]:
    """Fix the base, make other driven fingers follow the gripper, and lock all other limbs. Returns what it did."""
    is_below = ancestry(model.body_parentid)
    hand = model.body(parts.hand).id
    kept = [model.joint(name).id for name in (*parts.arm, parts.gripper) if name]
    for actuator in reversed(range(model.nactuator)):
        if not driven_joints(model, actuator).keys() & kept:
            spec.delete(spec.actuators[actuator])

    changes = []
    for joint in range(model.njnt):
        body = model.jnt_bodyid[joint]
        name = model.joint(joint).name
        if model.body_rootid[body] != model.body_rootid[hand] or joint in kept:
            continue
        if parts.gripper and is_below[body, hand] and body != hand:
            if joint in _driven(model) and not _is_tied(model, joint, kept[-1]):
                _follow(spec, model, name, parts.gripper)
                changes.append(f"{name} follows {parts.gripper}")
        elif joint in _driven(model) or not is_below[hand, body] or model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            for equality in [each for each in spec.equalities if name in (each.name1, each.name2)]:
                spec.delete(equality)
            spec.delete(spec.joint(name))
            changes.append(f"{name} is locked")
    return changes


def _is_tied(model: mujoco.MjModel, joint: int, gripper: int) -> bool:
    """Tell whether an equality or an actuator joins two joints already."""
    coupled = model.eq_type == mujoco.mjtEq.mjEQ_JOINT
    groups = [set(pair) for pair in zip(model.eq_obj1id[coupled], model.eq_obj2id[coupled], strict=True)]
    groups += [set(driven_joints(model, actuator)) for actuator in range(model.nactuator)]
    return any({joint, gripper} <= group for group in groups)


def _follow(spec: mujoco.MjSpec, model: mujoco.MjModel, follower: str, leader: str) -> None:
    """Couple two fingers, which leave their zeros together, each towards the further end of its range."""
    far_ends = [max(model.joint(name).range, key=abs) or 1.0 for name in (follower, leader)]
    urdf.couple(spec, follower, leader, 0.0, far_ends[0] / far_ends[1])
