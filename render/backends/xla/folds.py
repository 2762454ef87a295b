"""Folds: the loops that apply each tile's list of primitives to its pixels.

A fold applies step(state, row, index, x, y) to each tile's state for each of its primitives, in order. The state is a
pytree of (H, W) images. A row of zeros must change nothing. A tile may end once it is not `busy`.
"""

import functools
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp

from render.backends.xla.tiles import Bins, Grid, divide_rounding_up

_STRIDE = 16  # primitives between checks for an early exit
_CPU_TILES = 8  # tiles that a CPU runs together
_ACCELERATOR_UNROLL = 4  # steps to each launch

State = TypeVar("State")
Step = Callable[[State, jax.Array, jax.Array, jax.Array, jax.Array], State]
Busy = Callable[[State], jax.Array | bool]


class Fold(Protocol):
    def __call__(
        self, grid: Grid, bins: Bins, rows: jax.Array, step: Step[State], start: State, busy: Busy[State]
    ) -> State: ...


class _Tile(NamedTuple, Generic[State]):
    first: jax.Array  # of its primitives in Bins.items
    length: jax.Array
    x: jax.Array  # of its pixels
    y: jax.Array
    start: State


class _Stride(NamedTuple):
    """Next _STRIDE primitives of one tile."""

    rows: jax.Array  # zeros past the end of the tile's list
    indices: jax.Array


def fold_in_turns(grid: Grid, bins: Bins, rows: jax.Array, step: Step[State], start: State, busy: Busy[State]) -> State:
    """Fold a few tiles at a time, whose lists are of like length, for a CPU."""
    order = jnp.argsort(bins.length)
    tiles = jax.tree.map(lambda field: field[order], _tiles(grid, bins, start))
    fold_tile = functools.partial(_fold_tile, bins, rows, step, busy, unroll=1)
    states = jax.lax.map(fold_tile, tiles, batch_size=min(_CPU_TILES, grid.tiles))
    return jax.tree.map(lambda field: grid.to_image(field[jnp.argsort(order)]), states)


def fold_at_once(grid: Grid, bins: Bins, rows: jax.Array, step: Step[State], start: State, busy: Busy[State]) -> State:
    """Fold all tiles together, for an accelerator."""
    fold_tile = functools.partial(_fold_tile, bins, rows, step, busy, unroll=_ACCELERATOR_UNROLL)
    states = jax.vmap(fold_tile)(_tiles(grid, bins, start))
    return jax.tree.map(grid.to_image, states)


def fold_differentiably(
    grid: Grid, bins: Bins, rows: jax.Array, step: Step[State], start: State, busy: Busy[State]
) -> State:
    """Fold every tile's strides in turn in one scan of fixed length, for reverse mode."""
    tiles = _tiles(grid, bins, start)
    strides_of_tile = jnp.maximum(divide_rounding_up(bins.length, _STRIDE), 1)
    ends = jnp.cumsum(strides_of_tile)
    turns = jnp.arange(len(bins.items) // _STRIDE + grid.tiles)
    tile_of_turn = jnp.minimum(jnp.searchsorted(ends, turns, side="right"), grid.tiles - 1)
    done_by_turn = (turns - (ends - strides_of_tile)[tile_of_turn]) * _STRIDE

    def take(tile: jax.Array, done: jax.Array) -> _Stride:
        return _take(bins, rows, bins.start[tile] + done, bins.length[tile] - done)

    @jax.checkpoint
    def take_turn(state: State, inputs: tuple[jax.Array, jax.Array, State, _Stride]) -> tuple[State, State]:
        tile, done, fresh, stride = inputs
        state = jax.tree.map(lambda new, carried: jnp.where(done == 0, new, carried), fresh, state)
        state = _apply(step, state, stride, tiles.x[tile], tiles.y[tile], unroll=1)
        return state, state

    # Gathered ahead of the scan, so that its transpose adds to `rows` once and not at every step.
    strides = jax.vmap(take)(tile_of_turn, done_by_turn)
    fresh_states = jax.tree.map(lambda field: field[tile_of_turn], tiles.start)
    first_state = jax.tree.map(lambda field: field[0], tiles.start)
    _, states = jax.lax.scan(take_turn, first_state, (tile_of_turn, done_by_turn, fresh_states, strides))
    return jax.tree.map(lambda field: grid.to_image(field[ends - 1]), states)


def _tiles(grid: Grid, bins: Bins, start: State) -> _Tile[State]:
    x, y = grid.pixels()
    return _Tile(bins.start, bins.length, grid.to_tiles(x), grid.to_tiles(y), jax.tree.map(grid.to_tiles, start))


def _fold_tile(
    bins: Bins, rows: jax.Array, step: Step[State], busy: Busy[State], tile: _Tile[State], *, unroll: int
) -> State:
    def goes_on(carry: tuple[int, State]) -> jax.Array:
        done, state = carry
        return (done < tile.length) & busy(state)

    def advance(carry: tuple[int, State]) -> tuple[int, State]:
        done, state = carry
        stride = _take(bins, rows, tile.first + done, tile.length - done)
        return done + _STRIDE, _apply(step, state, stride, tile.x, tile.y, unroll)

    _, state = jax.lax.while_loop(goes_on, advance, (0, tile.start))
    return state


def _take(bins: Bins, rows: jax.Array, first: jax.Array, remaining: jax.Array) -> _Stride:
    indices = bins.items.at[first + jnp.arange(_STRIDE)].get(mode="clip")
    in_list = jnp.arange(_STRIDE) < remaining
    return _Stride(jnp.where(in_list[:, None], rows[indices], 0), indices)


def _apply(step: Step[State], state: State, stride: _Stride, x: jax.Array, y: jax.Array, unroll: int) -> State:
    def apply_one(state: State, primitive: _Stride) -> tuple[State, None]:
        return step(state, primitive.rows, primitive.indices, x, y), None

    state, _ = jax.lax.scan(apply_one, state, stride, unroll=unroll)
    return state
