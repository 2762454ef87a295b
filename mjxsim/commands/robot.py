"""`mjxsim robot`: from a maker's file to a scene for the built-in tasks."""

from pathlib import Path
from typing import Annotated

import mujoco
import numpy as np
from cyclopts import Parameter, validators

from mjxsim import urdf
from mjxsim.keyframes import posed
from mjxsim.robots import assembly, stage
from mjxsim.scene import Scene, load_scene
from mjxsim.tools import scene_files
from mjxsim.tools.sheets import Pictures, labelled_row, write_sheet
from render.common.errors import UserError, one_line
from render.common.files import require_free
from render.common.flags import PositiveFloat
from render.common.mjcf import read_spec
from render.common.names import find_by_suffix
from render.common.progress import waiting

_PICTURE = "robot.png"


def robot(
    file: Path,
    /,
    *,
    out: Path,
    scene: str | None = None,
    at: tuple[float, float] | None = None,
    yaw: float = 0.0,
    height: float | None = None,
    gripper: str | None = None,
    pinch: tuple[float, float, float] | None = None,
    home: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    object_size: PositiveFloat | None = None,
    camera: str | None = None,
    camera_pose: tuple[float, float, float, float, float, float] | None = None,
    fovy: Annotated[float, Parameter(validator=validators.Number(gt=0, lt=180))] = 70.0,
    arg: tuple[str, ...] = (),
) -> None:
    """Make a scene for `reach`, `lift` and `stack` from an arm's file, adding only what it lacks.

    Args:
        file: URDF, xacro or MJCF.
        out: A new folder, for scene.xml with copies of its files, and a picture.
        scene: An MJCF file or a built-in name, to stand the robot in. Its scan must be level and in metres.
        at: With --scene: the x and y of the robot's base. It stands on the highest level surface there.
        yaw: With --scene: the way that it faces, in degrees from the x axis.
        height: With --scene: the height of that surface, in place of the one that is found.
        gripper: The joint that closes the fingers, or none.
        pinch: The point between the fingers, in metres in the frame of the body that the arm's last joint moves.
        home: The arm's angles at the start of an episode, in radians from the base outwards.
        object_size: The object's width in metres. If unset, half the gripper's opening, but at most 0.04.
        camera: The file's camera that the policy sees through. If unset, one that is on the hand.
        camera_pose: Adds a camera in the frame of --pinch: x, y and z in metres, then degrees about those three axes.
            Unturned, it looks along -z, with y up.
        fovy: An added camera's vertical field of view, in degrees.
        arg: NAME=VALUE for a xacro file, such as ur_type=ur5e.
    """
    if (scene is None) != (at is None):
        raise UserError("--scene and --at X Y go together")
    if scene is None and (yaw or height is not None):
        raise UserError("--yaw and --height have no effect without --scene")
    if camera and camera_pose:
        raise UserError("give --camera or --camera-pose, not both")
    require_free(out)
    room = load_scene(scene) if scene else None
    choices = assembly.Choices(gripper, pinch, home, object_size, camera, camera_pose, fovy)
    try:
        prepared = assembly.prepare(_read(file, arg), choices, print)
    except ValueError as error:  # MuJoCo's parser and compiler raise these too.
        raise UserError(f"{file}: {one_line(error)}") from None
    if room:
        spec = assembly.in_a_room(prepared, room, np.array(at), height, np.radians(yaw), print)
    else:
        spec = assembly.on_a_table(prepared)
    print(f"object: {stage.OBJECT}, for a grasp of {1000 * prepared.hand.object_size:.0f} mm")

    with scene_files.new_folder(out) as folder, waiting("writing and drawing the scene"):
        assembled = Scene(spec.compile(), room.splats if room else {})._made_by(spec.copy)
        _draw(scene_files.write_scene(assembled, folder), folder / _PICTURE)
    written = out / scene_files.SCENE_FILE
    print(f"wrote {written}. Look at {out / _PICTURE}, then run: mjxsim check {written}")


def _read(file: Path, arguments: tuple[str, ...]) -> mujoco.MjSpec:
    if not file.is_file():
        raise UserError("no such file")
    if arguments and (file.suffix.lower() != ".xacro" or not all("=" in argument for argument in arguments)):
        raise UserError("--arg is NAME=VALUE, for a .xacro file")
    if file.suffix.lower() not in urdf.SUFFIXES:
        return read_spec(file)
    return urdf.read_urdf(file, dict(argument.replace(":=", "=").split("=", 1) for argument in arguments))


def _draw(scene: Scene, path: Path) -> None:
    data = posed(scene.model, "home")
    rows = []
    for name in (stage.FRONT_CAMERA, stage.WRIST_CAMERA):
        pictures = Pictures(scene, find_by_suffix(scene.model, "camera", name), lod=False)
        rows.append(labelled_row({name: pictures.plain(data), "colliders": pictures.outlined(data)}))
    write_sheet(path, rows)
