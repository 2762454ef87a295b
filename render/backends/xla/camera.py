"""Camera geometry that several stages share."""

import jax
import jax.numpy as jnp

from render.backends.xla.tiles import Grid
from render.maths import constants
from render.maths.rotations import apply, compose
from render.view.types import Camera

# (right, down) in pixels: a pixel, and the two neighbours whose differences from it choose a texture's mip level.
PIXEL_AND_NEIGHBOURS = ((0, 0), (1, 0), (0, 1))


def relative_pose(camera: Camera, rotation: jax.Array, position: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return rows of poses in the world, as rotations and positions in the camera's frame."""
    return compose(camera.rotation, rotation), apply(camera.rotation, position - camera.position[None])


def rays(camera: Camera, grid: Grid, right: jax.Array | float = 0.0, down: jax.Array | float = 0.0) -> jax.Array:
    """Compute (H, W, 3) directions with z = 1 through the pixel centres, or places that many pixels from them."""
    x, y = grid.pixels()
    u = (x + right - camera.centre[0]) / camera.focal[0]
    v = (y + down - camera.centre[1]) / camera.focal[1]
    return jnp.stack([u, v, jnp.ones_like(u)], -1)


def to_pixels(tangent: jax.Array, axis: int, camera: Camera) -> jax.Array:
    """Compute the pixel coordinate of x/z (axis 0) or y/z (axis 1)."""
    return tangent * camera.focal[axis] + camera.centre[axis]


def clamp_tangent(tangent: jax.Array, axis: int, camera: Camera, grid: Grid) -> jax.Array:
    """Clamp x/z or y/z to the margin around the picture that gsplat allows the projection's Jacobian."""
    size = grid[axis]
    margin = constants.FRUSTUM_MARGIN * size
    focal = camera.focal[axis]
    centre = camera.centre[axis]
    return jnp.clip(tangent, -(centre + margin) / focal, (size - centre + margin) / focal)
