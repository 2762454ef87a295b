"""MuJoCo-Warp's ray tracer as a peer: it draws the same worlds, with splats, meshes and shadows."""

import contextlib
import sys

import mujoco
import numpy as np
from mujoco import mjx

import mjxsim
from bench.measure import import_peer
from bench.workload import splats_in_world
from render.maths import harmonics

ALIKE_DB = 15.0  # it lights and blends differently, but under this PSNR it has drawn some other picture


class Warp:
    """MuJoCo-Warp's renderer for one camera of a batch of worlds. Call `pose`, then `draw`, then `pictures`."""

    def __init__(self, scene: mjxsim.Scene, camera: str, width: int, height: int, worlds: int) -> None:
        self._warp = import_peer("warp")
        self._mjw = import_peer("mujoco.mjx.third_party.mujoco_warp")  # MJX has a copy of the same release.
        self._worlds = worlds
        self._image_shape = (height, width)
        data = mujoco.MjData(scene.model)
        mujoco.mj_forward(scene.model, data)
        with contextlib.redirect_stdout(sys.stderr):  # Warp prints as it loads its kernels
            self._model = self._mjw.put_model(scene.model)
            self._data = self._mjw.put_data(scene.model, data, nworld=worlds)
            self._context = self._mjw.create_render_context(
                scene.model,
                worlds,
                cam_res=(width, height),
                cam_active=[camera],
                render_rgb=True,
                use_shadows=True,
                **_splat_options(scene),
            )

    def pose(self, data: mjx.Data) -> None:
        """Take the first worlds' poses from batched MJX data."""
        self._data.qpos.assign(np.asarray(data.qpos)[: self._worlds])
        self._mjw.kinematics(self._model, self._data)
        self._mjw.com_pos(self._model, self._data)
        self._mjw.camlight(self._model, self._data)
        self._data.cam_xpos.assign(np.asarray(data.cam_xpos)[: self._worlds])  # with their jitter

    def draw(self) -> None:
        """Draw every world, and wait for the device."""
        self._mjw.refit_bvh(self._model, self._data, self._context)
        self._mjw.render(self._model, self._data, self._context)
        self._warp.synchronize()

    def pictures(self, count: int) -> np.ndarray:
        """Return the images of the first worlds, (count, H, W, 3) uint8."""
        images = self._warp.zeros((self._worlds, *self._image_shape), dtype=self._warp.vec3)
        self._mjw.get_rgb(self._context, 0, images)
        return np.round(images.numpy()[:count] * 255).astype(np.uint8)


def _splat_options(scene: mjxsim.Scene) -> dict[str, np.ndarray]:
    """Convert the splats for the peer, which takes them in the world's frame, with one colour each."""
    if not scene.splats:
        return {}
    splats = splats_in_world(scene)
    rgb = np.clip(splats.sh[:, 0] * harmonics.C0 + 0.5, 0, 1)
    return {
        "splat_position": splats.means,
        "splat_rotation": splats.quats,
        "splat_scale": splats.scales,
        "splat_rgba": np.column_stack([rgb, splats.opacities]),
    }
