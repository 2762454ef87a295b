"""Binning primitives into tiles."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

TILE = 8  # pixels a side


class Grid(NamedTuple):
    width: int
    height: int

    @property
    def columns(self) -> int:
        return -(-self.width // TILE)

    @property
    def tiles(self) -> int:
        return self.columns * -(-self.height // TILE)

    def pixels(self) -> tuple[jax.Array, jax.Array]:
        """(H, W) x and y of the pixel centres."""
        x, y = jnp.meshgrid(jnp.arange(self.width) + 0.5, jnp.arange(self.height) + 0.5)
        return x.astype(jnp.float32), y.astype(jnp.float32)

    def to_tiles(self, image: jax.Array) -> jax.Array:
        """(H, W) to (tiles, pixels of a tile), padded with zeros."""
        image = jnp.pad(image, ((0, -self.height % TILE), (0, -self.width % TILE)))
        return image.reshape(-1, TILE, self.columns, TILE).swapaxes(1, 2).reshape(self.tiles, -1)

    def to_image(self, tiles: jax.Array) -> jax.Array:
        image = tiles.reshape(-1, self.columns, TILE, TILE).swapaxes(1, 2)
        return image.reshape(-1, self.columns * TILE)[: self.height, : self.width]


class Cover(NamedTuple):
    """The tiles in which each primitive may touch a pixel centre."""

    left: jax.Array
    top: jax.Array
    columns: jax.Array
    length: jax.Array  # 0 for a primitive that is culled


def cover(grid: Grid, valid: Any, left: Any, right: Any, top: Any, bottom: Any) -> Cover:
    def span(low: Any, high: Any, size: int) -> tuple[Any, Any]:
        first, last = jnp.maximum(jnp.ceil(low - 0.5), 0), jnp.minimum(jnp.floor(high - 0.5), size - 1)
        start, stop = (jnp.where(first <= last, edge, 0).astype(jnp.int32) // TILE for edge in (first, last))
        return start, jnp.where(first <= last, stop - start + 1, 0)

    column, columns = span(left, right, grid.width)
    row, rows = span(top, bottom, grid.height)
    return Cover(column, row, columns, jnp.where(valid, columns * rows, 0))


def compact(wanted: jax.Array, capacity: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The indices of the first `capacity` that are wanted, which of those are real, and whether any were left."""
    index = jnp.nonzero(wanted, size=min(capacity, len(wanted)), fill_value=0)[0]
    return index, jnp.arange(len(index)) < wanted.sum(), wanted.sum() > len(index)


class Bins(NamedTuple):
    """Tile t holds primitives items[start[t] : start[t] + length[t]], in their original order."""

    items: jax.Array
    start: jax.Array
    length: jax.Array
    overflow: jax.Array


def bin_tiles(grid: Grid, covers: Cover, capacity: int) -> Bins:
    n = len(covers.length)
    capacity = min(capacity, n * grid.tiles)
    # Counted in floats as well, because the sum can pass 2^31.
    fits = jnp.cumsum(covers.length.astype(jnp.float32)) <= 2.0 * capacity
    ends = jnp.cumsum(covers.length * fits)
    pair = jnp.arange(capacity, dtype=jnp.int32)
    item = jnp.minimum(jnp.cumsum(jnp.zeros(capacity, jnp.int32).at[ends].add(1, mode="drop")), n - 1)
    row, column = jnp.divmod(pair - (ends - covers.length)[item], jnp.maximum(covers.columns[item], 1))
    tile = jnp.where(pair < ends[-1], (covers.top[item] + row) * grid.columns + covers.left[item] + column, grid.tiles)
    if (grid.tiles + 1) * n < 2**32:  # one key, which a GPU sorts by radix
        key = jax.lax.sort(tile.astype(jnp.uint32) * n + item.astype(jnp.uint32), is_stable=False)
        tile, item = (part.astype(jnp.int32) for part in jnp.divmod(key, jnp.uint32(n)))
    else:
        tile, item = jax.lax.sort((tile, item), num_keys=1)
    edges = jnp.searchsorted(tile, jnp.arange(grid.tiles + 1), method="scan_unrolled")
    return Bins(item, edges[:-1], jnp.diff(edges), (ends[-1] > capacity) | ~fits[-1])
