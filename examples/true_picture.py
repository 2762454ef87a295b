"""Draw an object's scan at 64x64 in three ways, side by side: python true_picture.py plant.splat OUT.png"""

import sys

import mujoco
import numpy as np
from PIL import Image, ImageDraw

import render

SIDE = 64
LARGE_SIDE = 1024
ZOOM = 4
LABEL_HEIGHT = 20
WAYS = {
    "mjxsim": {},
    "true picture": {"lod": False, "samples": LARGE_SIDE // SIDE},
    "gsplat's arithmetic": {"lod": False},
}


def facing(splats: render.Splats) -> mujoco.MjModel:
    """Make a model whose camera takes in a scan with -y up."""
    low, high = np.percentile(splats.means, [1, 99], axis=0)
    size = (high - low).max()
    spec = mujoco.MjSpec()
    spec.stat.extent = size
    spec.worldbody.add_camera(pos=(low + high) / 2 - [0, 0, 1.6 * size], xyaxes=[1, 0, 0, 0, -1, 0])
    return spec.compile()


def main(scan: str, out: str) -> None:
    splats = render.load_splats(scan)
    model = facing(splats)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    pictures = {}
    for name, options in WAYS.items():
        renderer = render.Renderer(model, {"world": splats}, width=SIDE, height=SIDE, **options)
        pictures[name] = np.asarray(renderer(model, data).rgb)

    shown = SIDE * ZOOM
    sheet = Image.new("RGB", (len(WAYS) * shown, shown + LABEL_HEIGHT))
    for place, (name, picture) in enumerate(pictures.items()):
        error = np.mean((picture / 255 - pictures["true picture"] / 255) ** 2)
        label = f"{name}: {-10 * np.log10(error):.1f} dB" if error else name
        sheet.paste(Image.fromarray(picture).resize((shown, shown), Image.Resampling.NEAREST), (place * shown, 0))
        ImageDraw.Draw(sheet).text((place * shown + shown / 2, shown), label, anchor="ma", font_size=14)
    sheet.save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
