"""Stage: MuJoCo's skybox and haze, over whatever lies beyond them."""

from typing import Any

import jax
import jax.numpy as jnp

from render.backends.xla.shade import rays
from render.backends.xla.texture import sample
from render.backends.xla.tiles import Grid
from render.maths.rotations import apply_inverse, dot
from render.scene.textures import Textures
from render.view.types import View


def add_sky(textures: Textures, view: View, color: Any, w: Any, grid: Grid) -> jax.Array:
    """`color` with the sky added, for triangles at inverse depth `w`."""
    if len(textures.mips) == 0:
        return color
    sky, camera = view.sky, view.camera
    directions = [apply_inverse(camera.rotation, rays(camera, grid, *step)) for step in ((0, 0), (1, 0), (0, 1))]
    turned = [jnp.stack([v[..., 0], v[..., 2], -v[..., 1]], -1) for v in directions]
    box = sample(textures, jnp.full(w.shape, sky.texture), jnp.ones(w.shape, bool), *turned)
    d = directions[0]
    is_open = w * sky.radius <= jnp.maximum(jnp.hypot(d[..., 0], d[..., 1]), jnp.abs(d[..., 2]))
    color = jnp.where((is_open & (sky.texture >= 0))[..., None], box, color)

    # The haze is a cone from the ground up to the horizon. `below` runs from 0 at its top to 1 at its foot.
    fall = -dot(d, sky.up)
    level = jnp.sqrt(jnp.maximum(dot(d, d) - fall**2, 1e-12))
    below = fall * sky.radius / jnp.maximum(sky.elevation * level + fall * sky.radius * sky.haze_depth, 1e-12)
    hazy = (below > 0) & (below < 1) & (w * sky.radius * (1 - sky.haze_depth * below) < level)
    alpha = jnp.minimum((1 - below) / jnp.maximum(sky.haze_peak, 1e-6), below / (1 - sky.haze_peak))
    alpha = jnp.where(hazy & (sky.elevation > 0) & (sky.texture >= 0), alpha, 0)
    return color + (sky.haze_color[None, None] - color) * alpha[..., None]
