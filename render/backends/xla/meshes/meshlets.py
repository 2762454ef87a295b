"""Stage: cull meshlets and choose each part's level of detail."""

import jax
import jax.numpy as jnp

from render.backends.xla.camera import relative_pose
from render.backends.xla.tiles import Grid
from render.maths import constants
from render.maths.rotations import apply, dot, normalize
from render.scene.meshes import Meshes
from render.view.types import Camera, Parts


def choose_meshlets(
    meshes: Meshes, parts: Parts, shown: jax.Array, camera: Camera, grid: Grid, tolerance: float
) -> jax.Array:
    """Select the meshlets (slots,) in view, each `shown` part at its coarsest level within `tolerance` px."""
    part, level, meshlet = meshes.slots.T
    rotation, position = relative_pose(camera, parts.rotation, parts.position)
    stretch = parts.scale.max(1)[part]
    centre = apply(rotation[part], meshes.spheres[meshlet, :3] * parts.scale[part]) + position[part]
    radius = meshes.spheres[meshlet, 3] * stretch
    depth = centre[:, 2]

    seen = (dot(_frustum_normals(camera, grid)[:, None], centre[None]) > -radius[None]).all(0)
    seen &= shown[part] & (depth + radius > camera.near) & (depth - radius < camera.far)

    error = meshes.errors[part, level] * stretch * camera.focal.max()
    too_coarse = seen & (error > tolerance * jnp.maximum(depth - radius / 2, camera.near))
    levels = jnp.arange(meshes.errors.shape[1])[None]
    ruled_out = (meshes.errors >= constants.HUGE) | (levels > parts.coarsest[:, None])  # (parts, levels)
    refused = ruled_out.at[part, level].max(too_coarse)
    coarsest = jnp.where(refused, 0, levels).max(1)
    return seen & (level == coarsest[part])


def _frustum_normals(camera: Camera, grid: Grid) -> jax.Array:
    """Compute (4, 3): the inward normals of the planes through the picture's left, right, top and bottom edges."""
    fx, fy = camera.focal
    cx, cy = camera.centre
    return normalize(jnp.array([[fx, 0, cx], [-fx, 0, grid.width - cx], [0, fy, cy], [0, -fy, grid.height - cy]]))
