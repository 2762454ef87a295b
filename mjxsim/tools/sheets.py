"""Contact sheets: the pictures by which a user judges what a command did."""

import copy
from pathlib import Path
from typing import TypedDict

import imageio.v3 as iio
import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.spatial.transform import Rotation

import render
from mjxsim.scans.geoms import HIDDEN_GROUP, colliders
from mjxsim.scene import Scene
from render.common.errors import UserError
from render.common.files import write_atomically
from render.common.names import find, names
from render.options import near_plane

_WIDTH = 480  # pixels, of each picture on a sheet
_SAMPLES = 2

_SPECTATOR = "mjxsim/spectator"
_COLLIDER_COLOUR = (255, 0, 255)
_COLLIDER_OPACITY = 0.2  # inside its outline
_ASPECT_TOLERANCE = 0.01  # between a photo and its camera


class PictureSize(TypedDict):
    """Renderer's keyword arguments for its size in pixels."""

    width: int
    height: int


def picture_size(model: mujoco.MjModel, camera: int, width: int) -> PictureSize:
    """Return the size of a picture in the camera's own aspect ratio, or in 4:3 if it has no resolution."""
    resolution = model.cam_resolution[camera]
    across, down = resolution if resolution.max() > 1 else (4, 3)
    return PictureSize(width=width, height=max(round(width * down / across), 1))


class Pictures:
    """One camera's pictures of a scene, plain or with colliders tinted and outlined, even those behind a scan.

    Args:
        scene: What is drawn.
        camera: Its id.
        geoms: The ids of the colliders to show; by default all.
        lod: Whether to draw with levels of detail, as training does.
    """

    def __init__(self, scene: Scene, camera: int, geoms: np.ndarray | None = None, lod: bool = True) -> None:
        self.model = scene.model
        self._camera = camera
        size = picture_size(scene.model, camera, _WIDTH)
        self._renderer = render.Renderer(
            scene.model, scene.splats, camera, **size, samples=_SAMPLES, lod=lod, near=near_plane(scene.model)
        )
        self._colliders = copy.copy(scene.model)
        self._colliders.geom_group = HIDDEN_GROUP
        self._colliders.geom_group[colliders(scene.model) if geoms is None else geoms] = 0
        self._colliders.geom_matid = -1  # so that a transparent collider is drawn too
        self._colliders.geom_rgba = 1
        self._segmenter = render.Renderer(self._colliders, None, camera, **size, outputs=["segmentation"])

    @classmethod
    def by_spectator(cls, scene: Scene, geoms: np.ndarray | None = None) -> "Pictures":
        """Draw from a camera of its own, to `aim`. Make the data for its `model`."""
        watched = scene._edited(lambda spec: spec.worldbody.add_camera(name=_SPECTATOR, fovy=65))
        # A few pictures do not repay the time and memory that building levels of detail takes.
        return cls(watched, watched.model.camera(_SPECTATOR).id, geoms, lod=False)

    def aim(self, data: mujoco.MjData, eye: np.ndarray, target: np.ndarray) -> None:
        """Move the camera in `data`, upright."""
        x, y, z = target - eye
        angles = [np.arctan2(-x, y), np.arctan2(np.hypot(x, y), -z)]
        data.cam_xpos[self._camera] = eye
        data.cam_xmat[self._camera] = Rotation.from_euler("ZX", angles).as_matrix().ravel()

    def plain(self, data: mujoco.MjData) -> np.ndarray:
        return np.asarray(self._renderer(self.model, data).rgb)

    def outlined(self, data: mujoco.MjData) -> np.ndarray:
        ids = np.asarray(self._segmenter(self._colliders, data).segmentation)[..., 0]
        above = np.vstack([ids[:1], ids[:-1]])
        left = np.hstack([ids[:, :1], ids[:, :-1]])
        outline = (ids != above) | (ids != left)
        opacity = np.select([outline, ids >= 0], [1, _COLLIDER_OPACITY], default=0)[..., None]
        return (self.plain(data) * (1 - opacity) + opacity * _COLLIDER_COLOUR).astype(np.uint8)


def read_photo(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            photo = ImageOps.exif_transpose(image)
            if photo.mode.startswith("I;16"):  # which Pillow's own conversion would clip at 255
                photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
            return photo.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"--photo {path}: not a picture that can be read ({error})") from None


def photo_camera(model: mujoco.MjModel, name: str | None, photo: Image.Image) -> int:
    """Find the id of the camera that took a photo, which must be a whole frame of it."""
    if name is None and model.ncam != 1:
        raise UserError(f"say which camera took the photo, with --camera: {', '.join(names(model, 'camera'))}")
    camera = 0 if name is None else find(model, "camera", name)
    across, down = model.cam_resolution[camera]
    if across > 1 and abs(across * photo.height / (down * photo.width) - 1) > _ASPECT_TOLERANCE:
        raise UserError(f"--photo is {photo.width}x{photo.height} and its camera {across}x{down}; give a whole frame")
    return camera


def photo_row(label: str, scene: Scene, data: mujoco.MjData, camera: int, photo: Image.Image) -> np.ndarray:
    """Draw the render, the photo, and the mean of the two."""
    height = max(round(_WIDTH * photo.height / photo.width), 1)
    real = np.asarray(photo.resize((_WIDTH, height), Image.Resampling.BOX))
    renderer = render.Renderer(scene.model, scene.splats, camera, width=_WIDTH, height=height, samples=_SAMPLES)
    rendered = np.asarray(renderer(scene.model, data).rgb)
    return labelled_row({label: rendered, "photo": real, "overlay": rendered // 2 + real // 2})


def labelled_row(pictures: dict[str, np.ndarray]) -> np.ndarray:
    row = Image.fromarray(np.hstack(list(pictures.values())))
    for index, label in enumerate(pictures):
        corner = (index * _WIDTH + 6, 4)
        ImageDraw.Draw(row).text(corner, label, "white", font_size=16, stroke_width=2, stroke_fill=0)
    return np.asarray(row)


def write_sheet(path: Path, rows: list[np.ndarray]) -> None:
    width = max(row.shape[1] for row in rows)
    sheet = np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0))) for row in rows])
    write_atomically(path, iio.imwrite("<bytes>", sheet, extension=".png"))
