"""Projection stage, colours included, against the torch code that gsplat tests its own kernels with."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import render
from bench.measure import SAMPLES, Row, Unavailable, import_peer, seconds, status, timing
from bench.references.brute_force import pinhole
from bench.workload import Workload
from render.backends.xla.splats.project import Ellipse, Projected, project
from render.backends.xla.tiles import Grid
from render.scene.cloud import Cloud
from render.view import build_view
from render.view.inputs import gather, in_float32
from render.view.types import View

_GRID = Grid(320, 200)
_GATES = {"means2d_max_error_px": 1e-2, "conic_max_relative_error": 1e-2, "color_max_error": 1e-4}


class _Reference(NamedTuple):
    """gsplat's projection of N splats."""

    centres: np.ndarray  # (N, 2) pixels
    conics: np.ndarray  # (N, 3): the upper triangle of the inverse covariance
    colors: np.ndarray  # (N, 3)


def run(work: Workload) -> Iterator[Row]:
    torch = import_peer("torch")
    gsplat = import_peer("gsplat.cuda._torch_impl")
    if not work.scene.splats:
        raise Unavailable("the scene has no splats")
    site, splats = max(work.scene.splats.items(), key=lambda item: len(item[1]))
    model = work.model
    data = next(work.poses(1))
    camera = model.camera(work.camera("front")).id
    theirs = _gsplat_projection(torch, gsplat, model, data, camera, site, splats)

    renderer = render.Renderer(model, {site: splats}, camera, width=_GRID.width, height=_GRID.height, lod=False)
    inputs = in_float32(gather(model, data, dict(renderer._counts)))
    cloud = renderer._scene.cloud
    view = build_view(renderer._layout, renderer._tables, inputs, render.Look())
    clusters = jnp.arange(len(cloud.rank))
    valid = jnp.ones(len(clusters), bool)

    @jax.jit
    def ours(cloud: Cloud, view: View) -> Projected:
        return project(cloud, clusters, valid, view, _GRID, renderer._plan.quality)

    pairs = [(seconds(ours, cloud, view), seconds(theirs)) for _ in range(SAMPLES + 1)]
    our_seconds, their_seconds = np.array(pairs[1:]).T  # the first pair compiles
    projected = jax.device_get(ours(cloud, view))
    errors = _largest_errors(projected, theirs())
    passed = all(errors[name] <= limit for name, limit in _GATES.items())
    config = {"splats": len(splats), "in view": int((projected.covers.length > 0).sum())}
    times = {"ours": timing(our_seconds), "gsplat": timing(their_seconds)}
    yield {"config": config, **errors, **times, "status": status(passed)}


def _gsplat_projection(
    torch: ModuleType,
    gsplat: ModuleType,
    model: mujoco.MjModel,
    data: mujoco.MjData,
    camera: int,
    site: str,
    splats: render.Splats,
) -> Callable[[], _Reference]:
    """Return the function that is timed, with its inputs made ready in the site's frame."""
    site_rotation = np.eye(3) if site == "world" else data.site(site).xmat.reshape(3, 3)
    site_position = np.zeros(3) if site == "world" else data.site(site).xpos
    to_camera = np.diag([1, -1, -1]) @ data.cam_xmat[camera].reshape(3, 3).T @ site_rotation
    camera_position = (data.cam_xpos[camera] - site_position) @ site_rotation
    view_matrix = np.eye(4)
    view_matrix[:3, :3] = to_camera
    view_matrix[:3, 3] = -to_camera @ camera_position
    (fx, fy), (cx, cy) = pinhole(model, camera, np.array([_GRID.width, _GRID.height]))
    intrinsics = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    arrays = (splats.means, splats.quats, splats.scales, splats.sh, view_matrix, intrinsics, camera_position)
    means, quats, scales, sh, pose, lens, eye = (torch.tensor(np.array(array, np.float32)) for array in arrays)
    covariances = gsplat._quat_scale_to_covar_preci(quats, scales, compute_preci=False)[0]
    degree = round(sh.shape[1] ** 0.5) - 1

    def projection() -> _Reference:
        _, centres, _, conics, _ = gsplat._fully_fused_projection(
            means, covariances, pose[None], lens[None], _GRID.width, _GRID.height
        )
        colors = (gsplat._spherical_harmonics(degree, means - eye, sh) + 0.5).clamp_min(0)
        return _Reference(centres[0].numpy(), conics[0].numpy(), colors.numpy())

    return projection


def _largest_errors(projected: Projected, reference: _Reference) -> dict[str, float]:
    """Find the largest errors over the splats in view, by the names of _GATES."""
    seen = projected.covers.length > 0
    ours = Ellipse._make(projected.rows[seen].T)
    theirs = _Reference._make(field[projected.rank[seen]] for field in reference)
    conics = np.c_[-2 * ours.a, -ours.b, -2 * ours.c]
    errors = {
        "means2d_max_error_px": np.c_[ours.x, ours.y] - theirs.centres,
        "conic_max_relative_error": (conics - theirs.conics) / np.abs(theirs.conics).max(1, keepdims=True),
        "color_max_error": np.c_[ours.red, ours.green, ours.blue] - theirs.colors,
    }
    return {name: float(np.abs(error).max()) for name, error in errors.items()}
