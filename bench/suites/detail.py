"""Level-of-detail gate: the default picture against the true one, which is a large exact frame averaged down.

The 16 views are the scene's, from its wrist and front cameras. For one splat file they are from inside it, if it is a
room, and otherwise an orbit. The gate is on the PSNR of all views together, and no view may be far under that bar.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

import render
from bench.measure import Row, psnr, status
from bench.workload import Workload
from render.options import for_true_pictures
from render.tools.survey import Survey

VIEWS = 16
GATE_DB = 32.0
LARGE_GATE_DB = 35.0  # from this many pixels a side:
_LARGE_SIDE = 128
MOST_SHORTFALL_DB = 5.0  # of any one view
_GOLDEN_ANGLE = 2.4  # radians between views, so that no two look the same way
_SCAN_UP = (0, -1, 0)


def run(work: Workload, splats: str | None = None, width: int = 128, height: int = 128) -> Iterator[Row]:
    """Judge the scene, or in its place the file `splats`."""
    cameras: Sequence[str | int]
    if splats is None:
        subject = "scene"
        model = work.model
        scans = work.scene.splats
        cameras = [work.camera("wrist"), work.camera("front")]
        poses = list(work.poses(VIEWS // len(cameras)))
    else:
        subject = Path(splats).name
        scans = {"world": render.load_splats(splats)}
        cameras = [0]
        model, poses = views_of(scans["world"])

    def draw_views(options: dict[str, Any]) -> list[np.ndarray]:
        images = []
        for camera in cameras:
            renderer = render.Renderer(model, scans, camera, **options)
            images += [np.asarray(renderer(model, data).rgb) for data in poses]
        return images

    size = {"width": width, "height": height}
    true = draw_views(for_true_pictures(model, size))
    default = draw_views(size)
    work.save(f"detail-{subject}-{width}x{height}", true[::4], default[::4])
    scores = list(map(psnr, true, default))
    overall = psnr(np.stack(true), np.stack(default))
    worst = float(np.min(scores))
    gate = LARGE_GATE_DB if min(width, height) >= _LARGE_SIDE else GATE_DB
    yield {
        "config": {"subject": subject} | size,
        "overall_psnr_db": overall,
        "worst_psnr_db": worst,
        "psnr_db": scores,
        "status": status(overall >= gate and worst >= gate - MOST_SHORTFALL_DB),
    }


def views_of(splats: render.Splats) -> tuple[mujoco.MjModel, list[mujoco.MjData]]:
    """Make a model with one camera, and its poses."""
    survey = Survey(splats)
    if not survey.inside:
        return orbit(splats)
    poses = survey.poses(VIEWS, seed=0)
    model = _camera_alone(survey.radius, poses[0].fovy)
    return model, [_posed(model, pose.position, pose.axes) for pose in poses]


def orbit(splats: render.Splats) -> tuple[mujoco.MjModel, list[mujoco.MjData]]:
    """Return views all round an object, from so near that it fills the image to so far that it spans a fifth of it."""
    centre = np.median(splats.means, axis=0)
    radius = np.percentile(np.linalg.norm(splats.means - centre, axis=1), 95)
    model = _camera_alone(radius, fovy=45)
    poses = []
    for view, distance in enumerate(radius * np.geomspace(1.2, 12, VIEWS)):
        azimuth = _GOLDEN_ANGLE * view
        elevation = 0.2 + 0.3 * (view % 3)
        outwards = np.array([np.cos(azimuth), -elevation, np.sin(azimuth)])
        back = _normalize(outwards)
        right = _normalize(np.cross(_SCAN_UP, outwards))
        poses.append(_posed(model, centre + distance * back, np.column_stack([right, np.cross(back, right), back])))
    return model, poses


def _camera_alone(extent: float, fovy: float) -> mujoco.MjModel:
    """Make a model whose near plane is a hundredth of the extent, whatever the scan's units."""
    near = f'<statistic extent="1"/><visual><map znear="{extent / 100}" zfar="{50 * extent}"/></visual>'
    return mujoco.MjModel.from_xml_string(f'<mujoco>{near}<worldbody><camera fovy="{fovy}"/></worldbody></mujoco>')


def _posed(model: mujoco.MjModel, position: np.ndarray, axes: np.ndarray) -> mujoco.MjData:
    data = mujoco.MjData(model)
    data.cam_xpos = position
    data.cam_xmat = axes.ravel()
    return data


def _normalize(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
