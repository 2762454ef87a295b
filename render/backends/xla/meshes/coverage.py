"""Stage: what covers each pixel, from the nearest triangles at its samples.

However many samples there are, at most two triangles of a pixel are shaded, once each. The first is the centre's, or
else that of the first sample which has one. The second stands for the samples of other parts, or in a pixel with only
one part for those of its other triangles, as at the edge of a box. Each is shaded at the middle of its samples.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from render.backends.xla.meshes.rasterize import Surface


class Fragments(NamedTuple):
    """Triangle in each pixel, and the point at which it is shaded. Images are (H, W)."""

    w: jax.Array  # inverse depth; 0 where there is none
    part: jax.Array
    triangle: jax.Array
    right: jax.Array  # from the pixel's centre
    down: jax.Array
    share: jax.Array  # of the pixel


class Coverage(NamedTuple):
    fragments: Fragments  # with a leading axis of one or two
    w: jax.Array  # (H, W) of the first sample with a triangle; splats beyond it are hidden in the covered part
    open: jax.Array | None  # (H, W) the share of samples with no triangle; None with one sample


@jax.named_scope("rasterize")
def find_coverage(surface: Surface, offsets: np.ndarray) -> Coverage:
    """Find what covers each pixel. `offsets` (samples, 2) are those that `surface` was drawn at."""

    def at_first(samples: jax.Array, image: jax.Array) -> jax.Array:
        return jnp.take_along_axis(image, samples.argmax(0, keepdims=True), 0)

    def fragment(samples: jax.Array) -> Fragments:
        triangle = at_first(samples, surface.triangle)
        part = at_first(samples, surface.part)
        own = samples & (surface.triangle == triangle) & (surface.part == part)
        right, down = offsets.T[..., None, None]
        w, right, down = ((own * values).sum(0) / jnp.maximum(own.sum(0), 1) for values in (surface.w, right, down))
        return Fragments(w, part[0], triangle[0], right, down, share=samples.mean(0, jnp.float32))

    is_hit = surface.w > 0
    w = at_first(is_hit, surface.w)[0]
    if len(is_hit) == 1:
        return Coverage(jax.vmap(fragment)(is_hit[None]), w, open=None)
    in_other_part = is_hit & (surface.part != at_first(is_hit, surface.part))
    in_other_triangle = is_hit & (surface.triangle != at_first(is_hit, surface.triangle))
    second = jnp.where(in_other_part.any(0, keepdims=True), in_other_part, in_other_triangle)
    return Coverage(jax.vmap(fragment)(jnp.stack([is_hit & ~second, second])), w, open=(~is_hit).mean(0, jnp.float32))
