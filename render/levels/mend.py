"""Mending a pruned scan: the splats that are left are fitted to the whole scan's true pictures, as levels are."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from render.common.devices import usable_cores
from render.levels.cameras import Viewpoint
from render.levels.fit import Descent
from render.levels.tree import ROOT, Tree
from render.levels.truth import draw_large_example, whole_scan
from render.scene.cloud import COVARIANCE, OPACITY
from render.scene.gaussians import to_gaussians, to_splats, trace
from render.splats import Splats

_BATCH = 8  # pictures
_MOST_OPACITY = 0.995  # Levels may have more, but no file can.
_MOST_WIDENING = 2.5  # A splat that grew wider would veil cameras that it was not fitted to.
_ANY_FOOTPRINT = 1e-30  # from which a splat is drawn, if it is to be fitted


def mended(kept: Splats, whole: Splats, viewpoints: list[Viewpoint], progress: Callable[[float], None]) -> Splats:
    """Fit the kept splats. `progress` is told the share that is done. Raises OSError if no `cpu` kernel was built."""
    scan = whole_scan(to_gaussians(whole), whole.antialiased)
    count = len(kept)
    finest = np.full(count, _ANY_FOOTPRINT, np.float32)
    descent = Descent(Tree(to_gaussians(kept), finest, np.full(count, ROOT), np.zeros_like(finest)), kept.antialiased)

    most_variance = _MOST_WIDENING**2 * trace(descent.geometry[:, COVARIANCE].swapaxes(0, 1))

    threads = min(usable_cores(), _BATCH)
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(viewpoints), _BATCH):  # Each view serves once, so none is kept.
            drawn = pool.map(functools.partial(draw_large_example, scan), viewpoints[first : first + _BATCH])
            descent.step(list(drawn), pool, threads)
            _hold_within_limits(descent.geometry, most_variance)
            progress(first / len(viewpoints))
    return to_splats(descent.results()[0].splats, kept.antialiased)


def _hold_within_limits(geometry: np.ndarray, most_variance: np.ndarray) -> None:
    np.minimum(geometry[:, OPACITY], _MOST_OPACITY, out=geometry[:, OPACITY])
    variance = trace(geometry[:, COVARIANCE].swapaxes(0, 1))
    clusters, lanes = np.nonzero(variance > most_variance)
    geometry[clusters, COVARIANCE, lanes] *= (most_variance[clusters, lanes] / variance[clusters, lanes])[:, None]
