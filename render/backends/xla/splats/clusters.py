"""Stage: cull splat clusters and choose their level of detail."""

import jax
import jax.numpy as jnp

from render.backends.xla.camera import clamp_tangent, relative_pose, to_pixels
from render.backends.xla.tiles import Grid, cover
from render.maths import constants
from render.maths.rotations import apply
from render.scene.cloud import CENTRE, COARSEST, FINEST, HALF, SIGMA, SLACK, Cloud
from render.view.types import View


@jax.named_scope("project")
def choose_clusters(cloud: Cloud, view: View, grid: Grid, dilation: float) -> jax.Array:
    """Choose (clusters,) bool: which may hold a splat that is drawn at this distance and touches a pixel."""
    view, bounds = jax.lax.stop_gradient((view, cloud.bounds.swapaxes(1, 2)))
    camera = view.camera
    site = cloud.owners[:, :1]
    rotations, positions = relative_pose(camera, view.sites.rotation, view.sites.position)

    # A box around the splats' centres, along the camera's axes, with a little room for rounding.
    centre = apply(rotations[site], bounds[..., CENTRE]) + positions[site]
    half = apply(jnp.abs(rotations[site]), bounds[..., HALF]) + 1e-5 * jnp.abs(centre).sum(-1, keepdims=True)
    low = centre - half
    high = centre + half
    nearest = jnp.maximum(low[..., 2], camera.near)
    furthest = high[..., 2]

    focal = camera.focal.max()
    in_front = furthest >= camera.near
    fine_enough = furthest >= bounds[..., FINEST] * focal
    parent_too_coarse = nearest - bounds[..., SLACK] < bounds[..., COARSEST] * focal
    visible = view.sites.visible[site] != 0
    chosen = (in_front & fine_enough) & (parent_too_coarse & visible)

    def pixel_range(axis: int) -> tuple[jax.Array, jax.Array]:
        start = jnp.minimum(low[..., axis] / nearest, low[..., axis] / furthest)
        stop = jnp.maximum(high[..., axis] / nearest, high[..., axis] / furthest)
        steepest = jnp.maximum(*(jnp.abs(clamp_tangent(end, axis, camera, grid)) for end in (start, stop)))
        sigma = bounds[..., SIGMA] / nearest * camera.focal[axis]
        margin = constants.REACH * jnp.sqrt(sigma**2 * (1 + steepest**2) + dilation) + 0.01
        return to_pixels(start, axis, camera) - margin, to_pixels(stop, axis, camera) + margin

    left, right = pixel_range(0)
    top, bottom = pixel_range(1)
    return cover(grid, chosen, left, right, top, bottom).length.ravel() > 0
