"""Reference mesh renderer: MuJoCo's classic OpenGL one, with the effects that we do not draw turned off."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np

from bench.measure import Unavailable


class Picture(NamedTuple):
    """One view's colour, depth in metres, and geom ids."""

    color: np.ndarray  # (H, W, 3) in 0..1
    depth: np.ndarray  # (H, W), inf where nothing is
    geom: np.ndarray  # (H, W), -1 where nothing is


class OpenGL:
    """MuJoCo's renderer for one image size. Building it raises `Unavailable` on a machine with no OpenGL."""

    _failure = ""  # kept, because after one failure MuJoCo aborts the process at the next try

    def __init__(
        self, model: mujoco.MjModel, width: int, height: int, shadows: bool = True, markers: bool = False
    ) -> None:
        if OpenGL._failure:
            raise Unavailable(OpenGL._failure)
        model = copy.copy(model)
        model.vis.quality.offsamples = 0
        model.vis.global_.offwidth = width
        model.vis.global_.offheight = height
        try:
            self._renderer = mujoco.Renderer(model, height, width)
        except Exception as error:  # each OpenGL loader fails in its own way
            OpenGL._failure = f"no OpenGL ({error}); install OSMesa (libosmesa6), or set MUJOCO_GL"
            raise Unavailable(OpenGL._failure) from None
        self._shadows = shadows
        self._options = mujoco.MjvOption()
        if not markers:
            self._options.sitegroup[:] = 0
            self._options.tendongroup[:] = 0

    def __call__(self, data: mujoco.MjData, camera: str | int) -> Picture:
        renderer = self._renderer
        renderer.update_scene(data, camera, self._options)
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = self._shadows
        color = renderer.render() / 255
        renderer.enable_depth_rendering()
        depth = renderer.render()
        renderer.disable_depth_rendering()
        renderer.enable_segmentation_rendering()
        geom = renderer.render()[..., 0]
        renderer.disable_segmentation_rendering()
        return Picture(color, np.where(geom >= 0, depth, np.inf), geom)

    def close(self) -> None:
        self._renderer.close()
