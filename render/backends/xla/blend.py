"""Stage: blend ellipses into pixels, front to back."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from render.backends.protocol import Quality
from render.backends.xla.folds import Fold
from render.backends.xla.project import Ellipse, Projected
from render.backends.xla.tiles import Grid, bin_tiles
from render.maths import constants


class Veil(NamedTuple):
    """The splats in front of the triangles. Fields are (H, W)."""

    passing: Any  # transmittance
    color: tuple[Any, ...]  # red, green, blue
    w: Any  # inverse depth times transmittance taken, summed
    site: Any
    gate: Any  # inverse depth of the triangle


def clear(gate: jax.Array, wanted: Any) -> Veil:
    zero = jnp.zeros_like(gate)
    return Veil(zero + wanted, (zero, zero, zero), zero, zero, gate)


def blend(
    splats: Projected, veil: Veil, grid: Grid, quality: Quality, capacity: int, fold: Fold
) -> tuple[Veil, jax.Array]:
    """`veil` with the splats added, and whether there were too many."""

    def step(veil: Veil, row: Any, _: Any, x: Any, y: Any) -> Veil:
        e = Ellipse(*row)
        dx, dy = x - e.x, y - e.y
        alpha = e.opacity * jnp.exp(jnp.minimum(e.a * dx * dx + (e.b * dx + e.c * dy) * dy, 1e-3))
        w = jnp.clip(e.w + e.wx * dx + e.wy * dy, e.w * constants.FURTHEST, e.w_high)
        alpha = jnp.where((alpha >= quality.min_alpha) & (w > veil.gate), jnp.minimum(alpha, constants.MAX_ALPHA), 0)
        left = veil.passing * (1 - alpha)
        after = jnp.where(left > quality.stop, left, 0)
        weight = jnp.where(left > quality.stop, veil.passing * alpha, veil.passing * quality.fill)
        taken = jnp.minimum(veil.passing, constants.DEPTH_FROM) - jnp.maximum(after, constants.DEPTH_TO)
        color = tuple(old + weight * own for old, own in zip(veil.color, (e.red, e.green, e.blue), strict=True))
        site = jnp.where(veil.passing > constants.SURFACE, e.site, veil.site)
        return Veil(after, color, veil.w + jnp.maximum(taken, 0) * w, site, veil.gate)

    bins = bin_tiles(grid, splats.covers, capacity)
    return fold(grid, bins, splats.rows, step, veil, lambda veil: veil.passing.max() > 0), bins.overflow
