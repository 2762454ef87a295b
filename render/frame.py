"""Frames: the pictures that a renderer returns."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

OUTPUTS = ("rgb", "color", "depth", "segmentation")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Frame:
    """One picture, as a pytree. Outputs that the renderer was not asked for are None.

    Row 0 is the top of the picture. Under `jax.vmap` each array has a leading axis of worlds.

    Attributes:
        rgb: (H, W, 3) uint8.
        color: (H, W, 3) float32, from 0 to 1: `rgb` before it is rounded.
        depth: (H, W) float32, in metres along the optical axis; 0 where nothing is.
        segmentation: (H, W, 2) int32, the object's id and its `mujoco.mjtObj`. A splat gives its site. Both are -1
            where nothing is.
        overflow: () bool, whether the renderer's `capacity` was too small, so that something is missing.
    """

    # The renderer's options decide which are None, and a type checker cannot follow them.
    rgb: Any = None
    color: Any = None
    depth: Any = None
    segmentation: Any = None
    overflow: Any = None


def to_bytes(color: jax.Array) -> jax.Array:
    """Return colours from 0 to 1, rounded to uint8."""
    return (color * 255 + 0.5).astype(jnp.uint8)


def is_colour_picture(entry: jax.Array | np.ndarray | jax.ShapeDtypeStruct) -> bool:
    """Tell whether an entry of one world's observation is like `Frame.rgb`."""
    return entry.dtype == np.uint8 and len(entry.shape) == 3 and entry.shape[2] == 3
