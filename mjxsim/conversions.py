"""Arrays on their way between JAX and a caller. All are copied: JAX's buffers must never change."""

from typing import TYPE_CHECKING, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from mjxsim import Env
from render.common.errors import UserError

if TYPE_CHECKING:
    import torch

Array: TypeAlias = "np.ndarray | torch.Tensor"


def require_env(env: object, adapter: str, auto_reset: bool = False) -> None:
    if not isinstance(env, Env):
        raise UserError(f"{adapter} takes what mjxsim.make returns, not {type(env).__name__}")
    if auto_reset and not env.auto_reset:
        raise UserError(f"{adapter} needs episodes that restart by themselves; leave out auto_reset=False")


def to_numpy(tree: PyTree) -> PyTree:
    return jax.tree.map(np.array, tree)


def to_torch(tree: PyTree) -> PyTree:
    """Convert through DLPack, on JAX's first device."""
    import torch

    return jax.tree.map(lambda x: torch.from_dlpack(jax.device_put(x, jax.devices()[0])).clone(), tree)


def from_caller(array: Array) -> jax.Array | np.ndarray:
    if hasattr(array, "detach"):  # a tensor, told without importing torch
        return jax.dlpack.from_dlpack(array.detach().contiguous().clone())
    return np.array(array)


def is_picture(entry: jax.Array | jax.ShapeDtypeStruct) -> bool:
    """Tell whether an entry of an observation, of one world or of many, is an image in bytes."""
    return entry.dtype == np.uint8 and len(entry.shape) >= 3


def as_floats(entry: jax.Array) -> jax.Array:
    """Return an entry of an observation in float32. A picture then runs from 0 to 1."""
    return entry / 255 if is_picture(entry) else entry.astype(jnp.float32)
