"""One of Menagerie's robots, by our defaults and by OpenGL in a large frame, at the angle of MuJoCo's viewer."""

from collections.abc import Iterator

import mujoco
import numpy as np

import render
from bench import menagerie
from bench.measure import Row
from bench.suites.visual import compare, references
from bench.workload import Workload

_SIZE = 128
_DISTANCE = 1.5  # in extents of the model


def run(work: Workload, robot: str, folder: str) -> Iterator[Row]:
    """Compare the pictures of `robot`, which is the path of a scene within `folder`."""
    model = menagerie.load(folder, robot, extra_camera="bench").model
    data = menagerie.in_contact(model, np.random.default_rng(0))
    _place_as_the_viewer(model, "bench", data.xipos[1:].mean(0))
    mujoco.mj_forward(model, data)
    (truth,) = references(model, [data], {}, "bench", _SIZE, _SIZE)
    renderer = render.Renderer(model, None, "bench", width=_SIZE, height=_SIZE, outputs=("rgb", "segmentation"))
    frame = renderer(model, data)
    work.save("robot-" + robot.removesuffix(".xml").replace("/", "-"), [truth.color], [frame.rgb])
    figures = compare(model, frame, truth)
    yield {"config": {"robot": robot}} | {name: figures[name] for name in ("rgb_psnr_db", "foreground_iou")}


def _place_as_the_viewer(model: mujoco.MjModel, name: str, target: np.ndarray) -> None:
    azimuth, elevation = np.radians([model.vis.global_.azimuth, model.vis.global_.elevation])
    forward = np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    right = np.array([np.sin(azimuth), -np.cos(azimuth), 0])
    camera = model.camera(name)
    camera.pos = target - _DISTANCE * model.stat.extent * forward
    mujoco.mju_mat2Quat(camera.quat, np.column_stack([right, np.cross(right, forward), -forward]).ravel())
