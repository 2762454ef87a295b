"""Stage: cull meshlets and choose each part's level of detail."""

from typing import Any

import jax
import jax.numpy as jnp

from render.backends.xla.tiles import Grid
from render.maths import constants
from render.maths.rotations import apply, compose, dot, normalize
from render.scene.meshes import Meshes
from render.view.types import Camera, Parts


def relative_pose(camera: Camera, rotation: Any, position: Any) -> tuple[jax.Array, jax.Array]:
    """Rows of poses in the world, as rotations and positions in the camera's frame."""
    return compose(camera.rotation, rotation), apply(camera.rotation, position - camera.position[None])


def choose_meshlets(meshes: Meshes, parts: Parts, shown: Any, camera: Camera, grid: Grid, tolerance: float) -> Any:
    """Which slots are in view, with each part at its coarsest level that strays by at most `tolerance` pixels."""
    part, level, meshlet = meshes.slots.T
    rotation, position = relative_pose(camera, parts.rotation, parts.position)
    stretch = parts.scale.max(1)[part]
    centre = apply(rotation[part], meshes.spheres[meshlet, :3] * parts.scale[part]) + position[part]
    radius, depth = meshes.spheres[meshlet, 3] * stretch, centre[:, 2]

    (fx, fy), (cx, cy) = camera.focal, camera.centre
    sides = jnp.array([[fx, 0, cx], [-fx, 0, grid.width - cx], [0, fy, cy], [0, -fy, grid.height - cy]])
    seen = (dot(normalize(sides)[:, None], centre[None]) > -radius[None]).all(0)
    seen &= shown[part] & (depth + radius > camera.near) & (depth - radius < camera.far)

    error = meshes.errors[part, level] * stretch * camera.focal.max()
    coarse = seen & (error > tolerance * jnp.maximum(depth - radius / 2, camera.near))
    refused = (meshes.errors >= constants.HUGE).at[part, level].max(coarse)
    chosen = jnp.where(refused, 0, jnp.arange(refused.shape[1])[None]).max(1)
    return seen & (level == chosen[part])
