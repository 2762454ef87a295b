"""Camera effects, for a task's `observe` to call. Each maps a Frame to a Frame, so they compose.

They change `rgb` and `color` and leave the other outputs alone. Parameters may be traced, to vary by episode.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from render.common.errors import UserError
from render.frame import Frame, to_bytes

__all__ = ["blur", "exposure", "motion_blur", "noise", "white_balance"]

_GAMMA = 2.2
_BLUR_TAPS = 9
_ROW_AXIS = -3
_COLUMN_AXIS = -2


def exposure(frame: Frame, stops: ArrayLike) -> Frame:
    """Brighten or darken a picture, which is taken to have a gamma of 2.2.

    Args:
        frame: A frame with `rgb` or `color`.
        stops: One number. Each stop doubles the light, and each negative one halves it.

    Returns:
        The frame with new colours, clipped to their range.
    """
    color = _color_of(frame)
    gain = 2 ** (_scalar("stops", stops) / _GAMMA)
    return _with_color(frame, color * gain)


def noise(frame: Frame, key: jax.Array, read: ArrayLike = 0.01, shot: ArrayLike = 0.0) -> Frame:
    """Add Gaussian sensor noise of variance `read**2 + shot**2 * colour`, where colours run from 0 to 1.

    Args:
        frame: A frame with `rgb` or `color`.
        key: A JAX random key.
        read: One number: the standard deviation of the noise that does not depend on the light.
        shot: One number: the standard deviation, at white, of the noise that grows with the light.

    Returns:
        The frame with new colours, clipped to their range.
    """
    color = _color_of(frame)
    variance = _scalar("read", read) ** 2 + _scalar("shot", shot) ** 2 * color
    deviation = jnp.sqrt(variance + 1e-20)  # whose gradient stays finite without noise
    return _with_color(frame, color + deviation * jax.random.normal(key, color.shape, color.dtype))


def white_balance(frame: Frame, red: ArrayLike, blue: ArrayLike) -> Frame:
    """Tint a picture, as a camera does that misjudges the light.

    Args:
        frame: A frame with `rgb` or `color`.
        red: One number, the gain of that channel.
        blue: Likewise.

    Returns:
        The frame with new colours, clipped to their range.
    """
    color = _color_of(frame)
    gains = jnp.stack([_scalar("red", red), jnp.float32(1), _scalar("blue", blue)])
    return _with_color(frame, color * jnp.broadcast_to(gains, color.shape))


def blur(frame: Frame, pixels: ArrayLike) -> Frame:
    """Soften a picture, as a lens does that is slightly out of focus. Its edges repeat.

    Args:
        frame: A frame with `rgb` or `color`.
        pixels: One number from 0 to 0.8: the standard deviation of the blur.

    Returns:
        The frame with new colours.
    """
    color = _color_of(frame)
    share = jnp.minimum(_scalar("pixels", pixels) ** 2 / 2, 1 / 3)  # of each of a pixel's two neighbours
    *batch, height, width, channels = color.shape
    edges = [(0, 0)] * len(batch) + [(1, 1), (1, 1), (0, 0)]
    # With the channels along the rows, and the padding done first, XLA makes vector code of it.
    rows = jax.lax.optimization_barrier(jnp.pad(color, edges, "edge").reshape(*batch, height + 2, -1))
    rows = (1 - 2 * share) * rows[..., 1:-1, :] + share * (rows[..., :-2, :] + rows[..., 2:, :])
    left, own, right = (rows[..., pixel * channels : (pixel + width) * channels] for pixel in range(3))
    return _with_color(frame, ((1 - 2 * share) * own + share * (left + right)).reshape(color.shape))


def motion_blur(frame: Frame, shift: ArrayLike) -> Frame:
    """Smear a picture evenly along a line, as a turning camera does. Its edges repeat.

    Args:
        frame: A frame with `rgb` or `color`.
        shift: (2,) the pixels, right and down, that the picture moves while the shutter is open.

    Returns:
        The frame with new colours.
    """
    pixels = jnp.asarray(shift, jnp.float32)
    if pixels.shape != (2,):
        raise UserError(f"shift must be (right, down) for one world, not of shape {pixels.shape}")
    color = _color_of(frame)

    def picture_at(time: jax.Array) -> jax.Array:
        moved_sideways = _translate(color, time * pixels[0], _COLUMN_AXIS)
        return _translate(moved_sideways, time * pixels[1], _ROW_AXIS)

    times = (jnp.arange(_BLUR_TAPS) + 0.5) / _BLUR_TAPS - 0.5
    return _with_color(frame, jax.vmap(picture_at)(times).mean(0))


def _translate(color: jax.Array, pixels: jax.Array, axis: int) -> jax.Array:
    """Return the picture sampled `pixels` further along one axis, by linear interpolation."""
    size = color.shape[axis]
    whole = jnp.floor(pixels)
    index = jnp.arange(size) + whole.astype(jnp.int32)
    before = jnp.take(color, jnp.clip(index, 0, size - 1), axis)
    after = jnp.take(color, jnp.clip(index + 1, 0, size - 1), axis)
    return before + (after - before) * (pixels - whole)


def _scalar(name: str, value: ArrayLike) -> jax.Array:
    array = jnp.asarray(value, jnp.float32)
    if array.ndim:
        raise UserError(f"{name} must be one number, not of shape {array.shape}; use jax.vmap for one per world")
    return array


def _color_of(frame: Frame) -> jax.Array:
    """Return a frame's colours from 0 to 1."""
    if not isinstance(frame, Frame) or (frame.color is None and frame.rgb is None):
        raise UserError('an effect takes a render.Frame with "rgb" or "color" among its outputs')
    if frame.color is None:
        return jnp.asarray(frame.rgb) / jnp.float32(255)
    return frame.color


def _with_color(frame: Frame, color: jax.Array) -> Frame:
    """Return the frame with `color` in whichever of `rgb` and `color` it has."""
    color = jnp.clip(color, 0, 1)
    if frame.rgb is not None:
        frame = dataclasses.replace(frame, rgb=to_bytes(color))
    if frame.color is not None:
        frame = dataclasses.replace(frame, color=color)
    return frame
