"""Chunks of worlds, in the widths that run best on a CPU."""

from collections.abc import Callable
from typing import TypeVar

import jax
from jaxtyping import PyTree

from render.maths import chunks

T = TypeVar("T")

_SIMD_WIDTH = 8  # Floats in an AVX register.
_MAX_WORLDS = 96  # Beyond this a substep's arrays fall out of the cache.


def in_chunks(fn: Callable[..., T], *batched: PyTree) -> T:
    """Call `fn(*batched)` on a chunk of the leading axis at a time. An accelerator takes all worlds at once."""
    worlds = len(jax.tree.leaves(batched)[0])
    if jax.default_backend() != "cpu" or worlds < _SIMD_WIDTH:
        return fn(*batched)
    return chunks.in_chunks(fn, _MAX_WORLDS, *batched, multiple=_SIMD_WIDTH)
