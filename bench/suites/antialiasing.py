"""Anti-aliasing: the image quality that each value of the renderer's `samples` buys.

The reference is an exact 1024 px image averaged down to 128 px, as a real camera's frame would be. The row holds the
worst PSNR of four views.
"""

from collections.abc import Iterator

import numpy as np

import render
from bench.measure import Image, Row, psnr, to_float
from bench.workload import Workload

_VIEWS = 4
_SIDE = 128  # pixels
_OVERSAMPLING = 8


def run(work: Workload, camera: str = "wrist") -> Iterator[Row]:
    model = work.model
    splats = work.scene.splats
    poses = list(work.poses(_VIEWS))
    large_side = _SIDE * _OVERSAMPLING
    large = render.Renderer(model, splats, work.camera(camera), width=large_side, height=large_side, lod=False)
    references = [_downsize(large(model, data).rgb) for data in poses]

    row: Row = {"config": {"camera": camera}}
    for samples in (1, 2, 3, 4):
        renderer = render.Renderer(model, splats, work.camera(camera), width=_SIDE, height=_SIDE, samples=samples)
        images = [renderer(model, data).rgb for data in poses]
        row[f"samples_{samples}_psnr_db"] = min(map(psnr, images, references))
    yield row


def _downsize(image: Image) -> np.ndarray:
    return to_float(image).reshape(_SIDE, _OVERSAMPLING, _SIDE, _OVERSAMPLING, 3).mean(axis=(1, 3))
