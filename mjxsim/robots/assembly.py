"""Assembling a robot's scene, from top to bottom."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.robots import actuators, colliders, stage
from mjxsim.robots.hand import Hand, bound_pinch_force, measure
from mjxsim.robots.home import Home, find_home, home_from
from mjxsim.robots.parts import Parts, find_parts, keep_only, tidy
from mjxsim.scans.geoms import collider_corners
from mjxsim.scene import Scene
from mjxsim.tasks.controllers import sizes
from render.common.errors import UserError, one_line
from render.common.names import find, names
from render.common.progress import waiting
from render.maths.joints import MOST_DISAGREEMENT, MOTORS

Report = Callable[[str], None]
PREFIX = "arm/"  # of a robot's names in another scene
_HIDDEN_SITES = 5  # their group


class Choices(NamedTuple):
    """What the user said, in place of what would be worked out. See `mjxsim robot --help`."""

    gripper: str | None
    pinch: tuple[float, float, float] | None
    home: list[float] | None
    object_size: float | None
    camera: str | None
    camera_pose: tuple[float, ...] | None
    fovy: float


class Robot(NamedTuple):
    """Robot that is ready to be stood somewhere."""

    spec: mujoco.MjSpec
    parts: Parts
    hand: Hand
    home: Home
    base: np.ndarray  # (3,), the point that stands on the table


def prepare(spec: mujoco.MjSpec, choices: Choices, report: Report) -> Robot:
    """Give a maker's robot servos, colliders, a pinch point, a home pose and a wrist camera."""
    tidy(spec)
    model = spec.compile()
    parts = find_parts(model, choices.gripper)
    makers = _makers_home(model, parts)
    for key in list(spec.keys):
        spec.delete(key)
    report(f"arm: {', '.join(parts.arm)}")
    if off_centre := _off_lerobots_zero(model, parts):
        report(
            f"zero angles: those of {', '.join(off_centre)} are not LeRobot's, in the middle of the travel, so `mjxsim "
            "deploy` will refuse a policy from this scene. For a real arm, use a file such as so101_new_calib.urdf"
        )
    for change in keep_only(spec, model, parts):
        report(f"joints: {change}")
    actuators.set_solver(spec)
    if added := actuators.add_servos(spec, parts):
        report(f"servos: added to {', '.join(added)}; their gains are guesses, which `mjxsim identify` measures")
    if steadied := actuators.steady_servos(spec):
        report(f"servos: armature is added to {', '.join(steadied)}, which would chatter at their force limits")

    if parts.gripper:
        with waiting("splitting the fingers into convex pieces"):
            if pieces := colliders.split_fingers(spec, parts):
                report(f"fingers: split into {pieces} convex pieces")
    colliders.set_contacts(spec, parts)
    model = spec.compile()
    hand = _with_pinch(spec, model, parts, measure(model, parts, choices.object_size), choices.pinch)
    if hand.grip:
        report(f"gripper: {parts.gripper}, which opens to {1000 * hand.grip.opening:.0f} mm")
        if bounded := bound_pinch_force(spec, model, parts, hand.grip):
            report(f"gripper: {bounded}")
    else:
        report("gripper: none, so it can reach but not lift")

    model = spec.compile()
    root = model.body_rootid[model.body(parts.hand).id]
    base = posed(model, None).xpos[root].copy()
    pinch = model.site(stage.PINCH).id
    with waiting("looking for a home pose"):
        home = (
            home_from(model, parts, pinch, base[2], choices.home)
            if choices.home
            else find_home(model, parts, hand, pinch, base[2], makers)
        )
    angles = " ".join(f"{angle:.2f}" for angle in home.angles.values())
    report(f"home: {angles}; the tasks' distances are {home.scale:g} of the usual")
    robot = Robot(spec, parts, hand, home, base)
    data = _at_home(model, robot)
    colliders.free_from_table(spec, model, data, root, base[2])
    report(f"camera: {_mount_camera(robot, model, data, choices)}")
    return robot


def _off_lerobots_zero(model: mujoco.MjModel, parts: Parts) -> list[str]:
    """List the joints of a LeRobot follower whose zero is far from the middle of their travel."""
    if not set(parts.arm) <= set(MOTORS):
        return []
    return [name for name in parts.arm if abs(np.degrees(model.joint(name).range.mean())) >= MOST_DISAGREEMENT]


def _makers_home(model: mujoco.MjModel, parts: Parts) -> dict[str, float]:
    keyframe = home_keyframe(model)
    data = posed(model, keyframe)
    return {name: float(data.joint(name).qpos[0]) for name in parts.arm} if keyframe else {}


def _with_pinch(
    spec: mujoco.MjSpec, model: mujoco.MjModel, parts: Parts, hand: Hand, given: tuple[float, ...] | None
) -> Hand:
    """Add the site between the fingers. One of that name in the maker's file is kept under another."""
    if given:
        hand = hand._replace(pinch=np.array(given))
    if stage.PINCH in names(model, "site"):
        _rename(spec, spec.site(stage.PINCH), f"{stage.PINCH}_of_maker")
    site = spec.body(parts.hand).add_site(name=stage.PINCH, pos=hand.pinch, quat=[1, 0, 0, 0], group=_HIDDEN_SITES)
    site.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    return hand


def _rename(spec: mujoco.MjSpec, element: mujoco.MjsSite | mujoco.MjsCamera, name: str) -> None:
    for sensor in spec.sensors:
        sensor.objname = name if sensor.objname == element.name else sensor.objname
        sensor.refname = name if sensor.refname == element.name else sensor.refname
    element.name = name


def _mount_camera(robot: Robot, model: mujoco.MjModel, data: mujoco.MjData, choices: Choices) -> str:
    """Make sure of a camera with the name that the tasks look for. Returns what it did."""
    spec = robot.spec
    on_hand = np.flatnonzero(model.body_weldid[model.cam_bodyid] == model.body(robot.parts.hand).id).tolist()
    named = [index for index, name in enumerate(names(model, "camera")) if name == stage.WRIST_CAMERA]
    own = [find(model, "camera", choices.camera)] if choices.camera else named + on_hand
    if named and (choices.camera_pose or named[0] != own[0]):
        _rename(spec, spec.camera(stage.WRIST_CAMERA), f"{stage.WRIST_CAMERA}_of_maker")
    if choices.camera_pose:
        quat = Rotation.from_euler("xyz", choices.camera_pose[3:], degrees=True).as_quat(scalar_first=True)
        stage.add_camera(spec.body(robot.parts.hand), stage.WRIST_CAMERA, choices.camera_pose[:3], quat, choices.fovy)
        return f"{stage.WRIST_CAMERA} is added where --camera-pose says, on {robot.parts.hand}"
    if own:
        _rename(spec, spec.cameras[own[0]], stage.WRIST_CAMERA)
        return f"{stage.WRIST_CAMERA} is the maker's {model.camera(own[0]).name!r}"
    eye, quat = stage.wrist_camera_pose(model, data, robot.parts, robot.hand, robot.home)
    stage.add_camera(spec.body(robot.parts.hand), stage.WRIST_CAMERA, eye, quat, choices.fovy)
    with warnings.catch_warnings(action="ignore"):  # Any of the angles that give this rotation will do.
        degrees = Rotation.from_quat(quat, scalar_first=True).as_euler("xyz", degrees=True)
    pose = " ".join([*(f"{metres:.3f}" for metres in eye), *(f"{angle:.0f}" for angle in degrees)])
    return f"{stage.WRIST_CAMERA} is added on {robot.parts.hand}, at --camera-pose {pose}; give your own camera's"


def on_a_table(robot: Robot) -> mujoco.MjSpec:
    """Complete the robot's own file with whatever it lacks."""
    return _furnished(robot.spec, robot, robot.home, has_scans=False)


def in_a_room(
    robot: Robot, room: Scene, at: np.ndarray, height: float | None, yaw: float, report: Report
) -> mujoco.MjSpec:
    """Stand the robot's base at (x, y) in another scene, facing `yaw` radians from the x axis."""
    turn = Rotation.from_rotvec([0, 0, yaw - np.arctan2(robot.home.forward[1], robot.home.forward[0])])
    offset = turn.apply(robot.home.spot - robot.base)
    if height is None:
        height = stage.surface_height(room, at)
        under_hand = stage.surface_height(room, at + offset[:2])
        if abs(under_hand - height) > stage.LEVEL_ENOUGH:
            raise UserError(
                f"the surface is at a height of {height:.2f} under the base, and {under_hand:.2f} under the hand; "
                "move it with --at, turn it with --yaw, or give --height"
            )
        height = under_hand
    report(f"place: on a surface at a height of {height:.3f}")
    base = np.append(at, height)

    if any(name.rpartition("/")[2] == stage.PINCH for name in names(room.model, "site")):
        raise UserError(f"--scene holds a robot already, with a site {stage.PINCH!r}; give one without")
    assert room._new_spec is not None
    spec = room._new_spec()
    for key in list(spec.keys):
        spec.delete(key)
    spec.option = robot.spec.option
    spec.assets = spec.assets | robot.spec.assets
    root = robot.spec.body(robot.parts.hand)
    while root.parent.name != "world":
        root = root.parent
    frame = spec.worldbody.add_frame(pos=base - turn.apply(robot.base), quat=turn.as_quat(scalar_first=True))
    try:
        frame.attach_body(root, PREFIX)
        spec.compile()
    except ValueError as error:
        raise UserError(f"the robot cannot join --scene: {one_line(error)}") from None
    home = robot.home._replace(spot=base + offset, forward=turn.apply(robot.home.forward))
    return _furnished(spec, robot, home, has_scans=bool(room.splats), prefix=PREFIX)


def _furnished(spec: mujoco.MjSpec, robot: Robot, home: Home, has_scans: bool, prefix: str = "") -> mujoco.MjSpec:
    """Add a table, an object, a light and a camera if they are missing; then the tasks' sizes and the keyframe."""
    model = spec.compile()
    data = posed(model, None)
    height = stage.collider_near(model, data, home.spot)
    if height is None:
        stage.add_table(spec, home, is_hidden=has_scans)
    spot = home.spot if height is None else np.append(home.spot[:2], height)
    if stage.OBJECT in names(model, "body"):
        body = data.body(stage.OBJECT)
        points = collider_corners(model, data, model.body_rootid[model.geom_bodyid] == body.id)
        spec.body(stage.OBJECT).pos += spot - np.append(body.xipos[:2], points[:, 2].min(initial=body.xipos[2]))
    else:
        stage.add_object(spec, spot, robot.hand.object_size)
    if not model.nlight:
        stage.add_light(spec, spot)
    if stage.FRONT_CAMERA not in names(model, "camera"):
        stage.add_front_camera(spec, home)

    numbers = {sizes.SCALE: [home.scale], sizes.OBJECT_SIZE: [robot.hand.object_size]}
    if grip := robot.hand.grip:
        numbers |= {sizes.OPENING: [grip.opening], sizes.GRIP: [grip.opened, grip.closed]}
    for name, values in numbers.items():
        set_numbers(spec, name, values)

    model = spec.compile()
    data = _at_home(model, robot, prefix)
    hold_against_gravity(model, data, [prefix + name for name in robot.parts.arm])
    spec.add_key(name="home", qpos=data.qpos, ctrl=data.ctrl)
    stage.require_room_for_object(spec.compile())
    return spec


def _at_home(model: mujoco.MjModel, robot: Robot, prefix: str = "") -> mujoco.MjData:
    data = mujoco.MjData(model)
    grip = robot.hand.grip
    for name, angle in (robot.home.angles | (grip.open_qpos if grip else {})).items():
        data.joint(prefix + name).qpos = angle
    if grip:
        data.ctrl[actuators.actuator_of(model, f"{prefix}{robot.parts.gripper}")] = grip.opened
    mujoco.mj_forward(model, data)
    return data


def hold_against_gravity(model: mujoco.MjModel, data: mujoco.MjData, joints: list[str]) -> None:
    """Set the controls with which these joints' servos keep the pose in `data`."""
    for name in joints:
        actuator = actuators.actuator_of(model, name)
        joint = data.joint(name)
        load = (data.qfrc_bias - data.qfrc_gravcomp)[model.joint(name).dofadr[0]]
        offset, per_position = model.actuator_biasprm[actuator, :2]
        data.ctrl[actuator] = (load - offset - per_position * joint.qpos[0]) / model.actuator_gainprm[actuator, 0]


def set_numbers(spec: mujoco.MjSpec, name: str, values: list[float]) -> None:
    """Write a `<numeric>`, in place of any of that name."""
    if spec.numeric(name) is not None:
        spec.delete(spec.numeric(name))
    spec.add_numeric(name=name, data=values, size=len(values))
