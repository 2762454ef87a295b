"""`mjxsim fit`: find a camera's pose and colours from one of its photos."""

from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.matching import Match, match_photo
from mjxsim.scene import load_scene
from mjxsim.tools import scene_files
from mjxsim.tools.scene_files import SCENE_FILE
from mjxsim.tools.sheets import photo_camera, photo_row, read_photo, write_sheet
from render.common.errors import UserError
from render.common.files import require_free
from render.common.progress import waiting
from render.options import COLOR_MAP_SUFFIX

_PICTURE = "fit.png"
_SMALLEST_PHOTO = 32  # pixels a side
_NO_MATCH = 0.25  # of the photo's details
_GOOD_MATCH = 0.6


def fit(scene_file: str, /, *, camera: str | None = None, photo: Path, out: Path, keyframe: str | None = None) -> None:
    """Move a camera to where it took a photo, and give it the photo's colours. Start within 10 cm and 10 degrees.

    Args:
        scene_file: An MJCF file or a built-in name. The camera's field of view or calibration must be right.
        camera: The camera that took the photo; needed if there are several.
        photo: A whole frame from the real camera.
        out: A new folder, for the scene with copies of its files and a picture.
        keyframe: The robot's pose in the photo. If unset, home, or else the first.
    """
    require_free(out)
    real = read_photo(photo)
    if min(real.size) < _SMALLEST_PHOTO:
        raise UserError(f"--photo is {real.width}x{real.height}, too small to place a camera by")
    scene = load_scene(scene_file)
    index = photo_camera(scene.model, camera, real)
    name = scene.model.camera(index).name
    if not name or scene.model.cam_mode[index] != mujoco.mjtCamLight.mjCAMLIGHT_FIXED:
        raise UserError('the camera must have a name, and mode="fixed" as a real one has')
    keyframe = keyframe or home_keyframe(scene.model)

    plain = scene._edited(lambda spec: _remove_color_map(spec, name))
    with waiting("matching the camera to the photo"):
        match = match_photo(plain, posed(plain.model, keyframe), index, real)
    if match.explained < _NO_MATCH:
        raise UserError(
            f"no pose near camera {name!r} shows what {photo} does. Compare them with `mjxsim check --photo`, "
            "and bring the camera within 10 cm and 10 degrees first"
        )
    with scene_files.new_folder(out) as folder:
        result = scene_files.write_scene(plain._edited(lambda spec: _apply(spec, name, match)), folder)
        before = photo_row("before", scene, posed(scene.model, keyframe), index, real)
        after = photo_row("after", result, posed(result.model, keyframe), index, real)
        write_sheet(folder / _PICTURE, [before, after])

    degrees = np.degrees(match.turn.magnitude())
    print(f"moved camera {name!r} by {1e3 * np.linalg.norm(match.shift):.1f} mm and {degrees:.2f} degrees")
    print(f"the render now has {match.explained:.0%} of the photo's details")
    if match.explained < _GOOD_MATCH:
        print("WARNING that is little; check the field of view, the robot's pose, and what has moved since the scan")
    print(f"wrote {out / SCENE_FILE}, and {out / _PICTURE} to judge it by")


def _remove_color_map(spec: mujoco.MjSpec, camera: str) -> None:
    for numeric in spec.numerics:
        if numeric.name == camera + COLOR_MAP_SUFFIX:
            spec.delete(numeric)


def _apply(spec: mujoco.MjSpec, name: str, match: Match) -> None:
    """Move the camera in its own frame, so that it does not matter what frames it is written in."""
    camera = spec.camera(name)
    compiler = camera.compiler
    if camera.alt.type != mujoco.mjtOrientation.mjORIENTATION_QUAT:
        camera.quat = spec.resolve_orientation(compiler.degree, compiler.eulerseq, camera.alt)
        camera.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    rotation = Rotation.from_quat(camera.quat, scalar_first=True)
    camera.pos = camera.pos + rotation.apply(match.shift)
    camera.quat = (rotation * match.turn).as_quat(scalar_first=True)
    spec.add_numeric(name=name + COLOR_MAP_SUFFIX, data=match.color_map.ravel(), size=match.color_map.size)
