"""Tiles: the grid of pixels, and binning primitives into the tiles that they touch."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

TILE = 8  # pixels a side

Integer = TypeVar("Integer", int, jax.Array)


def divide_rounding_up(numerator: Integer, denominator: int) -> Integer:
    return (numerator + denominator - 1) // denominator


class Grid(NamedTuple):
    """Picture's size in pixels, and its division into tiles."""

    width: int
    height: int

    @property
    def columns(self) -> int:
        return divide_rounding_up(self.width, TILE)

    @property
    def tiles(self) -> int:
        return self.columns * divide_rounding_up(self.height, TILE)

    def pixels(self) -> tuple[jax.Array, jax.Array]:
        """Compute (H, W) x and y of the pixel centres."""
        x, y = jnp.meshgrid(jnp.arange(self.width) + 0.5, jnp.arange(self.height) + 0.5)
        return x.astype(jnp.float32), y.astype(jnp.float32)

    def to_tiles(self, image: jax.Array) -> jax.Array:
        """Compute (H, W) to (tiles, pixels of a tile), padded with zeros."""
        image = jnp.pad(image, ((0, -self.height % TILE), (0, -self.width % TILE)))
        return image.reshape(-1, TILE, self.columns, TILE).swapaxes(1, 2).reshape(self.tiles, -1)

    def to_image(self, tiles: jax.Array) -> jax.Array:
        """Undo `to_tiles`."""
        image = tiles.reshape(-1, self.columns, TILE, TILE).swapaxes(1, 2)
        return image.reshape(-1, self.columns * TILE)[: self.height, : self.width]


class Cover(NamedTuple):
    """Tiles in which each primitive may touch a pixel centre."""

    left: jax.Array
    top: jax.Array
    columns: jax.Array
    length: jax.Array  # 0 for a primitive that is culled


def cover(grid: Grid, valid: jax.Array, left: jax.Array, right: jax.Array, top: jax.Array, bottom: jax.Array) -> Cover:
    """Compute the tiles of bounding boxes, whose edges are in pixels."""
    column, columns = _tile_span(left, right, grid.width)
    row, rows = _tile_span(top, bottom, grid.height)
    return Cover(left=column, top=row, columns=columns, length=jnp.where(valid, columns * rows, 0))


def _tile_span(low: jax.Array, high: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """Find the first tile with a pixel centre between `low` and `high`, and how many tiles have one."""
    first_pixel = jnp.maximum(jnp.ceil(low - 0.5), 0)
    last_pixel = jnp.minimum(jnp.floor(high - 0.5), size - 1)
    has_pixels = first_pixel <= last_pixel
    first_tile = jnp.where(has_pixels, first_pixel, 0).astype(jnp.int32) // TILE
    last_tile = jnp.where(has_pixels, last_pixel, 0).astype(jnp.int32) // TILE
    return first_tile, jnp.where(has_pixels, last_tile - first_tile + 1, 0)


class Compacted(NamedTuple):
    """List of indices, padded to a fixed length."""

    indices: jax.Array
    valid: jax.Array  # False for the padding
    overflow: jax.Array  # whether any were left out


def compact(wanted: jax.Array, capacity: int) -> Compacted:
    """Compute the indices of the first `capacity` items that are wanted."""
    (index,) = jnp.nonzero(wanted, size=min(capacity, len(wanted)), fill_value=0)
    count = wanted.sum()
    return Compacted(index, valid=jnp.arange(len(index)) < count, overflow=count > len(index))


class Bins(NamedTuple):
    """Tile t holds primitives items[start[t] : start[t] + length[t]], in their original order."""

    items: jax.Array
    start: jax.Array
    length: jax.Array
    overflow: jax.Array


def bin_tiles(grid: Grid, covers: Cover, capacity: int) -> Bins:
    """List up to `capacity` (tile, primitive) pairs, primitive by primitive, and sort them by tile."""
    primitives = len(covers.length)
    capacity = min(capacity, primitives * grid.tiles)
    # Counted in floats as well, because the sum can pass 2^31.
    countable = jnp.cumsum(covers.length.astype(jnp.float32)) <= 2.0 * capacity
    ends = jnp.cumsum(jnp.where(countable, covers.length, 0))

    pair = jnp.arange(capacity, dtype=jnp.int32)
    ending_here = jnp.zeros(capacity, jnp.int32).at[ends].add(1, mode="drop")
    item = jnp.minimum(jnp.cumsum(ending_here), primitives - 1)
    place_in_cover = pair - (ends - covers.length)[item]
    row, column = jnp.divmod(place_in_cover, jnp.maximum(covers.columns[item], 1))
    tile = (covers.top[item] + row) * grid.columns + covers.left[item] + column
    tile = jnp.where(pair < ends[-1], tile, grid.tiles)  # unused pairs sort after every tile

    if (grid.tiles + 1) * primitives < 2**32:  # one key, which a GPU sorts by radix
        key = jax.lax.sort(tile.astype(jnp.uint32) * primitives + item.astype(jnp.uint32), is_stable=False)
        tile, item = (half.astype(jnp.int32) for half in jnp.divmod(key, jnp.uint32(primitives)))
    else:
        tile, item = jax.lax.sort((tile, item), num_keys=1)
    edges = jnp.searchsorted(tile, jnp.arange(grid.tiles + 1), method="scan_unrolled")
    return Bins(items=item, start=edges[:-1], length=jnp.diff(edges), overflow=(ends[-1] > capacity) | ~countable[-1])
