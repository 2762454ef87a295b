"""Blending with a gradient, in C++. Under `jax.grad` it takes the place of the slowest of xla's stages."""

import functools

import jax
import jax.numpy as jnp

from render.backends import native
from render.backends.cpu import library
from render.backends.protocol import Settings

_CHANNELS = 6


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def blend_rows(rows: jax.Array, start: jax.Array, settings: Settings) -> jax.Array:
    """Implement a `protocol.BlendRows`. It works in reverse mode only."""
    image = jax.ShapeDtypeStruct((_CHANNELS, settings.height, settings.width), jnp.float32)
    call = jax.ffi.ffi_call(library.BLEND, image, vmap_method="sequential")
    return call(rows, start, settings=native.pack_settings(settings))


def _forward(rows: jax.Array, start: jax.Array, settings: Settings) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return blend_rows(rows, start, settings), (rows, start)


def _backward(settings: Settings, inputs: tuple[jax.Array, jax.Array], by_image: jax.Array) -> tuple[jax.Array, None]:
    rows, start = inputs
    call = jax.ffi.ffi_call(
        library.BLEND_GRADIENT, jax.ShapeDtypeStruct(rows.shape, jnp.float32), vmap_method="sequential"
    )
    return call(rows, start, by_image, settings=native.pack_settings(settings)), None


blend_rows.defvjp(_forward, _backward)
