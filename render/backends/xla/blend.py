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
    blended = fold(grid, bins, splats.rows, step, start, is_busy)
    return _faded_to_opaque(blended, quality.stop) if quality.fill else blended, bins.overflow


def _add_splat(pixels: Blended, splat: Ellipse, x: jax.Array, y: jax.Array, quality: Quality) -> Blended:
    dx = x - splat.x
    dy = y - splat.y
    exponent = splat.a * dx * dx + (splat.b * dx + splat.c * dy) * dy
    w = jnp.clip(splat.w + splat.wx * dx + splat.wy * dy, splat.w * constants.FURTHEST, splat.w_high)
    if quality.caps_near:
        lowering, w = jax.lax.stop_gradient(_cap(splat, dx, dy, exponent, w))
        exponent += lowering
    alpha = splat.opacity * jnp.exp(jnp.minimum(exponent, 1e-3))
    shows = (alpha >= splat.cut) & (w > pixels.triangle_w)
    alpha = jnp.where(shows, jnp.minimum(alpha, constants.MAX_ALPHA), 0)

    before = pixels.transmittance
    remaining = before * (1 - alpha)
    goes_on = remaining > quality.stop
    after = jnp.where(goes_on, remaining, 0)
    weight = jnp.where(goes_on, before * alpha, jnp.maximum(before - quality.stop, 0) if quality.fill else 0)
    depth_weight = jnp.minimum(before, constants.DEPTH_FROM) - jnp.maximum(after, constants.DEPTH_TO)
    channels = zip(pixels.color, (splat.red, splat.green, splat.blue), strict=True)
    return Blended(
        transmittance=after,
        color=tuple(so_far + weight * own for so_far, own in channels),
        w=pixels.w + jnp.maximum(depth_weight, 0) * w,
        site=jnp.where(before > constants.SURFACE, splat.site, pixels.site),
        triangle_w=pixels.triangle_w,
    )


def _cap(splat: Ellipse, dx: jax.Array, dy: jax.Array, flat: jax.Array, w: jax.Array) -> tuple[jax.Array, jax.Array]:
    """What a near splat's exponent `flat` gains by being capped, which is never positive; and its inverse depth.

    The exponent at a 3D Gaussian's densest point along a ray is the flat one, with the true Jacobian, over `stretch`.
    """
    nearness = (splat.w_high / splat.w - 1) / constants.REACH
    share = jnp.clip(nearness / constants.NEAR - 1, 0, 1)
    exponent = jnp.minimum(splat.true_a * dx * dx + (splat.true_b * dx + splat.true_c * dy) * dy, 0)
    plane = jnp.maximum(1 + (splat.wx * dx + splat.wy * dy) / splat.w, 1e-6)
    stretch = plane * plane - 2 * splat.thickness * exponent
    lowering = share * jnp.minimum(exponent / stretch - flat, 0)
    true_w = jnp.minimum(splat.w * stretch / plane, splat.w_high)
    return jnp.where(share > 0, lowering, 0), jnp.where(share > 0, true_w, w)


def _faded_to_opaque(blended: Blended, stop: float) -> Blended:
    """Take transmittance from twice `stop` down to `stop` smoothly to 0, so that no contour shows where pixels end."""
    before = blended.transmittance
    after = jnp.clip(2 * (before - stop), 0, before)
    gain = (1 - after) / (1 - jnp.clip(before, stop, 2 * stop))
    color = tuple(jnp.where(before < 2 * stop, gain * channel, channel) for channel in blended.color)
    return blended._replace(transmittance=after, color=color)
