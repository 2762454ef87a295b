"""Levels of detail for splats: merged splats that stand for many, fitted so that small pictures look like true ones.

tree.py     declares the tree of all levels, and packs it for the renderer
merge.py    makes that tree, by merging the splats of each cell of an octree
cameras.py  chooses cameras, inside a room or all round an object
truth.py    draws each camera's true pictures
fit.py      moves the merged splats to match those, drops the idle ones, and keeps finer ones where an error stays
mend.py     uses that fit on what is left of a pruned scan
"""

from pathlib import Path

import jax
import numpy as np

from render.backends import protocol
from render.backends.cpu import library
from render.common.progress import waiting
from render.levels.fit import fit_levels
from render.levels.merge import build_tree
from render.levels.tree import pack_tree
from render.scene.cache import cached, code_in
from render.scene.cloud import Clusters
from render.scene.clusters import CLUSTER
from render.scene.gaussians import to_gaussians
from render.splats import Splats


def pack_levels(splats: Splats, fitted: bool = True) -> Clusters:
    """Pack a scan with its levels of detail, which are built once and then read from the cache.

    Args:
        splats: The scan.
        fitted: With False, or where the `cpu` kernel was not built, levels are only merged, and are finer instead.
    """
    kernel = _kernel_file() if fitted else None
    code = code_in(Path(__file__).parent, Path(protocol.__file__), *([kernel] if kernel else []))
    inputs = [*jax.tree.leaves(splats), np.array(splats.antialiased), code]
    return Clusters._make(cached("levels", inputs, lambda: build_levels(splats, fitted=kernel is not None)))


def pack_unfitted_levels(splats: Splats) -> Clusters:
    return pack_levels(splats, fitted=False)


def build_levels(splats: Splats, fitted: bool = True) -> Clusters:
    with waiting(f"building levels of detail for {len(splats):,} splats", aside=True) as wait:
        if fitted and len(splats) > CLUSTER:
            return fit_levels(splats, wait.report)
        return pack_tree(build_tree(to_gaussians(splats), splats.antialiased, will_be_fitted=False))


def _kernel_file() -> Path | None:
    """Find the `cpu` kernel, which fits levels for every backend. An install with no C++ compiler lacks it."""
    try:
        return Path(library.load().functions._name)
    except OSError:
        return None
