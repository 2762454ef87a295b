"""Stage: composite the shadowed splats over the shaded triangles."""

import jax
import jax.numpy as jnp

from render.backends.xla.blend import Blended
from render.backends.xla.camera import rays
from render.backends.xla.rasterize import Surface
from render.backends.xla.shadows import Shadow, lit
from render.backends.xla.tiles import Grid
from render.frame import to_bytes
from render.maths import constants
from render.view.types import Layer, View


@jax.named_scope("shade")
def composite(
    blended: Blended, surface: Surface, shaded: jax.Array, shadows: list[Shadow], view: View, grid: Grid
) -> Layer:
    """Every image of a Layer. `shaded` (H, W, 3) is the colour of the triangles and the sky."""
    solid = (blended.transmittance <= constants.SURFACE) & (blended.w > 0)  # where splats make the surface
    depth_weight = constants.DEPTH_FROM - jnp.clip(blended.transmittance, constants.DEPTH_TO, constants.SURFACE)
    w = jnp.where(solid, blended.w / depth_weight, surface.w)
    depth = jnp.where(w > 0, 1 / jnp.where(w > 0, w, 1), 0)

    point = rays(view.camera, grid) * depth[..., None]
    light = jnp.ones_like(shaded)
    for shadow, share in zip(shadows, view.lights.share, strict=False):
        pixel_size = depth / view.camera.focal.max()
        reaching = lit(shadow, view.camera, point, jnp.zeros_like(point), blur=pixel_size)
        darkness = jnp.where(solid, 1 - reaching, 0)
        light -= darkness[..., None] * share[None, None]
    color = jnp.stack(blended.color, -1) * light + shaded * blended.transmittance[..., None]
    color = jnp.where(color > 1, 1, jnp.where(color >= 0, color, 0))  # NaN becomes black, as on the cpu backend

    part = jnp.where(surface.w > 0, surface.part, -1)
    alpha = jnp.append(view.parts.rgba[:, 3], 1)[part]
    return Layer(
        rgb=to_bytes(color),
        color=color,
        depth=depth,
        owner=jnp.where(solid, len(view.parts.rgba) + blended.site.astype(jnp.int32), part),
        surface=jnp.stack([surface.w, alpha], -1),
    )
