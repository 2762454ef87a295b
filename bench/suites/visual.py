"""Visual gate: our images against an independent reference, by the worst of eight wrist views.

The reference is MuJoCo's OpenGL image of the meshes, with splats blended over it in float64. For the default, which
aims at a real camera's picture, its colour is drawn large and averaged down. The gate is on PSNR, and on the IoU and
mean error of the foreground, which is wherever a mesh shows at a pixel's centre.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

import render
from bench.measure import Row, psnr, status, to_float
from bench.references.brute_force import draw_splats
from bench.references.opengl import OpenGL, Picture
from bench.workload import Workload, picture_config

VIEWS = 8
_LARGE_SIDE = 1024  # pixels, at least


class Gate(NamedTuple):
    """Least IoU and PSNR, and the largest mean error in levels of 255, that pass."""

    iou: float
    psnr_db: float
    foreground_mae_255: float


EXACT_GATE = Gate(iou=0.999, psnr_db=36.0, foreground_mae_255=2.0)
LOD_GATE = Gate(iou=0.995, psnr_db=32.5, foreground_mae_255=2.3)


def run(
    work: Workload,
    width: int = 128,
    height: int = 128,
    mode: str = "hybrid",
    lod: bool = True,
    shadows: bool = True,
    backend: str = "auto",
) -> Iterator[Row]:
    """Judge one `mode`: "hybrid", "meshes" or "splats". The other options are those of `Renderer`."""
    model, splats = work.drawn(mode)
    camera = work.camera("wrist")
    poses = list(work.poses(VIEWS))
    truths = references(model, poses, splats, camera, width, height, shadows, averaged=lod)
    renderer = render.Renderer(
        model,
        splats,
        camera,
        width=width,
        height=height,
        outputs=("rgb", "segmentation"),
        backend=backend,
        lod=lod,
        shadows="meshes" if shadows else False,  # the reference has no shadows on splats
    )
    frames = [renderer(model, data) for data in poses]

    name = f"visual-{renderer.backend}-{width}x{height}-{mode}"
    if not lod:
        name += "-exact"
    if not shadows:
        name += "-unshadowed"
    work.save(name, [truth.color for truth in truths[::2]], [frame.rgb for frame in frames[::2]])
    views = [compare(model, frame, truth) for frame, truth in zip(frames, truths, strict=True)]
    config = picture_config(renderer.backend, width, height, mode, lod, shadows)
    yield {"config": config} | judge(views, LOD_GATE if lod else EXACT_GATE)


def references(
    model: mujoco.MjModel,
    poses: Sequence[mujoco.MjData],
    splats: Mapping[str, render.Splats],
    camera: str,
    width: int,
    height: int,
    shadows: bool = True,
    averaged: bool = True,
) -> list[Picture]:
    """Draw the reference for each pose. If `averaged`, its colour is that of a large frame."""

    def draw(factor: int) -> Iterator[Picture]:
        with contextlib.closing(OpenGL(model, factor * width, factor * height, shadows)) as opengl:
            for data in poses:
                yield reference(opengl, model, data, splats, camera)

    pictures = list(draw(1))
    if not averaged:
        return pictures
    factor = math.ceil(_LARGE_SIDE / max(width, height))
    colors = [large.color.reshape(height, factor, width, factor, 3).mean(axis=(1, 3)) for large in draw(factor)]
    return [picture._replace(color=color) for picture, color in zip(pictures, colors, strict=True)]


def reference(
    opengl: OpenGL, model: mujoco.MjModel, data: mujoco.MjData, splats: Mapping[str, render.Splats], camera: str
) -> Picture:
    """Draw the reference for one view. A mesh counts as seen where the splats let over half of it through."""
    meshes = opengl(data, camera)
    if not splats:
        return meshes
    height, width = meshes.depth.shape
    splat_color, transmittance = draw_splats(model, data, splats, camera, width, height, meshes.depth)
    return Picture(
        color=np.clip(splat_color + transmittance[..., None] * meshes.color, 0, 1),
        depth=meshes.depth,
        geom=np.where(transmittance > 0.5, meshes.geom, -1),
    )


def compare(model: mujoco.MjModel, frame: render.Frame, truth: Picture) -> Row:
    """Measure the figures of one view."""
    segmentation = np.asarray(frame.segmentation)
    is_geom = segmentation[..., 1] == int(mujoco.mjtObj.mjOBJ_GEOM)
    geom = np.where(is_geom, segmentation[..., 0], -1)
    our_foreground = geom >= 0
    foreground = truth.geom >= 0
    disputed = our_foreground != foreground
    disputed_geoms = np.unique([geom[disputed], truth.geom[disputed]])
    error = 255 * np.abs(to_float(frame.rgb) - truth.color).mean(axis=2)
    return {
        "foreground_iou": float(1 - disputed.sum() / max((our_foreground | foreground).sum(), 1)),
        "rgb_psnr_db": psnr(frame.rgb, truth.color),
        "rgb_mae_255": float(error.mean()),
        "foreground_mae_255": _mean_or_zero(error[foreground]),
        "background_mae_255": _mean_or_zero(error[~foreground]),
        "differing_geoms": [model.geom(int(i)).name or f"#{i}" for i in disputed_geoms if i >= 0],
        "overflow": bool(frame.overflow),
    }


def judge(views: list[Row], gate: Gate) -> Row:
    """Return the worst of each figure over the views, and whether those pass."""
    worst = {}
    for name in ("foreground_iou", "rgb_psnr_db"):
        worst[name] = float(np.min([view[name] for view in views]))  # which keeps a NaN, as `min` may not
    for name in ("rgb_mae_255", "foreground_mae_255", "background_mae_255"):
        worst[name] = float(np.max([view[name] for view in views]))
    passed = (
        worst["foreground_iou"] >= gate.iou
        and worst["rgb_psnr_db"] >= gate.psnr_db
        and worst["foreground_mae_255"] <= gate.foreground_mae_255
        and not any(view["overflow"] for view in views)
    )
    return worst | {"views": views, "status": status(passed)}


def _mean_or_zero(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else 0.0
