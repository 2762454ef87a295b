"""Stage: alpha-blend the splats' ellipses into pixels, front to back."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from render.backends.protocol import BlendRows, Quality, Settings
from render.backends.xla.folds import Fold
from render.backends.xla.splats.project import Ellipse, Projected
from render.backends.xla.texture import lerp
from render.backends.xla.tiles import Grid, bin_tiles
from render.maths import constants


class Blended(NamedTuple):
    """Splats in front of the triangles, blended so far. Arrays are (H, W).

    Where triangles cover only a part of a pixel, all but the colour and `triangle_transmittance` are of its open part.
    """

    transmittance: jax.Array  # 0 once a pixel is finished
    color: tuple[jax.Array, ...]  # red, green and blue, premultiplied
    w: jax.Array  # the splats' inverse depths, each times the transmittance it took between DEPTH_FROM and DEPTH_TO
    site: jax.Array  # of the splat that brought the transmittance down to SURFACE
    triangle_w: jax.Array  # splats beyond this inverse depth are hidden
    # None where a pixel has one sample.
    open: jax.Array | None = None  # the share of the pixel with no triangle
    triangle_transmittance: jax.Array | None = None  # through the splats in front of the triangle

    @property
    def to_triangle(self) -> jax.Array:
        """Transmittance through the splats in front of the triangle."""
        return self.transmittance if self.triangle_transmittance is None else self.triangle_transmittance


def no_splats(triangle_w: jax.Array, behind: jax.Array | None = None, open_share: jax.Array | None = None) -> Blended:
    """Make the pixels before any splat. Those where `behind` is 0 are finished already."""
    zero = jnp.zeros_like(triangle_w)
    transmittance = jnp.ones_like(zero) if behind is None else jnp.where(behind > 0, 1, zero)
    blank = Blended(transmittance, color=(zero, zero, zero), w=zero, site=zero, triangle_w=triangle_w)
    return blank if open_share is None else blank._replace(open=open_share, triangle_transmittance=transmittance)


@jax.named_scope("blend")
def blend(
    splats: Projected, start: Blended, grid: Grid, quality: Quality, capacity: int, fold: Fold
) -> tuple[Blended, jax.Array]:
    """Blend the sorted splats into `start`, and tell whether they made more (tile, splat) pairs than `capacity`."""

    def step(pixels: Blended, row: jax.Array, _: jax.Array, x: jax.Array, y: jax.Array) -> Blended:
        return _add_splat(pixels, Ellipse._make(row), x, y, quality)

    def is_busy(pixels: Blended) -> jax.Array:
        return pixels.to_triangle.max() > 0

    bins = bin_tiles(grid, splats.covers, capacity)
    blended = fold(grid, bins, splats.rows, step, start, is_busy)
    return _faded_to_opaque(blended, quality.stop) if quality.fill else blended, bins.overflow


@jax.named_scope("blend")
def blend_elsewhere(splats: Projected, start: Blended, settings: Settings, blend_rows: BlendRows) -> Blended:
    """Blend by another backend. That knows one limit for each pixel, so a pixel's two parts take turns."""
    rows = jnp.where(splats.covers.length[:, None] > 0, splats.rows, 0)

    def up_to(triangle_w: jax.Array) -> Blended:
        *color, transmittance, w, site = blend_rows(rows, jnp.stack([start.transmittance, triangle_w]), settings)
        return start._replace(transmittance=transmittance, color=tuple(color), w=w, site=site)

    blended = up_to(start.triangle_w)
    if start.open is not None:
        beside = up_to(jnp.where(start.open > 0, 0, start.triangle_w))
        color = tuple(lerp(own, other, start.open) for own, other in zip(blended.color, beside.color, strict=True))
        blended = beside._replace(color=color, triangle_transmittance=blended.transmittance)
    return _faded_to_opaque(blended, settings.quality.stop) if settings.quality.fill else blended


def _add_splat(pixels: Blended, splat: Ellipse, x: jax.Array, y: jax.Array, quality: Quality) -> Blended:
    dx = x - splat.x
    dy = y - splat.y
    exponent = splat.a * dx * dx + (splat.b * dx + splat.c * dy) * dy
    w = jnp.clip(splat.w + splat.wx * dx + splat.wy * dy, splat.w * constants.FURTHEST, splat.w_high)
    if quality.caps_near:
        lowering, w = jax.lax.stop_gradient(_cap(splat, dx, dy, exponent, w))
        exponent += lowering
    alpha = splat.opacity * jnp.exp(jnp.minimum(exponent, 1e-3))
    alpha = jnp.where(alpha >= splat.cut, jnp.minimum(alpha, constants.MAX_ALPHA), 0)
    in_front = w > pixels.triangle_w

    before = pixels.transmittance
    if pixels.open is None:
        after, weight = _absorb(before, jnp.where(in_front, alpha, 0), quality)
        at_triangle = None
    else:
        after, beside = _absorb(before, jnp.where(in_front | (pixels.open > 0), alpha, 0), quality)
        at_triangle, over = _absorb(pixels.to_triangle, jnp.where(in_front, alpha, 0), quality)
        weight = lerp(over, beside, pixels.open)
    depth_weight = jnp.minimum(before, constants.DEPTH_FROM) - jnp.maximum(after, constants.DEPTH_TO)
    channels = zip(pixels.color, (splat.red, splat.green, splat.blue), strict=True)
    return pixels._replace(
        transmittance=after,
        color=tuple(so_far + weight * own for so_far, own in channels),
        w=pixels.w + jnp.maximum(depth_weight, 0) * w,
        site=jnp.where(before > constants.SURFACE, splat.site, pixels.site),
        triangle_transmittance=at_triangle,
    )


def _absorb(before: jax.Array, alpha: jax.Array, quality: Quality) -> tuple[jax.Array, jax.Array]:
    """Compute the transmittance after a splat, and the weight of its colour."""
    remaining = before * (1 - alpha)
    goes_on = remaining > quality.stop
    weight = jnp.where(goes_on, before * alpha, jnp.maximum(before - quality.stop, 0) if quality.fill else 0)
    return jnp.where(goes_on, remaining, 0), weight


def _cap(splat: Ellipse, dx: jax.Array, dy: jax.Array, flat: jax.Array, w: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return what a near splat's exponent `flat` gains by being capped, which is never positive; and its inverse depth.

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

    def fade(transmittance: jax.Array) -> tuple[jax.Array, jax.Array]:
        before = jnp.maximum(transmittance, stop)
        return before, jnp.minimum(2 * (before - stop), before)

    before, after = fade(blended.transmittance)
    faded = blended._replace(transmittance=after)
    if blended.open is not None:
        before_triangle, after_triangle = fade(blended.to_triangle)
        faded = faded._replace(triangle_transmittance=after_triangle)
        before = lerp(before_triangle, before, blended.open)
        after = lerp(after_triangle, after, blended.open)
    gain = 1 + (before - after) / jnp.maximum(1 - before, 1e-6)
    return faded._replace(color=tuple(gain * channel for channel in blended.color))
