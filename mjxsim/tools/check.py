"""`mjxsim check`: a contact sheet of every camera, and a report on what may be wrong with a scene."""

import dataclasses
import itertools
from pathlib import Path

import mujoco
import numpy as np
from tyro.conf import Positional

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scene import Scene, load_scene
from mjxsim.tools import findings
from mjxsim.tools.sheets import Pictures, labelled_row, photo_camera, photo_row, read_photo, write_sheet
from render.support.errors import UserError
from render.support.flags import check_output, parse_flags
from render.support.mjcf import files_of
from render.support.names import names


@dataclasses.dataclass(frozen=True)
class CheckFlags:
    """Draw every camera on one sheet, and report what may be wrong with a scene."""

    scene: Positional[str] = "tabletop"
    """An MJCF file or a built-in name."""
    out: Path = Path("check.png")
    """The sheet, a .png."""
    keyframe: str | None = None
    """The pose. If unset, home, or else the first."""
    photo: Path | None = None
    """A real camera's frame at that pose, to lay over the render."""
    camera: str | None = None
    """The camera that took the photo; needed if there are several."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(CheckFlags, "mjxsim check", arguments)
    check_output(flags.out, (".png",), flags.photo, *files_of(Path(flags.scene)))
    if flags.camera and not flags.photo:
        raise UserError("--camera says which camera took --photo, and there is no --photo")
    photo = read_photo(flags.photo) if flags.photo else None
    scene = load_scene(flags.scene)
    keyframe = flags.keyframe or home_keyframe(scene.model)
    data = posed(scene.model, keyframe)

    rows = [photo_row("render", scene, data, photo_camera(scene.model, flags.camera, photo), photo)] if photo else []
    rows += [_camera_row(scene, data, camera) for camera in range(scene.model.ncam)]
    if rows:
        write_sheet(flags.out, rows)
        cameras = (True, f"cameras: drew {scene.model.ncam} in {flags.out}")
    else:
        cameras = (False, "cameras: none; add a <camera>")

    problems = 0
    for fine, text in itertools.chain([cameras], findings.scans(scene, data), findings.physics(scene, keyframe)):
        print("ok     " if fine else "WARNING", text, flush=True)
        if not fine:
            problems += 1
    print(f"{problems} to look into" if problems else "nothing to look into")


def _camera_row(scene: Scene, data: mujoco.MjData, camera: int) -> np.ndarray:
    pictures = Pictures(scene, camera)
    name = names(scene.model, "camera")[camera] or f"camera {camera}"
    # The space keeps the second label apart from a camera's name.
    return labelled_row({name: pictures.plain(data), " colliders": pictures.outlined(data)})
