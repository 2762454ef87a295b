"""Checking the arrays that users pass to a Sim or an Env."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from render.support.errors import UserError


def one_key(key: Any) -> jax.Array:
    dtype, shape = getattr(key, "dtype", type(key).__name__), np.shape(key)
    if dtype == np.uint32 and len(shape) == 1:
        return jax.random.wrap_key_data(key)
    if not isinstance(key, jax.Array) or not jnp.issubdtype(key.dtype, jax.dtypes.prng_key) or shape:
        raise UserError(f"key must be one random key, such as jax.random.key(0), got {dtype} of shape {shape}")
    return key


def shaped(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    value = value if isinstance(value, jax.Array | np.ndarray) or value is None else jnp.asarray(value)
    if np.shape(value) != shape:
        raise UserError(f"{name} must have shape {shape}, got {np.shape(value)}")
    return value


def reset_mask(state: Any, mask: Any, worlds: int) -> Any:
    """None if all worlds are to be reset."""
    if (state is None) != (mask is None):
        raise UserError("reset takes state and mask together, or neither")
    return None if mask is None else shaped("mask", mask, (worlds,))
