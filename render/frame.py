"""What a renderer returns."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

OUTPUTS = ("rgb", "color", "depth", "segmentation")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Frame:
    """One picture. Outputs that the renderer was not asked for are None."""

    rgb: Any = None  # (H, W, 3) uint8
    color: Any = None  # (H, W, 3) float32 in 0..1
    depth: Any = None  # (H, W) float32, metres along the optical axis; 0 where nothing is
    segmentation: Any = None  # (H, W, 2) int32, object id and mjtObj; -1 where nothing is
    overflow: Any = None  # () bool: a fixed capacity dropped something


def to_bytes(color: jax.Array) -> jax.Array:
    """Colours from 0 to 1, rounded to uint8."""
    return (color * 255 + 0.5).astype(jnp.uint8)
