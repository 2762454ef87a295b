"""Stage: shadowed splats over shaded triangles."""

from typing import Any

import jax.numpy as jnp

from render.backends.xla.blend import Veil
from render.backends.xla.rasterize import Surface
from render.backends.xla.shade import rays
from render.backends.xla.shadows import Shadow, lit
from render.backends.xla.tiles import Grid
from render.frame import to_bytes
from render.maths import constants
from render.view.types import Layer, View


def composite(veil: Veil, surface: Surface, shaded: Any, shadows: list[Shadow], view: View, grid: Grid) -> Layer:
    solid, hit = (veil.passing <= constants.SURFACE) & (veil.w > 0), surface.w > 0
    taken = constants.DEPTH_FROM - jnp.clip(veil.passing, constants.DEPTH_TO, constants.SURFACE)
    nearest = jnp.where(solid, veil.w / taken, surface.w)
    depth = jnp.where(nearest > 0, 1 / jnp.where(nearest > 0, nearest, 1), 0)
    point, light = rays(view.camera, grid) * depth[..., None], jnp.ones_like(shaded)
    for shadow, share in zip(shadows, view.lights.share, strict=False):
        dark = solid * (1 - lit(shadow, view.camera, point, jnp.zeros_like(point), depth / view.camera.focal.max()))
        light -= dark[..., None] * share[None, None]
    color = jnp.stack(veil.color, -1) * light + shaded * veil.passing[..., None]
    color = jnp.where(color > 1, 1, jnp.where(color >= 0, color, 0))  # NaN becomes black, as on the cpu backend

    part = jnp.where(hit, surface.part, -1)
    owner = jnp.where(solid, len(view.parts.rgba) + veil.site.astype(jnp.int32), part)
    alpha = jnp.append(view.parts.rgba[:, 3], 1)[part]
    return Layer(to_bytes(color), color, depth, owner, jnp.stack([surface.w, alpha], -1))
