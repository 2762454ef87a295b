"""Checks of the arrays that users pass to a Sim or an Env."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from render.common.errors import UserError


def one_key(key: jax.Array) -> jax.Array:
    """Make a typed random key, from one that may be of the legacy kind that `jax.random.PRNGKey` gives."""
    dtype = getattr(key, "dtype", type(key).__name__)
    shape = np.shape(key)
    if dtype == np.uint32 and len(shape) == 1:
        return jax.random.wrap_key_data(key)
    is_typed_key = isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if not is_typed_key or shape != ():
        raise UserError(f"key must be one random key, such as jax.random.key(0), got {dtype} of shape {shape}")
    return key


def count_keys(key: jax.Array, otherwise: int) -> int:
    """Count a batch of keys, whether typed or of the legacy kind; or return `otherwise`, if it is no batch."""
    dtype = getattr(key, "dtype", int)
    batch_rank = 1 if jnp.issubdtype(dtype, jax.dtypes.prng_key) else 2 if dtype == np.uint32 else None
    return len(key) if np.ndim(key) == batch_rank else otherwise


def key_for_each(key: jax.Array, worlds: int) -> jax.Array:
    """Return (worlds,) typed keys: those that were given, or one key split."""
    if count_keys(key, 0) != worlds:
        return jax.random.split(one_key(key), worlds)
    return jax.random.wrap_key_data(key) if key.dtype == np.uint32 else key


def shaped(name: str, value: ArrayLike, shape: tuple[int, ...]) -> jax.Array:
    """Check the shape of the argument `name`. A NumPy array stays one, to be put on the devices that need it."""
    if value is not None and not isinstance(value, jax.Array | np.ndarray):
        value = jnp.asarray(value)
    if np.shape(value) != shape:
        raise UserError(f"{name} must have shape {shape}, got {np.shape(value)}")
    return cast(jax.Array, value)


def reset_mask(state: object | None, mask: ArrayLike | None, worlds: int) -> jax.Array | None:
    """Return the mask (worlds,) of a partial reset, or None if all worlds are to be reset."""
    if (state is None) != (mask is None):
        raise UserError("reset takes state and mask together, or neither")
    return None if mask is None else shaped("mask", mask, (worlds,))
