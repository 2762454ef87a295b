"""What levels of detail cost: the default picture against `lod=False`, in 16 views."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import mujoco
import numpy as np

import render
from bench.measure import Row, psnr, status
from bench.workload import Workload

VIEWS, GATE_DB = 16, 32.0


def orbit(splats: render.Splats) -> tuple[mujoco.MjModel, list[mujoco.MjData]]:
    """Cameras all round an object, from so near that it fills the picture to so far that it spans a fifth of it."""
    centre = np.median(splats.means, 0)
    radius = np.percentile(np.linalg.norm(splats.means - centre, axis=1), 95)
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><statistic extent="{radius}"/><worldbody><camera/></worldbody></mujoco>'
    )
    views = []
    for view, distance in enumerate(radius * np.geomspace(1.2, 12, VIEWS)):
        back = np.array([np.cos(2.4 * view), -0.2 - 0.3 * (view % 3), np.sin(2.4 * view)])  # scans have -y up
        back, right = (v / np.linalg.norm(v) for v in (back, np.cross([0, -1, 0], back)))
        views.append(data := mujoco.MjData(model))
        data.cam_xpos, data.cam_xmat = centre + distance * back, np.c_[right, np.cross(back, right), back].ravel()
    return model, views


def run(work: Workload, splats: str | None = None, width: int = 128, height: int = 128) -> Iterator[Row]:
    """With `splats`, a file, the views are of that alone."""
    cameras: Iterable[str | int]
    if splats is None:
        model, clouds, name = work.model, work.scene.splats, "scene"
        cameras, views = (work.camera("wrist"), work.camera("front")), list(work.poses(VIEWS // 2))
    else:
        clouds, name = {"world": render.load_splats(splats)}, Path(splats).name
        cameras, (model, views) = (0,), orbit(clouds["world"])
    pictures: dict[bool, list[np.ndarray]] = {False: [], True: []}
    for lod, drawn in pictures.items():
        for camera in cameras:
            renderer = render.Renderer(model, clouds, camera, width=width, height=height, lod=lod)
            drawn += [np.asarray(renderer(model, data).rgb) for data in views]
    work.save(f"detail-{name}", *(drawn[::4] for drawn in pictures.values()))
    scores = [psnr(*pair) for pair in zip(*pictures.values(), strict=True)]
    config = dict(subject=name, width=width, height=height)
    yield {"config": config, "worst_psnr_db": min(scores), "psnr_db": scores, "status": status(min(scores) >= GATE_DB)}
