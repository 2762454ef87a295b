"""MuJoCo-Warp's ray tracer, the peer, drawing the same worlds with splats, meshes and shadows."""

import contextlib
import sys
from typing import Any

import mujoco
import numpy as np

import mjxsim
from bench.measure import peer
from bench.workload import splats_in_world
from render.maths import harmonics

ALIKE_DB = 15.0  # it lights and blends differently, but under this it has drawn some other picture


class Warp:
    def __init__(self, scene: mjxsim.Scene, camera: str, width: int, height: int, worlds: int) -> None:
        mujoco_warp, warp = peer("mujoco_warp"), peer("warp")
        self._mjw, self._warp, self._shape = mujoco_warp, warp, (worlds, height, width)
        model, data = scene.model, mujoco.MjData(scene.model)
        mujoco.mj_forward(model, data)
        with contextlib.redirect_stdout(sys.stderr):
            self._model, self._data = mujoco_warp.put_model(model), mujoco_warp.put_data(model, data, nworld=worlds)
            options: dict[str, Any] = dict(
                cam_res=(width, height), cam_active=[camera], render_rgb=True, use_shadows=True
            )
            self._context = mujoco_warp.create_render_context(model, worlds, **options, **_splats(scene))

    def pose(self, data: Any) -> None:
        """Take the first worlds' poses from batched MJX data."""
        self._data.qpos.assign(np.asarray(data.qpos)[: self._shape[0]])
        self._mjw.kinematics(self._model, self._data)
        self._mjw.com_pos(self._model, self._data)
        self._mjw.camlight(self._model, self._data)
        self._data.cam_xpos.assign(np.asarray(data.cam_xpos)[: self._shape[0]])

    def draw(self) -> None:
        self._mjw.refit_bvh(self._model, self._data, self._context)
        self._mjw.render(self._model, self._data, self._context)
        self._warp.synchronize()

    def pictures(self, count: int) -> np.ndarray:
        """Of the first worlds."""
        out = self._warp.zeros(self._shape, dtype=self._warp.vec3)
        self._mjw.get_rgb(self._context, 0, out)
        return np.round(out.numpy()[:count] * 255).astype(np.uint8)


def _splats(scene: mjxsim.Scene) -> dict[str, np.ndarray]:
    """The peer takes splats in the world's frame, with one colour each."""
    if not scene.splats:
        return {}
    s = splats_in_world(scene)
    rgba = np.c_[np.clip(s.sh[:, 0] * harmonics.C0 + 0.5, 0, 1), s.opacities]
    return {"splat_position": s.means, "splat_rotation": s.quats, "splat_scale": s.scales, "splat_rgba": rgba}
