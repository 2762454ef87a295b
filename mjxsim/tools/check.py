"""`python -m mjxsim check`: a sheet of every camera, and a report."""

import copy
import itertools
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageOps

import render
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scene import Scene, load_scene
from mjxsim.tools import findings
from mjxsim.tools.geoms import colliders
from render.support import cli
from render.support.errors import UserError
from render.support.files import write_atomically
from render.support.names import find, names

_WIDTH = 480


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim check", "Draw every camera on one sheet, and report what may be wrong with a scene.")
    parser.add_argument("scene", nargs="?", default="tabletop", help="an MJCF file or a built-in name")
    parser.add_argument("--out", type=cli.output_file, default=Path("check.png"), help="default: check.png")
    parser.add_argument("--keyframe", help="the pose; by default home, or else the first")
    parser.add_argument("--photo", type=Path, help="a real camera's frame at that pose, to lay over the render")
    parser.add_argument("--camera", help="the camera that took the photo; needed if there are several")
    options = parser.parse_args(arguments)
    cli.check_output(options.out, (".png",), *[options.photo] * bool(options.photo))
    if options.camera and not options.photo:
        raise UserError("--camera says which camera took --photo, and there is no --photo")
    photo, scene = options.photo and _read_photo(options.photo), load_scene(options.scene)
    model, keyframe = scene.model, options.keyframe or home_keyframe(scene.model)
    data = posed(model, keyframe)
    rows = [_overlay(scene, data, options.camera, photo)] if photo else []
    rows += [_with_colliders(scene, data, camera) for camera in range(model.ncam)]
    if rows:
        sheet = np.vstack([np.pad(row, ((0, 0), (0, rows[0].shape[1] - row.shape[1]), (0, 0))) for row in rows])
        write_atomically(options.out, iio.imwrite("<bytes>", sheet, extension=".png"))
    cameras = f"cameras: drew {model.ncam} in {options.out}" if rows else "cameras: none; add a <camera>"
    warned = 0
    for fine, text in itertools.chain(
        [(bool(rows), cameras)], findings.scans(scene, data), findings.physics(scene, keyframe)
    ):
        print("ok     " if fine else "WARNING", text, flush=True)
        warned += not fine
    print(f"{warned} to look into" if warned else "nothing to look into")


def picture_size(model: mujoco.MjModel, camera: int, width: int) -> dict[str, Any]:
    """A Renderer's size, in the camera's own proportions if it has any."""
    across, down = model.cam_resolution[camera] if model.cam_resolution[camera].max() > 1 else (4, 3)
    return {"width": width, "height": max(round(width * down / across), 1)}


def _with_colliders(scene: Scene, data: mujoco.MjData, camera: int) -> np.ndarray:
    model, size = scene.model, picture_size(scene.model, camera, _WIDTH)
    picture = np.asarray(render.Renderer(model, scene.splats, camera, **size, samples=2)(model, data).rgb)
    bare = copy.copy(model)
    bare.geom_group, bare.geom_matid, bare.geom_rgba = 5, -1, 1
    bare.geom_group[colliders(model)] = 0
    renderer = render.Renderer(bare, None, camera, **size, outputs=["segmentation"])
    ids = np.asarray(renderer(bare, data).segmentation)[..., 0]
    edges = (ids != np.r_[ids[:1], ids[:-1]]) | (ids != np.c_[ids[:, :1], ids[:, :-1]])
    share = np.where(edges, 1, 0.2 * (ids >= 0))[..., None]
    outlined = (picture * (1 - share) + share * [255, 0, 255]).astype(np.uint8)
    return _row({names(model, "camera")[camera] or f"camera {camera}": picture, " colliders": outlined})


def _read_photo(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"--photo {path}: not a picture that can be read ({error})") from None


def _overlay(scene: Scene, data: mujoco.MjData, name: str | None, photo: Image.Image) -> np.ndarray:
    model = scene.model
    if name is None and model.ncam != 1:
        raise UserError(f"say which camera took the photo, with --camera: {', '.join(names(model, 'camera'))}")
    camera = 0 if name is None else find(model, "camera", name)
    across, down = model.cam_resolution[camera]
    if across > 1 and abs(across * photo.height / (down * photo.width) - 1) > 0.01:
        raise UserError(f"--photo is {photo.width}x{photo.height} and its camera {across}x{down}; give a whole frame")
    height = max(round(_WIDTH * photo.height / photo.width), 1)
    real = np.asarray(photo.resize((_WIDTH, height), Image.Resampling.BOX))
    renderer = render.Renderer(model, scene.splats, camera, width=_WIDTH, height=height, samples=2)
    ours = np.asarray(renderer(model, data).rgb)
    return _row({"render": ours, "photo": real, "overlay": ours // 2 + real // 2})


def _row(pictures: dict[str, np.ndarray]) -> np.ndarray:
    row = Image.fromarray(np.hstack(list(pictures.values())))
    for index, label in enumerate(pictures):
        ImageDraw.Draw(row).text((index * _WIDTH + 6, 4), label, "white", font_size=16, stroke_width=2, stroke_fill=0)
    return np.asarray(row)
