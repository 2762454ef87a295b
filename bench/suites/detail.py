"""The level-of-detail gate: the default image against that of `lod=False`, by the worst PSNR of 16 views.

The views are the scene's, from its wrist and front cameras, or else an orbit around one splat file.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import mujoco
import numpy as np

import render
from bench.measure import Row, psnr, status
from bench.workload import Workload

VIEWS = 16
GATE_DB = 32.0
_GOLDEN_ANGLE = 2.4  # radians between views, so that no two look the same way
_SCAN_UP = (0, -1, 0)


def run(work: Workload, splats: str | None = None, width: int = 128, height: int = 128) -> Iterator[Row]:
    """`splats` is a file to look at in place of the scene."""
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
        model, poses = orbit(scans["world"])

    def draw_views(lod: bool) -> list[np.ndarray]:
        images = []
        for camera in cameras:
            renderer = render.Renderer(model, scans, camera, width=width, height=height, lod=lod)
            images += [np.asarray(renderer(model, data).rgb) for data in poses]
        return images

    exact = draw_views(lod=False)
    approximate = draw_views(lod=True)
    work.save(f"detail-{subject}-{width}x{height}", exact[::4], approximate[::4])
    scores = list(map(psnr, exact, approximate))
    yield {
        "config": {"subject": subject, "width": width, "height": height},
        "worst_psnr_db": float(np.min(scores)),
        "psnr_db": scores,
        "status": status(all(score >= GATE_DB for score in scores)),
    }


def orbit(splats: render.Splats) -> tuple[mujoco.MjModel, list[mujoco.MjData]]:
    """Views all round an object, from so near that it fills the image to so far that it spans a fifth of it."""
    centre = np.median(splats.means, axis=0)
    radius = np.percentile(np.linalg.norm(splats.means - centre, axis=1), 95)
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><statistic extent="{radius}"/><worldbody><camera/></worldbody></mujoco>'
    )
    poses = []
    for view, distance in enumerate(radius * np.geomspace(1.2, 12, VIEWS)):
        azimuth = _GOLDEN_ANGLE * view
        elevation = 0.2 + 0.3 * (view % 3)
        outwards = np.array([np.cos(azimuth), -elevation, np.sin(azimuth)])
        back = _normalize(outwards)
        right = _normalize(np.cross(_SCAN_UP, outwards))
        data = mujoco.MjData(model)
        data.cam_xpos = centre + distance * back
        data.cam_xmat = np.column_stack([right, np.cross(back, right), back]).ravel()
        poses.append(data)
    return model, poses


def _normalize(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
