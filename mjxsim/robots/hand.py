"""Measuring a hand: which way it points, how its fingers close, and the point between them."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mjxsim.physics.model.shared import ancestry
from mjxsim.robots.actuators import actuator_of
from mjxsim.robots.parts import NO_GRIPPER, Parts
from mjxsim.scans.geoms import colliders, face_areas, sample_triangles, world_triangles
from mjxsim.tasks.controllers.sizes import USUAL_OBJECT_SIZE
from render.common.errors import UserError

_POSES = 31  # of the gripper, over its whole range
_SETTLING_STEPS = 200
_POINTS = 30_000
_TIP_LENGTH = 0.012  # metres of the fingers' ends, between which the gap is measured
_WIDEST_OPENING = 0.085  # metres; wider fingers only hit other things
_WIDEST_JAW = np.radians(42)  # of a single jaw, beyond which it would scoop and not pinch
_GRASP_DEPTH = 0.3  # of the object's size, from the fingers' ends to the pinch point
_CLEARANCE = 0.6  # of its even share, on the side of a fixed finger
_CLOSING_SECONDS = 0.15  # in which it must go half way
_PINCH_FORCES = (8.0, 25.0)  # the least and most newtons on the object


class Grip(NamedTuple):
    """How a gripper closes."""

    opened: float  # its control
    closed: float
    open_qpos: dict[str, float]  # of the fingers' joints
    opening: float  # metres
    lever: float  # metres of gap for each unit of the actuator's length
    squeeze: float  # newtons, on the object


class Hand(NamedTuple):
    """Hand, in its body's frame."""

    pinch: np.ndarray  # (3,)
    approach: np.ndarray  # (3,), the way that it points
    across: np.ndarray  # (3,), the way that its fingers open
    object_size: float  # metres across
    grip: Grip | None = None


class Surface(NamedTuple):
    """Points on some geoms, each in the frame of its body."""

    points: np.ndarray  # (N, 3)
    geoms: np.ndarray  # (N,)
    bodies: np.ndarray  # (N,)

    @classmethod
    def of(cls, model: mujoco.MjModel, data: mujoco.MjData, geoms: np.ndarray, hull: bool) -> "Surface":
        each = [world_triangles(model, data, geom, hull=hull) for geom in geoms]
        faces = np.concatenate(each)
        points, _, chosen = sample_triangles(faces, face_areas(faces), _POINTS)
        owners = np.repeat(geoms, list(map(len, each)))[chosen]
        bodies = model.geom_bodyid[owners]
        local = np.einsum("nji,nj->ni", data.xmat[bodies].reshape(-1, 3, 3), points - data.xpos[bodies])
        return cls(local, owners, bodies)

    def seen_from(self, data: mujoco.MjData, body: int) -> np.ndarray:
        """Place the points (N, 3) in a body's frame."""
        world = np.einsum("nij,nj->ni", data.xmat[self.bodies].reshape(-1, 3, 3), self.points) + data.xpos[self.bodies]
        return (world - data.xpos[body]) @ data.xmat[body].reshape(3, 3)


def geoms_of_hand(model: mujoco.MjModel, parts: Parts) -> np.ndarray:
    """List the geoms of the hand and of all that it carries."""
    return np.flatnonzero(ancestry(model.body_parentid)[model.geom_bodyid, model.body(parts.hand).id])


def is_finger(model: mujoco.MjModel, parts: Parts, bodies: np.ndarray) -> np.ndarray:
    """Tell which of the hand's bodies move within it."""
    return model.body_weldid[bodies] != model.body(parts.hand).id


def approach_of(model: mujoco.MjModel, parts: Parts, surface: Surface, points: np.ndarray) -> np.ndarray:
    """Find the way (3,) from the arm's last joint to the fingers. If that joint rolls the hand, it is its axis."""
    joint = model.joint(parts.arm[-1])
    fingers = points[is_finger(model, parts, surface.bodies)]
    outwards = (fingers if len(fingers) else points).mean(0) - joint.pos
    along = outwards @ joint.axis
    if abs(along) > 0.5 * np.linalg.norm(outwards) or not len(fingers):
        return np.copysign(1, along if len(fingers) else joint.axis @ _from_parent(model, parts)) * joint.axis
    return _unit(outwards - along * joint.axis)


def _from_parent(model: mujoco.MjModel, parts: Parts) -> np.ndarray:
    """Find the way from the last joint but one to the middle of the hand, in the hand's frame."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    geoms = geoms_of_hand(model, parts)
    middle = data.geom_xpos[geoms].mean(0) if len(geoms) else data.body(parts.hand).xpos
    return (middle - data.joint(parts.arm[-2]).xanchor) @ data.body(parts.hand).xmat.reshape(3, 3)


def measure(model: mujoco.MjModel, parts: Parts, object_size: float | None) -> Hand:
    """Measure a hand by its colliders. The object's size is half its opening, unless that is given."""
    body = model.body(parts.hand).id
    if parts.gripper is None:
        return _bare_flange(model, parts, object_size or USUAL_OBJECT_SIZE)
    poses = _sweep(model, parts)
    solid = np.intersect1d(geoms_of_hand(model, parts), colliders(model))
    surface = Surface.of(model, poses[0], solid, hull=True)
    points = np.array([surface.seen_from(data, body) for data in poses])
    moving = is_finger(model, parts, surface.bodies)
    approach = approach_of(model, parts, surface, points.mean(0))
    off_axis = np.cross(points[:, moving] - model.joint(parts.arm[-1]).pos, approach)
    if (off_axis[0] ** 2).sum() > (off_axis[-1] ** 2).sum():  # Closed fingers are the nearer to the axis.
        poses = poses[::-1]
        points = points[::-1]

    depths = points @ approach
    at_tips = depths[0] > depths[0].max() - _TIP_LENGTH
    tips = points[:, at_tips]
    travel = tips[_POSES // 4] - tips[0]
    travel -= np.outer(travel @ approach, approach)
    distances = np.linalg.norm(travel, axis=1)
    across = _unit(travel[distances.argmax()])
    leads = travel @ across > 0.3 * distances.max()
    if leads.all() or not distances.max() > 1e-4:
        raise UserError(f"{parts.gripper!r} closes no two fingers; name another with --gripper, or say {NO_GRIPPER}")
    one_side = (tips[:, leads] @ across).min(1)
    other_side = (tips[:, ~leads] @ across).max(1)
    gaps = one_side - other_side

    has_one_jaw = np.median(distances[~leads]) < 0.1 * distances.max()
    jaw = surface.bodies[at_tips][distances.argmax()]
    is_usable = gaps <= max(_WIDEST_OPENING, 2 * (object_size or 0))
    if has_one_jaw:
        is_usable &= np.array([_turn(poses[0], data, jaw, body) for data in poses]) <= _WIDEST_JAW
    widest = int(np.cumprod(is_usable).sum()) - 1
    size = object_size or min(USUAL_OBJECT_SIZE, (max(gaps[0], 0) + gaps[widest]) / 2)
    if not (widest > 0 and gaps[0] < size < gaps[widest]):
        raise UserError(
            f"the fingers go from {1000 * max(gaps[0], 0):.0f} to {1000 * gaps[widest]:.0f} mm apart, and cannot hold "
            f"an object of {1000 * size:.0f} mm; --object-size is in metres"
        )

    sideways = np.cross(approach, across)
    clearance = (gaps[widest] - size) / 2 * (_CLEARANCE if has_one_jaw else 1)
    pinch = approach * (depths[: widest + 1].max() - _GRASP_DEPTH * size)
    pinch += across * (other_side[widest] + clearance + size / 2)
    pinch += sideways * (tips[0] @ sideways).mean()
    return Hand(
        pinch, approach, across, float(size), _grip(model, parts, poses[: widest + 1], gaps[: widest + 1], size)
    )


def _bare_flange(model: mujoco.MjModel, parts: Parts, object_size: float) -> Hand:
    """Take the end of an arm that has no gripper."""
    joint = model.joint(parts.arm[-1])
    approach = np.copysign(1, joint.axis @ _from_parent(model, parts)) * joint.axis
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    geoms = geoms_of_hand(model, parts)
    length = 0.0
    if len(geoms):
        points = Surface.of(model, data, geoms, hull=False).seen_from(data, model.body(parts.hand).id)
        length = ((points - joint.pos) @ approach).max()
    across = _unit(np.cross(approach, np.eye(3)[np.abs(approach).argmin()]))
    return Hand(joint.pos + length * approach, approach, across, object_size)


def _sweep(model: mujoco.MjModel, parts: Parts) -> list[mujoco.MjData]:
    """Drive the gripper through its range, without weight or contacts. Linkages then find their own poses."""
    model = _weightless(model)
    model.dof_frictionloss = 0
    model.actuator_forcelimited = False
    data = mujoco.MjData(model)
    actuator = _gripper_servo(model, parts)
    poses = []
    low, high = model.actuator_ctrlrange[actuator]
    for number, control in enumerate(np.linspace(low, high, _POSES)):
        data.ctrl[actuator] = control
        mujoco.mj_step(model, data, _SETTLING_STEPS * (1 if number else 5))
        mujoco.mj_forward(model, data)
        poses.append(copy.copy(data))
    return poses


def _grip(model: mujoco.MjModel, parts: Parts, poses: list[mujoco.MjData], gaps: np.ndarray, size: float) -> Grip:
    """Describe a gripper by its poses and gaps, from closed to open."""
    actuator = _gripper_servo(model, parts)
    lengths = np.array([data.actuator_length[actuator] for data in poses])
    lever = float(abs((gaps[-1] - gaps[0]) / (lengths[-1] - lengths[0])))
    closed = float(poses[0].ctrl[actuator])
    bias = model.actuator_biasprm[actuator]
    force = model.actuator_gainprm[actuator, 0] * closed + bias[0] + bias[1] * np.interp(size, gaps, lengths)
    below = ancestry(model.body_parentid)[model.jnt_bodyid, model.body(parts.hand).id]
    joints = np.flatnonzero(below & is_finger(model, parts, model.jnt_bodyid))
    open_qpos = {model.joint(joint).name: float(poses[-1].joint(joint).qpos[0]) for joint in joints}
    return Grip(float(poses[-1].ctrl[actuator]), closed, open_qpos, float(gaps[-1]), lever, abs(force) / lever)


def bound_pinch_force(spec: mujoco.MjSpec, model: mujoco.MjModel, parts: Parts, grip: Grip) -> str | None:
    """Strengthen a gripper that would drop the object, or limit one that would sink into it. Returns what it did."""
    index = _gripper_servo(model, parts)
    servo = spec.actuator(model.actuator(index).name)
    least, most = _PINCH_FORCES
    limit = model.actuator_forcerange[index, 1] / grip.lever if model.actuator_forcelimited[index] else np.inf
    if grip.squeeze < least:
        servo.gainprm[0] = model.actuator_gainprm[index, 0] * least / grip.squeeze
        servo.biasprm[:3] = model.actuator_biasprm[index, :3] * least / grip.squeeze
        return f"its servo is stiffened to pinch with {least:.0f} N, from {grip.squeeze:.1f}"
    while most < min(grip.squeeze, limit):
        if _closes_in_time(model, index, grip, most * grip.lever):
            servo.forcerange = -most * grip.lever, most * grip.lever
            servo.forcelimited = True
            return f"its pinch is limited to {most:.0f} N, from {min(grip.squeeze, limit):.0f}"
        most *= 1.5
    return None


def _closes_in_time(model: mujoco.MjModel, actuator: int, grip: Grip, force: float) -> bool:
    """Tell whether a gripper with this limit still overcomes its own friction and inertia."""
    model = _weightless(model)
    model.actuator_forcerange[actuator] = -force, force
    model.actuator_forcelimited[actuator] = True
    data = mujoco.MjData(model)
    for name, position in grip.open_qpos.items():
        data.joint(name).qpos = position
    data.ctrl[actuator] = grip.closed
    mujoco.mj_forward(model, data)
    start = data.actuator_length[actuator]
    mujoco.mj_step(model, data, round(_CLOSING_SECONDS / model.opt.timestep))
    return abs(data.actuator_length[actuator] - start) * grip.lever > grip.opening / 2


def _weightless(model: mujoco.MjModel) -> mujoco.MjModel:
    """Copy a model, without gravity or contacts."""
    model = copy.copy(model)
    for flag in (mujoco.mjtDisableBit.mjDSBL_GRAVITY, mujoco.mjtDisableBit.mjDSBL_CONTACT):
        model.opt.disableflags |= flag
    return model


def _turn(first: mujoco.MjData, second: mujoco.MjData, body: int, hand: int) -> float:
    """Measure the radians by which a body has turned within the hand."""
    before, after = (data.xmat[hand].reshape(3, 3).T @ data.xmat[body].reshape(3, 3) for data in (first, second))
    return float(Rotation.from_matrix(before.T @ after).magnitude())


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _gripper_servo(model: mujoco.MjModel, parts: Parts) -> int:
    actuator = actuator_of(model, parts.gripper or "")
    assert actuator is not None, "the gripper is given a servo before it is measured"
    return actuator
