"""The visual gate: eight wrist views against MuJoCo's OpenGL meshes behind exact splats."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

import render
from bench.measure import Row, psnr, status, unit
from bench.references.brute_force import draw_splats
from bench.references.opengl import OpenGL, Picture
from bench.workload import Workload, picture_config

VIEWS = 8


class Gate(NamedTuple):
    iou: float
    psnr_db: float
    foreground_mae_255: float


GATES = {False: Gate(0.999, 36.0, 2.0), True: Gate(0.995, 32.5, 2.3)}  # by `lod`


def reference(opengl: OpenGL, model: mujoco.MjModel, data: mujoco.MjData, splats: Any, camera: str) -> Picture:
    meshes = opengl(data, camera)
    if not splats:
        return meshes
    veil = draw_splats(model, data, splats, camera, meshes.depth.shape[1], len(meshes.depth), meshes.depth)
    color = np.clip(veil.color + veil.passing[..., None] * meshes.color, 0, 1)
    return Picture(color, meshes.depth, np.where(veil.passing > 0.5, meshes.geom, -1))


def compare(model: mujoco.MjModel, frame: render.Frame, truth: Picture) -> Row:
    segmentation = np.asarray(frame.segmentation)
    geom = np.where(segmentation[..., 1] == int(mujoco.mjtObj.mjOBJ_GEOM), segmentation[..., 0], -1)
    ours, theirs, error = geom >= 0, truth.geom >= 0, 255 * np.abs(unit(frame.rgb) - truth.color).mean(2)
    differing = np.unique([geom[ours != theirs], truth.geom[ours != theirs]])
    return {
        "foreground_iou": float(1 - (ours != theirs).sum() / max((ours | theirs).sum(), 1)),
        "rgb_psnr_db": psnr(frame.rgb, truth.color),
        "rgb_mae_255": float(error.mean()),
        "foreground_mae_255": float(error[theirs].sum() / max(theirs.sum(), 1)),
        "background_mae_255": float(error[~theirs].sum() / max((~theirs).sum(), 1)),
        "differing_geoms": [model.geom(int(i)).name or f"#{i}" for i in differing if i >= 0],
        "overflow": bool(frame.overflow),
    }


def judge(views: list[Row], gate: Gate) -> Row:
    """The worst of each figure, and whether those pass."""
    worst = {name: min(view[name] for view in views) for name in ("foreground_iou", "rgb_psnr_db")}
    worst |= {name: max(view[name] for view in views) for name in views[0] if name.endswith("mae_255")}
    passed = worst["foreground_iou"] >= gate.iou and worst["rgb_psnr_db"] >= gate.psnr_db
    passed &= worst["foreground_mae_255"] <= gate.foreground_mae_255 and not any(view["overflow"] for view in views)
    return worst | {"views": views, "status": status(passed)}


def run(
    work: Workload,
    width: int = 128,
    height: int = 128,
    mode: str = "hybrid",
    lod: bool = True,
    shadows: bool = True,
    backend: str = "auto",
) -> Iterator[Row]:
    (model, splats), camera, poses = work.drawn(mode), work.camera("wrist"), list(work.poses(VIEWS))
    with contextlib.closing(OpenGL(model, width, height, shadows)) as opengl:
        truths = [reference(opengl, model, data, splats, camera) for data in poses]
    # The reference has no shadows on splats.
    options: Row = dict(width=width, height=height, backend=backend, lod=lod, shadows=shadows and "meshes")
    renderer = render.Renderer(model, splats, camera, outputs=("rgb", "segmentation"), **options)
    frames = [renderer(model, data) for data in poses]
    config = picture_config(renderer.backend, width, height, mode, lod, shadows)
    name = f"visual-{renderer.backend}-{width}x{height}-{mode}" + "-exact" * (not lod) + "-unshadowed" * (not shadows)
    work.save(name, [truth.color for truth in truths[::2]], [frame.rgb for frame in frames[::2]])
    views = [compare(model, frame, truth) for frame, truth in zip(frames, truths, strict=True)]
    yield {"config": config} | judge(views, GATES[lod])
