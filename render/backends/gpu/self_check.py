"""Checking the kernels on a card against a stored picture, before they are trusted.

The scene and its views are written out in NumPy, so that XLA has next to nothing to compile but the kernels' call.
"""

import dataclasses
from pathlib import Path
from typing import TypeVar

import jax
import mujoco
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from render.backends.gpu import call
from render.backends.protocol import Settings, quality
from render.scene import Scene
from render.scene.cloud import build_cloud
from render.scene.meshes import build_meshes
from render.scene.parts import build_parts
from render.scene.textures import build_textures
from render.splats import Splats
from render.view.types import CUBE, SHELTER_PLANES, Camera, Lights, Parts, Sites, Sky, View

ANSWER = Path(__file__).with_suffix(".png")  # the two worlds, one above the other, as `xla` draws them
SETTINGS = Settings(
    width=40,
    height=24,
    quality=dataclasses.replace(quality(lod=True, side=64), shadow_size=64),
    outputs=frozenset({"rgb"}),
    capacity=None,
)
_AGREEMENT = 0.05  # the mean difference, of 255, that rounding explains
_SPLATS = 96
_XML = """<mujoco><asset><texture name="checks" builtin="checker" rgb2="0.4 0.6 1" width="8" height="8"/></asset>
<worldbody><geom type="box" size="1 1 1"/></worldbody></mujoco>"""

Record = TypeVar("Record", Camera, Parts, Lights, Sites, Sky)


def check(device: jax.Device) -> None:
    """Raise OSError if the kernels draw another picture on this device."""
    draw = jax.jit(jax.vmap(lambda scene, view: call.draw(scene, view, None, SETTINGS).rgb, (None, 0)))
    picture = np.concatenate(np.asarray(draw(*jax.device_put((scene(), views()), device))))
    with Image.open(ANSWER) as answer:
        difference = np.abs(picture - np.asarray(answer, float)).mean()
    if difference > _AGREEMENT:
        raise OSError(f"its test picture on {device.device_kind} is wrong by {difference:.2g} of 255")


def scene() -> Scene:
    """Make a textured box, over splats that take its shadow."""
    model = mujoco.MjModel.from_xml_string(_XML)
    # Evenly scattered numbers from 0 to 1 that, unlike a random generator's, no version of NumPy can change.
    scatter = np.outer(np.arange(1, _SPLATS + 1), np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29])) % 1
    splats = Splats(
        means=np.float32((scatter[:, :3] - 0.5) * [2.4, 1.4, 0.6] + [0, 0, 2.3]),
        quats=np.float32(np.tile([0.8, 0.2, 0.4, 0.4], (_SPLATS, 1))),
        scales=np.float32(0.04 + 0.2 * scatter[:, 3:6]),
        opacities=np.float32(0.5 + 0.5 * scatter[:, 6]),
        sh=np.float32(3 * scatter[:, None, 7:] - 1.5),
    )
    meshes = build_meshes(build_parts(model, lod=False)[1], textured=True)
    return Scene(meshes, build_textures(model, True), build_cloud([splats]))


def views() -> View:
    """Make two worlds, whose cameras stand apart."""
    return jax.tree.map(lambda *fields: np.stack(fields), _view(camera_x=0.0), _view(camera_x=0.23))


def _view(camera_x: float) -> View:
    light_position = [-1.1, -0.3, -0.5]
    turn = np.array([[0.6, -0.64, 0.48], [0.8, 0.48, -0.36], [0, 0.6, 0.8]])
    camera = _record(
        Camera, rotation=np.eye(3), position=[camera_x, 0, 0], focal=[31, 31], centre=[20, 12], near=0.1, far=10
    )
    shadow = _record(
        Camera, rotation=np.eye(3), position=light_position, focal=[60, 60], centre=[0, 24], near=0.1, far=10
    )
    box = _record(
        Parts,
        rotation=turn,
        position=[-0.07, 0.01, 1.6],
        scale=[0.31, 0.22, 0.13],
        rgba=[0.9, 0.7, 0.4, 1],
        specular=0.5,
        shininess=16,
        emission=0.1,
        casts=1,
        coarsest=0,
        texture=0,
        mapping=CUBE,
        texture_scale=[1, 1, 1],
        texture_offset=0,
    )
    light = _record(
        Lights,
        position=light_position,
        direction=[0, 0, 1],
        ambient=[0.1] * 3,
        diffuse=[0.9] * 3,
        specular=[0.3] * 3,
        attenuation=[1, 0, 0],
        directional=0,
        cos_cutoff=0,
        exponent=1,
        share=[0.6] * 3,
        shelter=[[0, 1, 0, -0.2]] * SHELTER_PLANES,
    )
    site = _record(Sites, rotation=np.eye(3), position=[0, 0, 0], visible=1, color=np.eye(3, 4))
    sky = _record(Sky, texture=-1, radius=7, up=[0, 0, 1], elevation=0, haze_depth=0, haze_peak=0, haze_color=[0, 0, 0])
    return View(
        camera=camera,
        parts=_rows(box, 1),
        lights=_rows(light, 1),
        shadows=_rows(shadow, 1),
        wide_shadows=_rows(shadow, 0),
        sites=_rows(site, 1),
        sky=sky,
    )


def _record(kind: type[Record], **fields: ArrayLike) -> Record:
    return kind._make(np.array(fields[name], np.float32) for name in kind._fields)


def _rows(record: Record, count: int) -> Record:
    return jax.tree.map(lambda field: np.repeat(field[None], count, 0), record)
