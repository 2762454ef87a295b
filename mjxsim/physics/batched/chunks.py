"""Cutting a batch into the widths that run best on a CPU."""

from collections.abc import Callable
from typing import Any

import jax

from render.support import chunks

_VECTOR = 8  # Floats in an AVX register.
_WIDEST = 96  # Beyond this a substep's arrays fall out of the cache.


def in_chunks(fn: Callable[..., Any], *batched: Any) -> Any:
    """`fn(*batched)`. An accelerator takes all worlds at once."""
    if jax.default_backend() != "cpu" or len(jax.tree.leaves(batched)[0]) < _VECTOR:
        return fn(*batched)
    return chunks.in_chunks(fn, _WIDEST, *batched, multiple=_VECTOR)
