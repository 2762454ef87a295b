"""Chunked evaluation of a batch, so that scratch memory does not grow with it."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")


def in_chunks(function: Callable[..., T], most: int, *batched: object, multiple: int = 1) -> T:
    """Call `function(*batched)` on equal chunks of the leading axis in turn.

    Args:
        function: Maps pytrees with a leading axis to one with the same.
        most: The rows of a chunk, at most. Copies of the last row fill the last chunk.
        batched: Pytrees of arrays (rows, ...).
        multiple: The rows of a chunk are rounded up to a multiple of this.
    """
    rows = len(jax.tree.leaves(batched)[0])
    chunk_count = math.ceil(rows / most)
    chunk_rows = multiple * math.ceil(rows / (chunk_count * multiple))
    padded_rows = chunk_count * chunk_rows
    if padded_rows > rows:
        batched = jax.tree.map(lambda x: x[jnp.minimum(jnp.arange(padded_rows), rows - 1)], batched)
    if chunk_count == 1:
        return jax.tree.map(lambda x: x[:rows], function(*batched))
    chunks = jax.tree.map(lambda x: x.reshape(chunk_count, chunk_rows, *x.shape[1:]), batched)
    results = jax.lax.map(lambda chunk: function(*chunk), chunks)
    return jax.tree.map(lambda x: x.reshape(padded_rows, *x.shape[2:])[:rows], results)
