"""Folding each tile's list of primitives into its pixels.

A fold applies step(state, row, index, x, y) to each tile's state for each of its primitives, in order. The state is a
pytree of (H, W) images. A row of zeros must change nothing. A tile may end once it is not `busy`.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from render.backends.xla.tiles import Bins, Grid

_STRIDE = 16  # primitives between checks for an early exit
_FEW = 8  # tiles that a CPU runs together

Step = Callable[[Any, Any, jax.Array, jax.Array, jax.Array], Any]
Busy = Callable[[Any], Any]
Fold = Callable[[Grid, Bins, jax.Array, Step, Any, Busy], Any]


def fold_in_turns(grid: Grid, bins: Bins, rows: jax.Array, step: Step, start: Any, busy: Busy) -> Any:
    """For a CPU: a few tiles at a time, whose lists are of like length."""
    order = jnp.argsort(bins.length)
    tiles = jax.tree.map(lambda a: a[order], _tiles(grid, bins, start))
    states = jax.lax.map(
        functools.partial(_fold_tile, bins, rows, step, busy, 1), tiles, batch_size=min(_FEW, grid.tiles)
    )
    return jax.tree.map(lambda tiles: grid.to_image(tiles[jnp.argsort(order)]), states)


def fold_at_once(grid: Grid, bins: Bins, rows: jax.Array, step: Step, start: Any, busy: Busy) -> Any:
    """For an accelerator: all tiles together, with a few steps to each launch."""
    states = jax.vmap(functools.partial(_fold_tile, bins, rows, step, busy, 4))(_tiles(grid, bins, start))
    return jax.tree.map(grid.to_image, states)


def fold_differentiably(grid: Grid, bins: Bins, rows: jax.Array, step: Step, start: Any, busy: Busy) -> Any:
    """One scan of fixed length over every tile's strides in turn, which reverse mode can follow."""
    strides = jnp.maximum(-(-bins.length // _STRIDE), 1)
    ends, length = jnp.cumsum(strides), len(bins.items) // _STRIDE + grid.tiles
    tiles = jnp.minimum(jnp.searchsorted(ends, jnp.arange(length), side="right"), grid.tiles - 1)
    done = (jnp.arange(length) - (ends - strides)[tiles]) * _STRIDE
    x, y = map(grid.to_tiles, grid.pixels())
    start = jax.tree.map(grid.to_tiles, start)
    # Gathered ahead of the scan, so that its transpose adds to `rows` once and not at every step.
    index, chosen = jax.vmap(lambda t, d: _take(bins, rows, bins.start[t] + d, bins.length[t] - d))(tiles, done)

    @jax.checkpoint
    def stride(state: Any, inputs: tuple[Any, ...]) -> tuple[Any, Any]:
        tile, done, fresh, index, chosen = inputs
        state = jax.tree.map(lambda a, b: jnp.where(done == 0, a, b), fresh, state)
        state = _apply(step, state, index, chosen, x[tile], y[tile])
        return state, state

    fresh = jax.tree.map(lambda a: a[tiles], start)
    states = jax.lax.scan(stride, jax.tree.map(lambda a: a[0], start), (tiles, done, fresh, index, chosen))[1]
    return jax.tree.map(lambda a: grid.to_image(a[ends - 1]), states)


def _tiles(grid: Grid, bins: Bins, start: Any) -> tuple[Any, ...]:
    return bins.start, bins.length, *jax.tree.map(grid.to_tiles, (*grid.pixels(), start))


def _fold_tile(bins: Bins, rows: jax.Array, step: Step, busy: Busy, unroll: int, tile: tuple[Any, ...]) -> Any:
    first, count, x, y, start = tile

    def stride(carry: tuple[Any, Any]) -> tuple[Any, Any]:
        done, state = carry
        return done + _STRIDE, _apply(step, state, *_take(bins, rows, first + done, count - done), x, y, unroll)

    return jax.lax.while_loop(lambda carry: (carry[0] < count) & busy(carry[1]), stride, (0, start))[1]


def _take(bins: Bins, rows: jax.Array, first: Any, left: Any) -> tuple[jax.Array, jax.Array]:
    index = bins.items.at[first + jnp.arange(_STRIDE)].get(mode="clip")
    return index, jnp.where((jnp.arange(_STRIDE) < left)[:, None], rows[index], 0)


def _apply(step: Step, state: Any, index: jax.Array, rows: jax.Array, x: Any, y: Any, unroll: int = 1) -> Any:
    return jax.lax.scan(lambda state, item: (step(state, *item, x, y), None), state, (rows, index), unroll=unroll)[0]
