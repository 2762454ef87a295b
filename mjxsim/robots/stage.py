"""What a robot needs around it: cameras, an object, and a table with a light or else a place in a scanned room."""

import mujoco
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.robots.hand import Hand, Surface, geoms_of_hand
from mjxsim.robots.home import Home
from mjxsim.robots.parts import Parts
from mjxsim.scans.frames import Pose, fixed_sites
from mjxsim.scans.geoms import HIDDEN_GROUP, surface_under
from mjxsim.scene import Scene
from render.common.errors import UserError

# The names that the built-in tasks look for.
OBJECT = "bottle"
PINCH = "pinch"
WRIST_CAMERA = "wrist"
FRONT_CAMERA = "front"

_UP = np.array([0.0, 0.0, 1.0])
_OBJECT_HEIGHT = 1.25  # times its width
_DENSITY = 600.0  # kg per cubic metre, as of wood
_OVERLAP = 0.003  # metres
_CAMERA_SETBACK = 2.6  # sizes of the object, from the pinch point
_CAMERA_STANDOFF = 0.025  # metres from the hand
_RESOLUTION = (640, 480)

# A scan's surface is looked for in a disc. Lengths are in metres.
_DISC = 0.12
_CELL = 0.04
_LAYER = 0.015
_LEAST_COVER = 0.6  # of the disc's cells
_HIGHEST_SURFACE = 1.4  # over the lowest; anything above is a ceiling
_COLLIDER_GAP = 0.03
LEVEL_ENOUGH = 0.03


def wrist_camera_pose(
    model: mujoco.MjModel, data: mujoco.MjData, parts: Parts, hand: Hand, home: Home
) -> tuple[np.ndarray, np.ndarray]:
    """Place a camera on the hand's outer side, where it sees the fingers, and the object from the pose in `data`."""
    body = data.body(parts.hand)
    axes = body.xmat.reshape(3, 3)
    outwards = np.cross(hand.approach, hand.across)
    outwards *= np.sign(axes @ outwards @ (home.forward + _UP))
    if hand.grip is None:  # Behind a bare flange lies the wrist, which would fill the picture.
        return hand.pinch + _CAMERA_STANDOFF * hand.approach, _looking(hand.approach, outwards)
    setback = _CAMERA_SETBACK * hand.object_size
    geoms = geoms_of_hand(model, parts)
    bulge = 0.0
    if len(geoms):
        offsets = Surface.of(model, data, geoms, hull=False).seen_from(data, body.id) - hand.pinch
        bulge = (offsets[offsets @ hand.approach > -setback - _CAMERA_STANDOFF] @ outwards).max(initial=0)
    eye = hand.pinch - setback * hand.approach + max(bulge + _CAMERA_STANDOFF, 0.4 * setback) * outwards
    to_pinch, to_object = (_unit(point - eye) for point in (hand.pinch, (home.spot - body.xpos) @ axes))
    return eye, _looking(to_pinch + to_object, outwards)


def add_front_camera(spec: mujoco.MjSpec, home: Home) -> None:
    size = max(home.scale, 0.4)
    eye = home.spot + size * (0.85 * home.forward - 1.0 * np.cross(_UP, home.forward) + 0.8 * _UP)
    target = home.spot + size * (0.3 * _UP - 0.25 * home.forward)
    add_camera(spec.worldbody, FRONT_CAMERA, eye, _looking(target - eye, _UP), 48)


def add_camera(body: mujoco.MjsBody, name: str, eye: ArrayLike, quat: np.ndarray, fovy: float) -> None:
    body.add_camera(name=name, pos=eye, quat=quat, fovy=fovy, resolution=_RESOLUTION)


def _looking(direction: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Turn a camera, which looks along its -z."""
    right = _unit(np.cross(direction, up))
    back = -_unit(direction)
    return Rotation.from_matrix(np.column_stack([right, np.cross(back, right), back])).as_quat(scalar_first=True)


def add_object(spec: mujoco.MjSpec, spot: np.ndarray, size: float) -> None:
    """Stand a cylinder there, which is the same however it is turned."""
    half_height = _OBJECT_HEIGHT * size / 2
    body = spec.worldbody.add_body(name=OBJECT, pos=spot + half_height * _UP)
    body.add_freejoint(name=OBJECT)
    geom = _add_solid(body, OBJECT, mujoco.mjtGeom.mjGEOM_CYLINDER, [size / 2, half_height, 0], [0.85, 0.16, 0.1, 1])
    geom.mass = _DENSITY * np.pi * (size / 2) ** 2 * 2 * half_height
    geom.priority = 1
    geom.friction = 0.4, 0.005, 0.0001  # so that one jaw slides it over the table, and does not topple it
    geom.solref = 0.005, 1


def require_room_for_object(model: mujoco.MjModel) -> None:
    """Refuse a scene in which the object starts inside another loose body."""
    contacts = posed(model, "home").contact
    roots = model.body_rootid[model.geom_bodyid[contacts.geom[contacts.dist < -_OVERLAP]]]
    own = model.body(OBJECT).id
    loose = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    for body in set(roots[(roots == own).any(1)].ravel()) & set(loose) - {own}:
        raise UserError(
            f"the body {model.body(body).name!r} stands where the task's object goes. To make it that object, "
            f"cut it out with --name {OBJECT}; otherwise move the robot, with --at or --yaw"
        )


def add_table(spec: mujoco.MjSpec, home: Home, is_hidden: bool) -> None:
    """Add a surface under the spot. As in MuJoCo, a plane collides everywhere, so in a room it is a board."""
    if is_hidden:
        half_side = 0.35 * home.scale
        table = _add_solid(
            spec.worldbody, "robot_table", mujoco.mjtGeom.mjGEOM_BOX, [half_side, half_side, 0.02], [1] * 4
        )
        table.pos = home.spot - 0.02 * _UP
        table.group = HIDDEN_GROUP
    else:
        side = 1.2 * home.scale
        table = _add_solid(
            spec.worldbody, "robot_table", mujoco.mjtGeom.mjGEOM_PLANE, [side, side, 1], [0.62, 0.55, 0.45, 1]
        )
        table.pos = home.spot


def _add_solid(
    body: mujoco.MjsBody, name: str, kind: mujoco.mjtGeom, size: list[float], rgba: list[float]
) -> mujoco.MjsGeom:
    return body.add_geom(name=name, type=kind, size=size, rgba=rgba, material="", group=0, contype=1, conaffinity=1)


def add_light(spec: mujoco.MjSpec, spot: np.ndarray) -> None:
    direction = np.array([0.3, -0.4, -0.85])
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, pos=spot - 2 * direction, dir=direction, diffuse=[0.5] * 3
    )
    spec.visual.headlight.ambient = [0.35] * 3
    spec.visual.headlight.diffuse = [0.3] * 3
    spec.visual.headlight.specular = [0] * 3


def surface_height(room: Scene, at: np.ndarray) -> float:
    """Find the highest level surface at (x, y), under any ceiling. A collider that lies on it gives its height."""
    data = posed(room.model, home_keyframe(room.model))
    scans = [Pose.of_site(data, site).to_world(room.splats[site]) for site in fixed_sites(room)]
    points = np.concatenate([np.zeros((0, 3)), *(scan.means[scan.opacities > 0.3] for scan in scans)])
    points = points[np.linalg.norm(points[:, :2] - at, axis=1) < _DISC]
    cells = np.unique(np.floor((points[:, :2] - at) / _CELL), axis=0, return_inverse=True)[1].ravel()

    def cover(height: float) -> float:
        return len(np.unique(cells[np.abs(points[:, 2] - height) < _LAYER])) * _CELL**2 / (np.pi * _DISC**2)

    layers = [height for height in np.unique(np.round(points[:, 2] / _LAYER)) * _LAYER if cover(height) > _LEAST_COVER]
    if not layers:
        solid = surface_under(room.model, data, np.append(at, _HIGHEST_SURFACE))
        if solid is None:
            raise UserError(f"the scene has no level surface at {at[0]:g} {at[1]:g}; choose another, or give --height")
        return solid
    height = max(layer for layer in layers if layer < layers[0] + _HIGHEST_SURFACE)
    for _ in range(4):  # A scanned surface is a few layers thick. Find its middle.
        is_near = np.abs(points[:, 2] - height) < 2 * _LAYER
        # Each cell counts once, or else a finely scanned object on it would outweigh it.
        height = float(np.median([np.median(points[is_near & (cells == cell), 2]) for cell in set(cells[is_near])]))
    solid = collider_near(room.model, data, np.append(at, height))
    return height if solid is None else solid


def collider_near(model: mujoco.MjModel, data: mujoco.MjData, point: np.ndarray) -> float | None:
    """Find the height of a fixed collider's top, if it is about at a point."""
    height = surface_under(model, data, point + _COLLIDER_GAP * _UP)
    return height if height is not None and height > point[2] - _COLLIDER_GAP else None


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
