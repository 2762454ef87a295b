"""Transparent geoms, by peeling off one layer of triangles at a time. Each layer has its own splats in front."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from render.maths import constants
from render.view.types import OPAQUE, Layer

_DIFFERENTIABLE_LAYERS = 4  # reverse mode needs a fixed count


class _Stack(NamedTuple):
    """MuJoCo blends transparent geoms twice, near to far and then far to near; `inner` and `outer` are the two."""

    behind: Any  # (H, W): the inverse depth that the next layer is under; 0 where a pixel is finished
    outer: Any
    inner: Any
    passing: Any
    depth: Any
    owner: Any
    overflow: Any


def peel(draw: Callable[[Any], Layer], height: int, width: int, differentiable: bool) -> Layer:
    """The picture of all layers, with the depth and owner of the nearest. draw(behind) gives one layer."""

    def add(stack: _Stack) -> _Stack:
        layer = draw(stack.behind)
        w, alpha = layer.surface[..., 0], layer.surface[..., 1:]
        is_open, first = (stack.behind > 0)[..., None], stack.behind == constants.HUGE
        clear, last = is_open & (alpha < OPAQUE), is_open & (alpha >= OPAQUE)
        alpha = jnp.where(clear, alpha, 0)
        floor = jnp.where(last, stack.inner + stack.passing * layer.color, alpha * layer.color)
        return _Stack(
            behind=jnp.where(clear[..., 0], w * (1 - 2 * constants.COINCIDENT), 0),
            outer=stack.outer + stack.passing * floor,
            inner=stack.inner + alpha * (layer.color - stack.inner),
            passing=stack.passing * (1 - alpha),
            depth=None if layer.depth is None else jnp.where(first, layer.depth, stack.depth),
            owner=None if layer.owner is None else jnp.where(first, layer.owner, stack.owner),
            overflow=stack.overflow | layer.overflow,
        )

    behind, black = jnp.full((height, width), constants.HUGE, jnp.float32), jnp.zeros((height, width, 3), jnp.float32)
    blank = jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), jax.eval_shape(draw, behind))
    stack = _Stack(behind, black, black, black[..., :1] + 1, blank.depth, blank.owner, blank.overflow)
    if differentiable:
        stack = jax.lax.fori_loop(0, _DIFFERENTIABLE_LAYERS, lambda _, s: add(s), stack)
    else:
        stack = jax.lax.while_loop(lambda s: (s.behind > 0).any(), add, stack)
    return Layer(color=stack.outer, depth=stack.depth, owner=stack.owner, overflow=stack.overflow | stack.behind.any())
