"""Stage: alpha-blend the splats' ellipses into pixels, front to back."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from render.backends.protocol import Quality
from render.backends.xla.folds import Fold
from render.backends.xla.project import Ellipse, Projected
from render.backends.xla.tiles import Grid, bin_tiles
from render.maths import constants


class Blended(NamedTuple):
    """The splats in front of the triangles, blended so far. Arrays are (H, W)."""

    transmittance: jax.Array  # 0 once a pixel is finished
    color: tuple[jax.Array, ...]  # red, green and blue, premultiplied
    w: jax.Array  # the splats' inverse depths, each times the transmittance it took between DEPTH_FROM and DEPTH_TO
    site: jax.Array  # of the splat that brought the transmittance down to SURFACE
    triangle_w: jax.Array  # splats beyond this inverse depth are hidden


def no_splats(triangle_w: jax.Array, behind: jax.Array | None = None) -> Blended:
    """The pixels before any splat. Those where `behind` is 0 are finished already."""
    zero = jnp.zeros_like(triangle_w)
    transmittance = jnp.ones_like(zero) if behind is None else jnp.where(behind > 0, 1, zero)
    return Blended(transmittance, color=(zero, zero, zero), w=zero, site=zero, triangle_w=triangle_w)


@jax.named_scope("blend")
def blend(
    splats: Projected, start: Blended, grid: Grid, quality: Quality, capacity: int, fold: Fold
) -> tuple[Blended, jax.Array]:
    """`start` with the sorted splats blended in, and whether they made more (tile, splat) pairs than `capacity`."""

    def step(pixels: Blended, row: jax.Array, _: jax.Array, x: jax.Array, y: jax.Array) -> Blended:
        return _add_splat(pixels, Ellipse._make(row), x, y, quality)

    def is_busy(pixels: Blended) -> jax.Array:
        return pixels.transmittance.max() > 0

    bins = bin_tiles(grid, splats.covers, capacity)
    return fold(grid, bins, splats.rows, step, start, is_busy), bins.overflow


def _add_splat(pixels: Blended, splat: Ellipse, x: jax.Array, y: jax.Array, quality: Quality) -> Blended:
    dx = x - splat.x
    dy = y - splat.y
    exponent = splat.a * dx * dx + (splat.b * dx + splat.c * dy) * dy
    alpha = splat.opacity * jnp.exp(jnp.minimum(exponent, 1e-3))
    w = jnp.clip(splat.w + splat.wx * dx + splat.wy * dy, splat.w * constants.FURTHEST, splat.w_high)
    shows = (alpha >= quality.min_alpha) & (w > pixels.triangle_w)
    alpha = jnp.where(shows, jnp.minimum(alpha, constants.MAX_ALPHA), 0)

    before = pixels.transmittance
    remaining = before * (1 - alpha)
    goes_on = remaining > quality.stop
    after = jnp.where(goes_on, remaining, 0)
    weight = jnp.where(goes_on, before * alpha, before if quality.fill else 0)
    depth_weight = jnp.minimum(before, constants.DEPTH_FROM) - jnp.maximum(after, constants.DEPTH_TO)
    channels = zip(pixels.color, (splat.red, splat.green, splat.blue), strict=True)
    return Blended(
        transmittance=after,
        color=tuple(so_far + weight * own for so_far, own in channels),
        w=pixels.w + jnp.maximum(depth_weight, 0) * w,
        site=jnp.where(before > constants.SURFACE, splat.site, pixels.site),
        triangle_w=pixels.triangle_w,
    )
