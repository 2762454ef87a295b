"""The projection stage, colours included, against the torch code that gsplat tests its own kernels with."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import render
from bench.measure import SAMPLES, Row, Unavailable, peer, seconds, status, timing
from bench.references.brute_force import pinhole
from bench.workload import Workload
from render.backends.xla.project import Ellipse, project
from render.backends.xla.tiles import Grid
from render.view import build_view
from render.view.inputs import gather, in_float32

_GRID = Grid(320, 200)
_GATES = {"means2d_max_error_px": 1e-2, "conic_max_relative_error": 1e-2, "color_max_error": 1e-4}


def run(work: Workload) -> Iterator[Row]:
    torch, gsplat = peer("torch"), peer("gsplat.cuda._torch_impl")
    if not work.scene.splats:
        raise Unavailable("the scene has no splats")
    site, splats = max(work.scene.splats.items(), key=lambda item: len(item[1]))
    model, data, camera = work.model, next(work.poses(1)), work.model.camera(work.camera("front")).id
    renderer = render.Renderer(model, {site: splats}, camera, width=_GRID.width, height=_GRID.height, lod=False)
    inputs = in_float32(gather(model, data, dict(renderer._counts)))
    cloud, view = renderer._scene.cloud, build_view(renderer._layout, renderer._tables, inputs, render.Look())
    clusters, quality = np.arange(len(cloud.rank)), renderer._plan.quality
    ours = jax.jit(lambda cloud, view: project(cloud, clusters, clusters >= 0, view, _GRID, quality))

    turn, origin = (np.eye(3), 0) if site == "world" else (data.site(site).xmat.reshape(3, 3), data.site(site).xpos)
    to_camera, eye = (
        np.diag([1, -1, -1]) @ data.cam_xmat[camera].reshape(3, 3).T @ turn,
        (data.cam_xpos[camera] - origin) @ turn,
    )
    (fx, fy), (cx, cy) = pinhole(model, camera, np.array(_GRID[:2]))
    matrices = (
        np.r_[np.c_[to_camera, -to_camera @ eye], [[0, 0, 0, 1]]],
        np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]),
    )
    means, quats, scales, sh, pose, lens, eye = (
        torch.tensor(np.array(x, np.float32))
        for x in (splats.means, splats.quats, splats.scales, splats.sh, *matrices, eye)
    )
    covariances = gsplat._quat_scale_to_covar_preci(quats, scales, compute_preci=False)[0]

    def theirs() -> list[Any]:
        _, centres, _, conics, _ = gsplat._fully_fused_projection(
            means, covariances, pose[None], lens[None], *_GRID[:2]
        )
        colors = gsplat._spherical_harmonics(round(sh.shape[1] ** 0.5) - 1, means - eye, sh)
        return [x.numpy() for x in (centres[0], conics[0], (colors + 0.5).clamp_min(0))]

    samples = np.array([(seconds(ours, cloud, view), seconds(theirs)) for _ in range(SAMPLES + 1)])[1:].T
    projected = jax.device_get(ours(cloud, view))
    seen = projected.covers.length > 0
    e, (centres, conics, colors) = Ellipse(*projected.rows[seen].T), (x[projected.rank[seen]] for x in theirs())
    errors = (
        np.c_[e.x, e.y] - centres,
        (np.c_[-2 * e.a, -e.b, -2 * e.c] - conics) / np.abs(conics).max(1, keepdims=True),
        np.c_[e.red, e.green, e.blue] - colors,
    )
    row = {name: float(np.abs(error).max()) for name, error in zip(_GATES, errors, strict=True)}
    passed = all(row[name] <= limit for name, limit in _GATES.items())
    times = {"ours": timing(samples[0]), "gsplat": timing(samples[1]), "status": status(passed)}
    yield {"config": {"splats": len(splats), "in view": int(seen.sum())}} | row | times
