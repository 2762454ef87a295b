"""Stage: sort the projected splats by depth."""

import jax
import jax.numpy as jnp

from render.backends.xla.splats.project import Projected


@jax.named_scope("project")
def sort(splats: Projected) -> Projected:
    """Sort front to back; splats at one depth keep the order of their file."""
    # One 64-bit key, which a GPU sorts by radix. Depths are positive, so their bits order alike.
    halves = jnp.stack([splats.rank, jax.lax.bitcast_convert_type(splats.depth, jnp.int32)], -1)
    places = jnp.arange(len(halves), dtype=jnp.int32)
    with jax.enable_x64():
        keys = jax.lax.bitcast_convert_type(halves, jnp.uint64)
        _, order = jax.lax.sort((keys, places), is_stable=False)
    return jax.tree.map(lambda field: field[order], splats)
