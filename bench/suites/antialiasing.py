"""What `samples` buys: a 128 px picture against a 1024 px one averaged down, as a real camera's frame would be."""

from collections.abc import Iterator

import numpy as np

import render
from bench.measure import Row, psnr, unit
from bench.workload import Workload


def run(work: Workload, camera: str = "wrist") -> Iterator[Row]:
    model, splats, poses = work.model, work.scene.splats, list(work.poses(4))
    large = render.Renderer(model, splats, work.camera(camera), width=1024, height=1024, lod=False)
    truths = [unit(large(model, data).rgb).reshape(128, 8, 128, 8, 3).mean((1, 3)) for data in poses]
    row: Row = {"config": {"camera": camera}}
    for samples in (1, 2, 3, 4):
        renderer = render.Renderer(model, splats, work.camera(camera), samples=samples)
        scores = [psnr(renderer(model, data).rgb, truth) for data, truth in zip(poses, truths, strict=True)]
        row[f"samples_{samples}_psnr_db"] = float(np.min(scores))
    yield row
