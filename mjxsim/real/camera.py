"""Cheap camera: noise, soft focus, a white balance, and an exposure that adapts slowly. Each episode draws its own."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import render
from render import effects
from render.frame import to_bytes


class Traits(NamedTuple):
    """One episode's camera."""

    red: jax.Array  # gains of the white balance
    blue: jax.Array
    blur: jax.Array  # pixels
    noise: jax.Array  # its standard deviation, where white is 1
    brightness: jax.Array  # the mean that the exposure aims at
    adaptation: jax.Array  # the share of the way there that it goes; 0 is a fixed exposure
    seconds: jax.Array  # that it takes
    bias: jax.Array  # stops


_LEAST, _MOST = np.transpose(
    [(0.85, 1.15), (0.85, 1.15), (0.0, 0.6), (0.0, 0.02), (0.35, 0.55), (0.0, 1.0), (0.3, 1.5), (-0.5, 0.5)]
)
_MOST_STOPS = 2.0  # by which the exposure adapts, either way
_GAMMA = 2.2
_NOISE_OFFSETS = 1 << 15


def draw_traits(key: jax.Array) -> jax.Array:
    """Draw the fields of `Traits`, as one vector."""
    return jax.random.uniform(key, _LEAST.shape, minval=_LEAST, maxval=_MOST)


def has_colour(frame: render.Frame) -> bool:
    return frame.rgb is not None or frame.color is not None


def film(
    key: jax.Array, drawn: jax.Array, stops: jax.Array, frame: render.Frame, is_first: jax.Array, dt: float
) -> tuple[render.Frame, jax.Array]:
    """Pass one world's frame through its camera.

    Args:
        key: For the noise.
        drawn: From `draw_traits`.
        stops: The exposure of the last frame.
        frame: As it was rendered.
        is_first: Whether it begins an episode, before which the exposure has settled.
        dt: The seconds since the last frame.

    Returns:
        The frame, and its exposure.
    """
    traits = Traits(*drawn)
    color = frame.rgb / jnp.float32(255) if frame.color is None else frame.color
    needed = _GAMMA * jnp.log2(traits.brightness / (color.mean() + 1e-3))
    aim = traits.adaptation * jnp.clip(needed, -_MOST_STOPS, _MOST_STOPS)
    stops = jnp.where(is_first, aim, aim + (stops - aim) * jnp.exp(-dt / traits.seconds))

    seen = effects.blur(render.Frame(color=color), traits.blur)
    seen = effects.white_balance(seen, traits.red, traits.blue)
    seen = effects.exposure(seen, stops + traits.bias)
    color = jnp.clip(seen.color + traits.noise * _noise(key, color.size).reshape(color.shape), 0, 1)
    rgb = None if frame.rgb is None else to_bytes(color)
    return dataclasses.replace(frame, rgb=rgb, color=None if frame.color is None else color), stops


def _noise(key: jax.Array, size: int) -> jax.Array:
    """Sum two random stretches of a table of Gaussian noise. Drawing it afresh would cost a third of a frame."""
    tables = np.random.default_rng(0).standard_normal((2, size + _NOISE_OFFSETS), np.float32) / np.float32(2**0.5)
    offsets = jax.random.randint(key, (2,), 0, _NOISE_OFFSETS)
    first, second = (jax.lax.dynamic_slice_in_dim(tables[i], offsets[i], size) for i in range(2))
    return first + second
