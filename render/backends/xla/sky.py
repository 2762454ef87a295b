"""Stage: MuJoCo's skybox and haze, over whatever lies beyond them."""

import jax
import jax.numpy as jnp

from render.backends.xla.camera import PIXEL_AND_NEIGHBOURS, rays
from render.backends.xla.texture import lerp, sample
from render.backends.xla.tiles import Grid
from render.maths.rotations import apply_inverse, dot
from render.scene.textures import Textures
from render.view.types import Sky, View


@jax.named_scope("shade")
def add_sky(textures: Textures, view: View, color: jax.Array, w: jax.Array, grid: Grid) -> jax.Array:
    """Add the sky to `color` (H, W, 3), for triangles at inverse depth `w` (H, W)."""
    if len(textures.mips) == 0:
        return color
    sky = view.sky
    camera = view.camera
    directions = [apply_inverse(camera.rotation, rays(camera, grid, *offset)) for offset in PIXEL_AND_NEIGHBOURS]
    at, right, below = map(_to_cube_axes, directions)
    skybox = sample(textures, jnp.full(w.shape, sky.texture), jnp.ones(w.shape, bool), at, right, below)[..., :3]

    # The skybox is drawn on a cylinder, as tall as it is wide, around the camera.
    ray = directions[0]
    shows = w * sky.radius <= jnp.maximum(jnp.hypot(ray[..., 0], ray[..., 1]), jnp.abs(ray[..., 2]))
    color = jnp.where((shows & (sky.texture >= 0))[..., None], skybox, color)
    return lerp(color, sky.haze_color[None, None], _haze_alpha(sky, ray, w)[..., None])


def _to_cube_axes(direction: jax.Array) -> jax.Array:
    """Convert from the world's axes, in which z is up, to a cube map's, in which y is."""
    return jnp.stack([direction[..., 0], direction[..., 2], -direction[..., 1]], -1)


def _haze_alpha(sky: Sky, ray: jax.Array, w: jax.Array) -> jax.Array:
    """Compute the alpha of the haze, which is a cone from the ground up to the horizon."""
    fall = -dot(ray, sky.up)
    run = jnp.sqrt(jnp.maximum(dot(ray, ray) - fall**2, 1e-12))
    # Where the ray meets the cone: 0 at its top, 1 at its foot.
    below = fall * sky.radius / jnp.maximum(sky.elevation * run + fall * sky.radius * sky.haze_depth, 1e-12)
    before_triangle = w * sky.radius * (1 - sky.haze_depth * below) < run
    hazy = (below > 0) & (below < 1) & before_triangle
    alpha = jnp.minimum((1 - below) / jnp.maximum(sky.haze_peak, 1e-6), below / (1 - sky.haze_peak))
    return jnp.where(hazy & (sky.elevation > 0) & (sky.texture >= 0), alpha, 0)
