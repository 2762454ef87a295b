"""Transparent geoms, by depth peeling: one layer of triangles at a time, each with its own splats in front."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from render.maths import constants
from render.view.types import OPAQUE, Layer

_DIFFERENTIABLE_LAYERS = 4  # reverse mode needs a fixed count


class _Peeled(NamedTuple):
    """Layers so far. MuJoCo blends transparent geoms twice: near to far, and then far to near over that."""

    behind: jax.Array  # (H, W): the inverse depth that the next layer is under; 0 where a pixel is finished
    color: jax.Array  # (H, W, 3): the second pass, which is the picture
    first_pass: jax.Array  # (H, W, 3)
    transmittance: jax.Array  # (H, W, 1): of one pass
    depth: jax.Array | None
    owner: jax.Array | None
    overflow: jax.Array


def peel(draw: Callable[[jax.Array], Layer], height: int, width: int, differentiable: bool) -> Layer:
    """Draw the picture of all layers, with the depth and owner of the nearest. draw(behind) gives one layer."""

    def add_next(peeled: _Peeled) -> _Peeled:
        return _add_layer(peeled, draw(peeled.behind))

    behind = jnp.full((height, width), constants.HUGE, jnp.float32)
    black = jnp.zeros((height, width, 3), jnp.float32)
    blank = jax.tree.map(lambda image: jnp.zeros(image.shape, image.dtype), jax.eval_shape(draw, behind))
    peeled = _Peeled(
        behind=behind,
        color=black,
        first_pass=black,
        transmittance=black[..., :1] + 1,
        depth=blank.depth,
        owner=blank.owner,
        overflow=blank.overflow,
    )
    if differentiable:
        peeled = jax.lax.fori_loop(0, _DIFFERENTIABLE_LAYERS, lambda _, so_far: add_next(so_far), peeled)
    else:
        peeled = jax.lax.while_loop(lambda so_far: (so_far.behind > 0).any(), add_next, peeled)
    unfinished = peeled.behind.any()
    return Layer(color=peeled.color, depth=peeled.depth, owner=peeled.owner, overflow=peeled.overflow | unfinished)


def _add_layer(peeled: _Peeled, layer: Layer) -> _Peeled:
    assert layer.surface is not None and layer.color is not None and layer.overflow is not None
    w = layer.surface[..., 0]
    alpha = layer.surface[..., 1:]
    is_first = peeled.behind == constants.HUGE
    unfinished = (peeled.behind > 0)[..., None]
    transparent = unfinished & (alpha < OPAQUE)
    is_last = unfinished & (alpha >= OPAQUE)
    alpha = jnp.where(transparent, alpha, 0)
    added = jnp.where(is_last, peeled.first_pass + peeled.transmittance * layer.color, alpha * layer.color)

    def of_first_layer(image: jax.Array | None, so_far: jax.Array | None) -> jax.Array | None:
        return None if image is None or so_far is None else jnp.where(is_first, image, so_far)

    return _Peeled(
        behind=jnp.where(transparent[..., 0], w * (1 - 2 * constants.COINCIDENT), 0),
        color=peeled.color + peeled.transmittance * added,
        first_pass=peeled.first_pass + alpha * (layer.color - peeled.first_pass),
        transmittance=peeled.transmittance * (1 - alpha),
        depth=of_first_layer(layer.depth, peeled.depth),
        owner=of_first_layer(layer.owner, peeled.owner),
        overflow=peeled.overflow | layer.overflow,
    )
