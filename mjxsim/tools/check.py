"""`mjxsim check`: a contact sheet of every camera, and a report on what may be wrong with a scene."""

import copy
import dataclasses
import itertools
from pathlib import Path
from typing import TypedDict

import imageio.v3 as iio
import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageOps
from tyro.conf import Positional

import render
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scene import Scene, load_scene
from mjxsim.tools import findings
from mjxsim.tools.geoms import colliders
from render.support.errors import UserError
from render.support.files import write_atomically
from render.support.flags import check_output, parse_flags
from render.support.names import find, names

_WIDTH = 480  # pixels, of each picture on the sheet
_SAMPLES = 2
_HIDDEN_GROUP = 5  # a geom group that is not drawn
_COLLIDER_COLOUR = (255, 0, 255)
_COLLIDER_OPACITY = 0.2  # inside its outline
_ASPECT_TOLERANCE = 0.01  # between a photo and its camera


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


class PictureSize(TypedDict):
    """A Renderer's keyword arguments for its size in pixels."""

    width: int
    height: int


def main(arguments: list[str]) -> None:
    flags = parse_flags(CheckFlags, "mjxsim check", arguments)
    check_output(flags.out, (".png",), flags.photo)
    if flags.camera and not flags.photo:
        raise UserError("--camera says which camera took --photo, and there is no --photo")
    photo = _read_photo(flags.photo) if flags.photo else None
    scene = load_scene(flags.scene)
    keyframe = flags.keyframe or home_keyframe(scene.model)
    data = posed(scene.model, keyframe)

    rows = [_photo_row(scene, data, flags.camera, photo)] if photo else []
    rows += [_camera_row(scene, data, camera) for camera in range(scene.model.ncam)]
    if rows:
        _write_sheet(flags.out, rows)
        cameras = (True, f"cameras: drew {scene.model.ncam} in {flags.out}")
    else:
        cameras = (False, "cameras: none; add a <camera>")

    problems = 0
    for fine, text in itertools.chain([cameras], findings.scans(scene, data), findings.physics(scene, keyframe)):
        print("ok     " if fine else "WARNING", text, flush=True)
        if not fine:
            problems += 1
    print(f"{problems} to look into" if problems else "nothing to look into")


def picture_size(model: mujoco.MjModel, camera: int, width: int) -> PictureSize:
    """The size of a picture in the camera's own aspect ratio, or in 4:3 if it has no resolution."""
    resolution = model.cam_resolution[camera]
    across, down = resolution if resolution.max() > 1 else (4, 3)
    return PictureSize(width=width, height=max(round(width * down / across), 1))


def _camera_row(scene: Scene, data: mujoco.MjData, camera: int) -> np.ndarray:
    """A camera's picture, and the same with the colliders tinted and outlined."""
    model = scene.model
    size = picture_size(model, camera, _WIDTH)
    renderer = render.Renderer(model, scene.splats, camera, **size, samples=_SAMPLES)
    picture = np.asarray(renderer(model, data).rgb)

    ids = _collider_ids(model, data, camera, size)
    above = np.vstack([ids[:1], ids[:-1]])
    left = np.hstack([ids[:, :1], ids[:, :-1]])
    outline = (ids != above) | (ids != left)
    opacity = np.select([outline, ids >= 0], [1, _COLLIDER_OPACITY], default=0)[..., None]
    outlined = (picture * (1 - opacity) + opacity * _COLLIDER_COLOUR).astype(np.uint8)

    name = names(model, "camera")[camera] or f"camera {camera}"
    return _labelled_row({name: picture, " colliders": outlined})  # the space keeps it apart from a camera's name


def _collider_ids(model: mujoco.MjModel, data: mujoco.MjData, camera: int, size: PictureSize) -> np.ndarray:
    """(H, W) ids of the colliding geom at each pixel, and -1 where there is none."""
    only_colliders = copy.copy(model)
    only_colliders.geom_group = _HIDDEN_GROUP
    only_colliders.geom_group[colliders(model)] = 0
    only_colliders.geom_matid = -1  # so that a transparent collider is drawn too
    only_colliders.geom_rgba = 1
    renderer = render.Renderer(only_colliders, None, camera, **size, outputs=["segmentation"])
    return np.asarray(renderer(only_colliders, data).segmentation)[..., 0]


def _read_photo(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"--photo {path}: not a picture that can be read ({error})") from None


def _photo_row(scene: Scene, data: mujoco.MjData, camera_name: str | None, photo: Image.Image) -> np.ndarray:
    """The render, the photo, and the mean of the two."""
    model = scene.model
    if camera_name is None and model.ncam != 1:
        raise UserError(f"say which camera took the photo, with --camera: {', '.join(names(model, 'camera'))}")
    camera = 0 if camera_name is None else find(model, "camera", camera_name)
    across, down = model.cam_resolution[camera]
    if across > 1 and abs(across * photo.height / (down * photo.width) - 1) > _ASPECT_TOLERANCE:
        raise UserError(f"--photo is {photo.width}x{photo.height} and its camera {across}x{down}; give a whole frame")

    height = max(round(_WIDTH * photo.height / photo.width), 1)
    real = np.asarray(photo.resize((_WIDTH, height), Image.Resampling.BOX))
    renderer = render.Renderer(model, scene.splats, camera, width=_WIDTH, height=height, samples=_SAMPLES)
    rendered = np.asarray(renderer(model, data).rgb)
    return _labelled_row({"render": rendered, "photo": real, "overlay": rendered // 2 + real // 2})


def _labelled_row(pictures: dict[str, np.ndarray]) -> np.ndarray:
    row = Image.fromarray(np.hstack(list(pictures.values())))
    for index, label in enumerate(pictures):
        corner = (index * _WIDTH + 6, 4)
        ImageDraw.Draw(row).text(corner, label, "white", font_size=16, stroke_width=2, stroke_fill=0)
    return np.asarray(row)


def _write_sheet(path: Path, rows: list[np.ndarray]) -> None:
    width = max(row.shape[1] for row in rows)
    sheet = np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0))) for row in rows])
    write_atomically(path, iio.imwrite("<bytes>", sheet, extension=".png"))
