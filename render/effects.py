"""What a real camera does to a picture. Each effect maps a Frame to a Frame, so they compose.

They change `rgb` and `color` and leave the other outputs alone. Parameters may be traced, to vary by episode.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from render.frame import Frame, to_bytes
from render.support.errors import UserError

__all__ = ["exposure", "motion_blur", "noise"]

_GAMMA = 2.2
_BLUR_TAPS = 9


def exposure(frame: Frame, stops: ArrayLike) -> Frame:
    """Double the light for each stop. Pictures are taken to have a gamma of 2.2."""
    return _recolor(frame, lambda color: color * 2 ** (_scalar("stops", stops) / _GAMMA))


def noise(frame: Frame, key: jax.Array, read: ArrayLike = 0.01, shot: ArrayLike = 0.0) -> Frame:
    """Add Gaussian noise of variance read^2 + shot^2 * colour, where colours run from 0 to 1."""

    def add(color: jax.Array) -> jax.Array:
        variance = _scalar("read", read) ** 2 + _scalar("shot", shot) ** 2 * color
        return color + jnp.sqrt(variance + 1e-20) * jax.random.normal(key, color.shape, color.dtype)

    return _recolor(frame, add)


def motion_blur(frame: Frame, shift: ArrayLike) -> Frame:
    """Smear the picture evenly along `shift`: the pixels (right, down) that it moves while the shutter is open."""
    if (shift := jnp.asarray(shift, jnp.float32)).shape != (2,):
        raise UserError(f"shift must be (right, down) for one world, not of shape {shift.shape}")

    def smear(color: jax.Array) -> jax.Array:
        shares = (jnp.arange(_BLUR_TAPS) + 0.5) / _BLUR_TAPS - 0.5
        return jax.vmap(lambda share: _moved(_moved(color, share * shift[0], -2), share * shift[1], -3))(shares).mean(0)

    return _recolor(frame, smear)


def _moved(color: jax.Array, pixels: jax.Array, axis: int) -> jax.Array:
    whole = jnp.floor(pixels)
    index = jnp.arange(color.shape[axis]) + whole.astype(jnp.int32)
    before, after = (jnp.take(color, jnp.clip(index + i, 0, len(index) - 1), axis) for i in range(2))
    return before + (after - before) * (pixels - whole)


def _scalar(name: str, value: ArrayLike) -> jax.Array:
    if (array := jnp.asarray(value, jnp.float32)).ndim:
        raise UserError(f"{name} must be one number, not of shape {array.shape}; use jax.vmap for one per world")
    return array


def _recolor(frame: Frame, change: Callable[[jax.Array], jax.Array]) -> Frame:
    if not isinstance(frame, Frame) or (frame.color is None and frame.rgb is None):
        raise UserError('an effect takes a render.Frame with "rgb" or "color" among its outputs')
    color = jnp.clip(change(jnp.asarray(frame.rgb) / jnp.float32(255) if frame.color is None else frame.color), 0, 1)
    return dataclasses.replace(
        frame, rgb=None if frame.rgb is None else to_bytes(color), color=None if frame.color is None else color
    )
