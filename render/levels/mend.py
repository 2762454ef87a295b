"""Mending a pruned scan: the splats that are left are fitted to the whole scan's true pictures, as levels are."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from render.backends.cpu.fitting import Scan
from render.common.devices import usable_cores
from render.levels.cameras import Viewpoint
from render.levels.fit import Descent
from render.levels.tree import ROOT, Tree
from render.levels.truth import draw_examples
from render.scene.cloud import pack, single_level, site_cloud
from render.scene.gaussians import to_gaussians, to_splats
from render.splats import Splats

_BATCH = 8  # pictures
_SIDES = (256,)  # pixels
_MOST_OPACITY = 0.995  # Levels may have more, but no file can.
_ANY_FOOTPRINT = 1e-30  # from which a splat is drawn, if it is to be fitted


def mended(kept: Splats, whole: Splats, viewpoints: list[Viewpoint], progress: Callable[[float], None]) -> Splats:
    """Fit the kept splats. `progress` is told the share that is done. Raises OSError if no `cpu` kernel was built."""
    originals = to_gaussians(whole)
    scan = Scan(site_cloud(pack(originals, single_level(originals)), whole.antialiased))
    count = len(kept)
    finest = np.full(count, _ANY_FOOTPRINT, np.float32)
    descent = Descent(Tree(to_gaussians(kept), finest, np.full(count, ROOT), np.zeros_like(finest)), kept.antialiased)

    threads = min(usable_cores(), _BATCH)
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(viewpoints), _BATCH):  # Each view serves once, so none is kept.
            drawn = pool.map(functools.partial(draw_examples, scan, sides=_SIDES), viewpoints[first : first + _BATCH])
            descent.step(list(itertools.chain.from_iterable(drawn)), pool, threads)
            descent.cap_opacities(_MOST_OPACITY)
            progress(first / len(viewpoints))
    return to_splats(descent.results()[0].splats, kept.antialiased)
