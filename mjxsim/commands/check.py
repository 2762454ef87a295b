"""`mjxsim check`: a contact sheet of every camera, and a report on what may be wrong with a scene."""

import itertools
from pathlib import Path

import mujoco
import numpy as np

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scene import Scene, load_scene
from mjxsim.tasks import make_task
from mjxsim.tools import experts, findings
from mjxsim.tools.sheets import Pictures, labelled_row, photo_camera, photo_row, read_photo, write_sheet
from render.common.errors import UserError
from render.common.files import check_output
from render.common.mjcf import files_of
from render.common.names import names


def check(
    scene_file: str = "tabletop",
    /,
    *,
    out: Path = Path("check.png"),
    keyframe: str | None = None,
    photo: Path | None = None,
    camera: str | None = None,
    task: tuple[str, ...] = (),
    option: tuple[str, ...] = (),
) -> None:
    """Draw every camera on one sheet, and report what may be wrong with a scene.

    Args:
        scene_file: An MJCF file or a built-in name.
        out: The sheet, a .png.
        keyframe: The pose. If unset, home, or else the first.
        photo: A real camera's frame at that pose, to lay over the render.
        camera: The camera that took the photo; needed if there are several.
        task: A task whose expert to try. If unset, those that `mjxsim robot` made the scene for.
        option: NAME=VALUE for those tasks.
    """
    check_output(out, (".png",), photo, *files_of(Path(scene_file)))
    if camera and not photo:
        raise UserError("--camera says which camera took --photo, and there is no --photo")
    real = read_photo(photo) if photo else None
    scene = load_scene(scene_file)
    tasks = task or experts.tasks_for(scene.model)
    if option and not tasks:
        raise UserError("--option has no effect without --task")
    for name in tasks:
        make_task(name, option)  # A mistake is reported before any wait.
    keyframe = keyframe or home_keyframe(scene.model)
    data = posed(scene.model, keyframe)

    rows = [photo_row("render", scene, data, photo_camera(scene.model, camera, real), real)] if real else []
    rows += [_camera_row(scene, data, index) for index in range(scene.model.ncam)]
    if rows:
        write_sheet(out, rows)
        cameras = (True, f"cameras: drew {scene.model.ncam} in {out}")
    else:
        cameras = (False, "cameras: none; add a <camera>")

    problems = 0
    trials = (experts.try_expert(scene, name, option) for name in tasks)
    for fine, text in itertools.chain(
        [cameras], findings.scans(scene, data), findings.physics(scene, keyframe), trials
    ):
        print("ok     " if fine else "WARNING", text, flush=True)
        if not fine:
            problems += 1
    print(f"{problems} to look into" if problems else "nothing to look into")


def _camera_row(scene: Scene, data: mujoco.MjData, camera: int) -> np.ndarray:
    pictures = Pictures(scene, camera)
    name = names(scene.model, "camera")[camera] or f"camera {camera}"
    # The space keeps the second label apart from a camera's name.
    return labelled_row({name: pictures.plain(data), " colliders": pictures.outlined(data)})
