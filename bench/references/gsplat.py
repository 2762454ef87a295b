"""gsplat's CUDA rasterizer as a peer: it draws the same worlds' splats, without meshes."""

import math

import jax
import numpy as np
from mujoco import mjx

import mjxsim
from bench.measure import Unavailable, import_peer
from bench.references.brute_force import MUJOCO_TO_OPENCV, pinhole
from bench.workload import splats_in_world

_CAMERAS_AT_ONCE = 128  # more take memory and gain no speed


class Gsplat:
    """gsplat's renderer for one camera of a batch of worlds. Call `pose`, then `draw`, then `pictures`.

    `packed` is gsplat's option, which saves work where each camera sees a small part of the scan.
    """

    def __init__(self, scene: mjxsim.Scene, camera: str, width: int, height: int, packed: bool) -> None:
        self._torch = import_peer("torch")
        self._gsplat = import_peer("gsplat")
        if not scene.splats:
            raise Unavailable("the scene has no splats")
        _require_cuda()
        splats = splats_in_world(scene)
        self._camera = scene.model.camera(camera).id
        (fx, fy), (cx, cy) = pinhole(scene.model, self._camera, np.array([width, height]))
        self._intrinsics = self._tensor(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]))
        self._options = {
            "means": self._tensor(splats.means),
            "quats": self._tensor(splats.quats),
            "scales": self._tensor(splats.scales),
            "opacities": self._tensor(splats.opacities),
            "colors": self._tensor(splats.sh),
            "sh_degree": math.isqrt(splats.sh.shape[1]) - 1,
            "width": width,
            "height": height,
            "near_plane": float(scene.model.vis.map.znear * scene.model.stat.extent),
            "rasterize_mode": "antialiased" if splats.antialiased else "classic",
            "packed": packed,
        }

    def pose(self, data: mjx.Data) -> None:
        """Take the cameras from batched MJX data."""
        rotation = MUJOCO_TO_OPENCV @ np.asarray(data.cam_xmat)[:, self._camera].swapaxes(1, 2)
        to_camera = np.tile(np.eye(4), (len(rotation), 1, 1))
        to_camera[:, :3, :3] = rotation
        to_camera[:, :3, 3:] = -rotation @ np.asarray(data.cam_xpos)[:, self._camera, :, None]
        self._views = self._tensor(to_camera)

    def draw(self) -> None:
        """Draw every world, and wait for the GPU."""
        self._colors = []
        for views in self._views.split(_CAMERAS_AT_ONCE):
            intrinsics = self._intrinsics.expand(len(views), 3, 3)
            colors = self._gsplat.rasterization(viewmats=views, Ks=intrinsics, **self._options)[0]
            self._colors.append(colors)
        self._torch.cuda.synchronize()

    def pictures(self, count: int) -> np.ndarray:
        """Return the images of the first worlds, (count, H, W, 3) from 0 to 1."""
        return self._colors[0][:count].clamp(0, 1).cpu().numpy()

    def _tensor(self, array: np.ndarray | jax.Array) -> "torch.Tensor":  # type: ignore[name-defined]
        return self._torch.from_numpy(np.array(array, np.float32)).cuda()


def _require_cuda() -> None:
    if not import_peer("torch").cuda.is_available():
        raise Unavailable("torch sees no GPU, and gsplat draws only on one")
    if import_peer("gsplat.cuda._backend")._C is None:
        raise Unavailable("gsplat found no CUDA toolkit with which to build its kernels")
