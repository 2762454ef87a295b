"""Mending a pruned scan: the splats that are left are fitted to the whole scan's true pictures, as levels are."""

import functools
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

_EPOCHS = 3
_BATCH = 8  # pictures
_SIDES = (256,)  # pixels
_MOST_OPACITY = 0.995  # Levels may have more, but no file can.
_ANY_FOOTPRINT = 1e-30  # from which a splat is drawn, if it is to be fitted


def mended(kept: Splats, whole: Splats, viewpoints: list[Viewpoint], progress: Callable[[float], None]) -> Splats:
    """Fit the kept splats. `progress` is told the share that is done. Raises OSError if no `cpu` kernel was built."""
    rng = np.random.default_rng(0)
    originals = to_gaussians(whole)
    scan = Scan(site_cloud(pack(originals, single_level(originals)), whole.antialiased))
    count = len(kept)
    finest = np.full(count, _ANY_FOOTPRINT, np.float32)
    descent = Descent(Tree(to_gaussians(kept), finest, np.full(count, ROOT), np.zeros_like(finest)), kept.antialiased)

    threads = min(usable_cores(), _BATCH)
    with ThreadPoolExecutor(threads) as pool:
        examples = []
        for done, drawn in enumerate(pool.map(functools.partial(draw_examples, scan, sides=_SIDES), viewpoints)):
            examples += drawn
            progress(done / len(viewpoints) / (1 + _EPOCHS))
        for epoch in range(1, 1 + _EPOCHS):
            batches = np.array_split(rng.permutation(len(examples)), len(examples) // _BATCH + 1)
            for done, batch in enumerate(batches):
                descent.step([examples[i] for i in batch], pool, threads)
                descent.cap_opacities(_MOST_OPACITY)
                progress((epoch + done / len(batches)) / (1 + _EPOCHS))
    return to_splats(descent.results()[0].splats, kept.antialiased)
