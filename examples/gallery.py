"""Draw the gallery, from the built-in synthetic scene: python gallery.py FOLDER"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import mujoco
import numpy as np
from PIL import Image, ImageDraw

import mjxsim
import render
from mjxsim.scenes import BUILT_IN

WIDTH = 288
HEIGHT = 216
Edit = Callable[[mujoco.MjSpec], None]


def draw(
    name: str = "tabletop",
    camera: str = "front",
    edit: Edit | None = None,
    look: render.Look | None = None,
    **options: Any,
) -> render.Frame:
    spec, splats = BUILT_IN[name]()
    if edit:
        edit(spec)
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[7:13] = [0.15, 0.25, 0.05, -0.3, 0, 0]
    mujoco.mj_forward(model, data)
    options = {"width": WIDTH, "height": HEIGHT} | options
    return render.Renderer(model, splats, camera, **options)(model, data, look)


def lens(focal: float, dist: list[float], fisheye: bool = False) -> Edit:
    matrix = [[focal, 0, 319.5], [0, focal, 239.5], [0, 0, 1]]
    return lambda spec: mjxsim.calibrate(spec, "front", matrix, (640, 480), dist, fisheye=fisheye)


def small(**options: object) -> np.ndarray:
    return np.kron(draw(width=96, height=72, **options).rgb, np.ones((3, 3, 1)))


def glass_and_lamp(spec: mujoco.MjSpec) -> None:
    box = mujoco.mjtGeom.mjGEOM_BOX
    spec.worldbody.add_geom(type=box, size=[0.005, 0.2, 0.12], pos=[0.7, -0.1, 0.87], rgba=[0.3, 0.6, 1, 0.3])
    spec.worldbody.add_light(pos=[1, -1, 2], dir=[-0.6, 1, -1.2], diffuse=[0.6, 0.4, 0.2])


plain = draw(outputs=("rgb", "depth", "segmentation"))
palette = np.random.default_rng(1).integers(60, 256, (256, 3))
dusk = render.Look(color={"room": np.array([[0.45, 0.1, 0, 0], [0, 0.45, 0.1, 0], [0.1, 0.1, 0.6, 0.05]])})
camera_effects = render.effects.motion_blur(render.effects.exposure(plain, -1), [7, 2])
tiles = {
    "rgb": plain.rgb,
    "depth": np.repeat(255 * np.clip(1.25 - plain.depth / 3, 0, 1)[..., None], 3, 2),
    "segmentation": palette[np.asarray(plain.segmentation) @ [1, 20]],
    "a bottle of splats": draw("tabletop_splat_bottle", "wrist").rgb,
    "distortion": draw(edit=lens(420, [-0.3, 0.08, 0, 0])).rgb,
    "fisheye": draw(edit=lens(270, [0.02, 0, 0, 0], fisheye=True)).rgb,
    "glass and a second light": draw(edit=glass_and_lamp).rgb,
    "Look(color=...)": draw(look=dusk).rgb,
    "exposure, blur and noise": render.effects.noise(camera_effects, jax.random.key(0), 0.03).rgb,
    "96x72": small(),
    "96x72, the true picture": small(lod=False, samples=11),
    "96x72, lod=False": small(lod=False),
}
sheet = Image.new("RGB", (3 * WIDTH, 4 * HEIGHT))
for index, (label, picture) in enumerate(tiles.items()):
    row, column = divmod(index, 3)
    left = column * WIDTH
    top = row * HEIGHT
    sheet.paste(Image.fromarray(np.asarray(picture).astype(np.uint8)), (left, top))
    ImageDraw.Draw(sheet).text((left + 6, top + 4), label, "white", font_size=14, stroke_width=2, stroke_fill=0)
sheet.save(Path(sys.argv[1], "gallery.jpg"), quality=88)
