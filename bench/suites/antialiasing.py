"""Anti-aliasing: the image quality that each value of the renderer's `samples` buys.

The reference is an exact 1024 px image averaged down to 128 px, as a real camera's frame would be. The row holds the
worst PSNR of four views.
"""

from collections.abc import Iterator
from typing import Any

import render
from bench.measure import Row, psnr
from bench.workload import Workload
from render.options import for_true_pictures

_VIEWS = 4
_SIDE = 128  # pixels


def run(work: Workload, camera: str = "wrist") -> Iterator[Row]:
    model = work.model
    splats = work.scene.splats
    poses = list(work.poses(_VIEWS))
    size: dict[str, Any] = {"width": _SIDE, "height": _SIDE}
    true = render.Renderer(model, splats, work.camera(camera), **for_true_pictures(model, size))
    references = [true(model, data).rgb for data in poses]

    row: Row = {"config": {"camera": camera}}
    for samples in (1, 2, 3, 4):
        renderer = render.Renderer(model, splats, work.camera(camera), **size, samples=samples)
        images = [renderer(model, data).rgb for data in poses]
        row[f"samples_{samples}_psnr_db"] = min(map(psnr, images, references))
    yield row
