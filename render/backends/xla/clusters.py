"""Stage: cull splat clusters and choose their level of detail."""

from typing import Any

import jax
import jax.numpy as jnp

from render.backends.xla.meshlets import relative_pose
from render.backends.xla.tiles import Grid, cover
from render.maths import constants
from render.maths.rotations import apply
from render.scene import cloud as rows
from render.scene.cloud import Cloud
from render.view.types import Camera, View


def hold_tangent(tangent: Any, axis: int, camera: Camera, grid: Grid) -> jax.Array:
    """x/z or y/z, held within the margin that gsplat allows the projection's Jacobian."""
    size, margin = grid[axis], constants.FRUSTUM_MARGIN * grid[axis]
    focal, centre = camera.focal[axis], camera.centre[axis]
    return jnp.clip(tangent, -(centre + margin) / focal, (size - centre + margin) / focal)


def choose_clusters(cloud: Cloud, view: View, grid: Grid) -> jax.Array:
    """Which clusters may hold a splat that is drawn at this distance and touches a pixel."""
    view, bounds = jax.lax.stop_gradient((view, cloud.bounds.swapaxes(1, 2)))
    camera, site = view.camera, cloud.owners[:, :1]
    rotation, position = (pose[site] for pose in relative_pose(camera, view.sites.rotation, view.sites.position))
    centre = apply(rotation, bounds[..., rows.CENTRE]) + position
    half = apply(jnp.abs(rotation), bounds[..., rows.HALF]) + 1e-5 * jnp.abs(centre).sum(-1, keepdims=True)
    low, high, focal = centre - half, centre + half, camera.focal.max()
    nearest, furthest = jnp.maximum(low[..., 2], camera.near), high[..., 2]
    chosen = (furthest >= camera.near) & (furthest >= bounds[..., rows.FINEST] * focal)
    chosen &= (nearest - bounds[..., rows.SLACK] < bounds[..., rows.COARSEST] * focal) & (view.sites.visible[site] != 0)

    def span(axis: int) -> tuple[Any, Any]:
        start = jnp.minimum(low[..., axis] / nearest, low[..., axis] / furthest)
        stop = jnp.maximum(high[..., axis] / nearest, high[..., axis] / furthest)
        tangent = jnp.maximum(*(jnp.abs(hold_tangent(t, axis, camera, grid)) for t in (start, stop)))
        spread = bounds[..., rows.SIGMA] / nearest * camera.focal[axis]
        margin = constants.REACH * jnp.sqrt(spread**2 * (1 + tangent**2) + constants.DILATION) + 0.01
        start, stop = (t * camera.focal[axis] + camera.centre[axis] for t in (start, stop))
        return start - margin, stop + margin

    return cover(grid, chosen, *span(0), *span(1)).length.ravel() > 0
