"""`mjxsim fit`: find a camera's pose and colours from one of its photos."""

import dataclasses
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation
from tyro.conf import Positional

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.matching import Match, match_photo
from mjxsim.scene import load_scene
from mjxsim.tools import scene_files
from mjxsim.tools.scene_files import SCENE_FILE
from mjxsim.tools.sheets import photo_camera, photo_row, read_photo, write_sheet
from render.options import COLOR_MAP_SUFFIX
from render.support.errors import UserError
from render.support.flags import parse_flags
from render.support.waiting import waiting

_PICTURE = "fit.png"
_SMALLEST_PHOTO = 32  # pixels a side
_NO_MATCH = 0.25  # of the photo's details
_GOOD_MATCH = 0.6


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitFlags:
    """Move a camera to where it took a photo, and give it the photo's colours. Start within 10 cm and 10 degrees."""

    scene: Positional[str]
    """An MJCF file or a built-in name. The camera's field of view or calibration must be right."""
    camera: str | None = None
    """The camera that took the photo; needed if there are several."""
    photo: Path
    """A whole frame from the real camera."""
    out: Path
    """A new folder, for the scene with copies of its files and a picture."""
    keyframe: str | None = None
    """The robot's pose in the photo. If unset, home, or else the first."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(FitFlags, "mjxsim fit", arguments)
    scene_files.check_new_folder(flags.out)
    photo = read_photo(flags.photo)
    if min(photo.size) < _SMALLEST_PHOTO:
        raise UserError(f"--photo is {photo.width}x{photo.height}, too small to place a camera by")
    scene = load_scene(flags.scene)
    camera = photo_camera(scene.model, flags.camera, photo)
    name = scene.model.camera(camera).name
    if not name or scene.model.cam_mode[camera] != mujoco.mjtCamLight.mjCAMLIGHT_FIXED:
        raise UserError('the camera must have a name, and mode="fixed" as a real one has')
    keyframe = flags.keyframe or home_keyframe(scene.model)

    plain = scene._edited(lambda spec: _remove_color_map(spec, name))
    with waiting("matching the camera to the photo"):
        match = match_photo(plain, posed(plain.model, keyframe), camera, photo)
    if match.explained < _NO_MATCH:
        raise UserError(
            f"no pose near camera {name!r} shows what {flags.photo} does. Compare them with `mjxsim check --photo`, "
            "and bring the camera within 10 cm and 10 degrees first"
        )
    with scene_files.new_folder(flags.out) as folder:
        result = scene_files.write_scene(plain._edited(lambda spec: _apply(spec, name, match)), folder)
        before = photo_row("before", scene, posed(scene.model, keyframe), camera, photo)
        after = photo_row("after", result, posed(result.model, keyframe), camera, photo)
        write_sheet(folder / _PICTURE, [before, after])

    degrees = np.degrees(match.turn.magnitude())
    print(f"moved camera {name!r} by {1e3 * np.linalg.norm(match.shift):.1f} mm and {degrees:.2f} degrees")
    print(f"the render now has {match.explained:.0%} of the photo's details")
    if match.explained < _GOOD_MATCH:
        print("WARNING that is little; check the field of view, the robot's pose, and what has moved since the scan")
    print(f"wrote {flags.out / SCENE_FILE}, and {flags.out / _PICTURE} to judge it by")


def _remove_color_map(spec: mujoco.MjSpec, camera: str) -> None:
    for numeric in spec.numerics:
        if numeric.name == camera + COLOR_MAP_SUFFIX:
            spec.delete(numeric)


def _apply(spec: mujoco.MjSpec, name: str, match: Match) -> None:
    """The motion is in the camera's own frame, so it does not matter what frames the camera is written in."""
    camera = spec.camera(name)
    compiler = camera.compiler
    if camera.alt.type != mujoco.mjtOrientation.mjORIENTATION_QUAT:
        camera.quat = spec.resolve_orientation(compiler.degree, compiler.eulerseq, camera.alt)
        camera.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    rotation = Rotation.from_quat(camera.quat, scalar_first=True)
    camera.pos = camera.pos + rotation.apply(match.shift)
    camera.quat = (rotation * match.turn).as_quat(scalar_first=True)
    spec.add_numeric(name=name + COLOR_MAP_SUFFIX, data=match.color_map.ravel(), size=match.color_map.size)
