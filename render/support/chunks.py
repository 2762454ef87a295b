"""Working through a batch a chunk at a time, so that scratch memory does not grow with it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def in_chunks(fn: Callable[..., Any], most: int, *batched: Any, multiple: int = 1) -> Any:
    """`fn(*batched)` on equal chunks of the leading axis, of at most `most`. Copies of the last row fill the last."""
    rows = len(jax.tree.leaves(batched)[0])
    count = -(-rows // most)
    width = multiple * -(-rows // (count * multiple))
    if count * width > rows:
        batched = jax.tree.map(lambda x: x[jnp.minimum(jnp.arange(count * width), rows - 1)], batched)
    if count == 1:
        return jax.tree.map(lambda x: x[:rows], fn(*batched))
    chunks = jax.tree.map(lambda x: x.reshape(count, width, *x.shape[1:]), batched)
    results = jax.lax.map(lambda chunk: fn(*chunk), chunks)
    return jax.tree.map(lambda x: x.reshape(count * width, *x.shape[2:])[:rows], results)
