"""One cloud on the device for all the cameras of a scene, which saves each after the first its memory and its wait."""

import weakref
import zlib
from collections.abc import Callable, Hashable, Sequence

import jax
import numpy as np

from render.scene.cloud import Cloud, Clusters, build_cloud
from render.splats import Splats, is_traced

# The last cloud that began with some splats, and what it was built from. It goes when they do.
_LATEST: weakref.WeakKeyDictionary[Splats, tuple[Hashable, Cloud]] = weakref.WeakKeyDictionary()


def shared_cloud(owner: Splats | None, sites: Sequence[Splats], pack_site: Callable[[Splats], Clusters]) -> Cloud:
    """Do `build_cloud`, unless the last call with this `owner` had equal splats and the same `pack_site`."""
    if owner is None or any(map(is_traced, sites)):
        return build_cloud(sites, pack_site)
    recipe = (pack_site, *map(_contents, sites))
    if owner not in _LATEST or _LATEST[owner][0] != recipe:
        _LATEST.pop(owner, None)  # before the next is built, to spare memory
        with jax.ensure_compile_time_eval():
            _LATEST[owner] = recipe, jax.device_put(build_cloud(sites, pack_site))
    return _LATEST[owner][1]


def _contents(splats: Splats) -> Hashable:
    """Sum up the arrays, which a user may have changed in place."""
    arrays = map(np.ascontiguousarray, jax.tree.leaves(splats))
    return splats.antialiased, *((array.shape, zlib.crc32(array.data)) for array in arrays)
