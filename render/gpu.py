"""The `gpu` backend: the `xla` stages, with the per-tile loops as Pallas Mosaic GPU kernels."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from render import xla
from render.xla.folds import Busy, Loops, Step
from render.xla.tiles import TILE, Bins, Grid

_THREADS = 128  # of a warpgroup, which takes one tile, a pixel to a thread
_STRIDE = 4  # primitives whose loads are in flight together, between checks for an early exit


def fold(grid: Grid, bins: Bins, rows: jax.Array, step: Step, start: Any, busy: Busy) -> Any:
    """Each tile's pixels stay in registers while it walks its own list, and it ends when it alone is done."""
    from jax.experimental.pallas import mosaic_gpu as plgpu  # slow to import

    images, tree = jax.tree.flatten(start)
    blank = len(rows)  # the index of a row of zeros

    def kernel(starts: Any, lengths: Any, items: Any, rows: Any, *references: Any) -> None:
        tile = jax.lax.axis_index("tile")
        first, count, layout = starts[tile], lengths[tile], plgpu.Layout.WG_STRIDED((_THREADS,), vec_size=1)
        inputs, outputs = references[: -len(images)], references[-len(images) :]
        x, y, *state = (plgpu.layout_cast(image[tile], layout) for image in inputs)
        zeros = x.astype(jnp.int32) * 0  # Mosaic loses the sign of a scalar that `where` chooses over an array

        def stride(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            done, _, state = carry
            for offset in range(_STRIDE):
                index = items[first + jnp.minimum(done + offset, count - 1)]
                index = jnp.where(done + offset < count, index, blank)
                state = step(state, [rows[index, column] for column in range(rows.shape[1])], zeros + index, x, y)
            return done + _STRIDE, (done + _STRIDE < count) & busy(state), state

        end = jax.lax.while_loop(
            lambda carry: carry[1], stride, (jnp.int32(0), count > 0, jax.tree.unflatten(tree, state))
        )[2]
        for output, pixels in zip(outputs, jax.tree.leaves(end), strict=True):
            output[tile] = pixels

    shapes = [jax.ShapeDtypeStruct((grid.tiles, _THREADS), image.dtype) for image in images]
    launch = plgpu.kernel(kernel, out_type=shapes, grid=(grid.tiles,), grid_names=("tile",))
    tiles = map(grid.to_tiles, (*grid.pixels(), *images))
    results = launch(bins.start, bins.length, bins.items, jnp.pad(rows, ((0, 1), (0, 0))), *tiles)
    return jax.tree.unflatten(tree, map(grid.to_image, results))


LOOPS = Loops(fold, fold, _THREADS // TILE)
draw = functools.partial(xla.draw_in_chunks, LOOPS)
