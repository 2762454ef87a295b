"""Stage: composite the shadowed splats over the shaded triangles."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from render.backends.xla.camera import rays
from render.backends.xla.meshes.rasterize import Surface
from render.backends.xla.meshes.shadows import Shadow, lit
from render.backends.xla.splats.blend import Blended
from render.backends.xla.tiles import Grid
from render.frame import to_bytes
from render.maths import constants
from render.maths.rotations import apply, dot
from render.view.types import Layer, View


class Background(NamedTuple):
    """What lies behind the splats. Each colour (H, W, 3) is times the share of the pixel that it has."""

    triangles: jax.Array
    sky: jax.Array
    alpha: jax.Array  # (H, W) of the first triangle


@jax.named_scope("shade")
def composite(
    blended: Blended,
    surface: Surface,
    background: Background,
    shadows: list[Shadow],
    view: View,
    grid: Grid,
    antialiased: bool,
) -> Layer:
    """Composite every image of a Layer. All but the colour are those of the pixel's centre."""
    has_splats = (blended.transmittance <= constants.SURFACE) & (blended.w > 0)
    depth_weight = constants.DEPTH_FROM - jnp.clip(blended.transmittance, constants.DEPTH_TO, constants.SURFACE)
    splat_w = jnp.where(has_splats, blended.w / depth_weight, 0)

    point = rays(view.camera, grid) * _depth(splat_w)[..., None]
    light = jnp.ones_like(point)
    in_world = apply(view.camera.rotation.T[None, None], point) + view.camera.position[None, None]
    for shadow, share, shelter in zip(shadows, view.lights.share, view.lights.shelter, strict=False):
        is_sheltered = (dot(in_world[:, :, None], shelter[None, None, :, :3]) + shelter[None, None, :, 3] > 0).all(2)
        reaching = lit(shadow, view.camera, point, jnp.zeros_like(point), antialiased)
        darkness = jnp.where(has_splats & ~is_sheltered, 1 - reaching, 0)
        light -= darkness[..., None] * share[None, None]
    color = jnp.stack(blended.color, -1) * light
    color += background.sky * blended.transmittance[..., None] + background.triangles * blended.to_triangle[..., None]
    color = jnp.where(color > 1, 1, jnp.where(color >= 0, color, 0))  # NaN becomes black, as on the cpu backend

    triangle_w = surface.w[0]
    solid = has_splats & ((triangle_w == 0) | (blended.to_triangle <= constants.SURFACE))  # where splats are seen
    part = jnp.where(triangle_w > 0, surface.part[0], -1)
    return Layer(
        rgb=to_bytes(color),
        color=color,
        depth=_depth(jnp.where(solid, jnp.maximum(splat_w, triangle_w), triangle_w)),
        owner=jnp.where(solid, len(view.parts.rgba) + blended.site.astype(jnp.int32), part),
        surface=jnp.stack([triangle_w, jnp.where(triangle_w > 0, background.alpha, 1)], -1),
    )


def _depth(w: jax.Array) -> jax.Array:
    return jnp.where(w > 0, 1 / jnp.where(w > 0, w, 1), 0)
