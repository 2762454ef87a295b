"""Fitting merged splats to true pictures, through the arithmetic of the kernel that will draw them.

The result does not depend on the number of threads: a batch's gradients are found first, and then applied in order.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from render.backends.cpu.fitting import COLOR, INVERSE_DEPTH, TRANSMITTANCE, History, Rates, Scan
from render.common.devices import usable_cores
from render.levels.cameras import choose_viewpoints
from render.levels.merge import LEVEL_RATIO, build_tree
from render.levels.tree import Tree, pack_tree, with_later_start
from render.levels.truth import Example, draw_examples, whole_scan
from render.scene.cloud import COVARIANCE, MEAN, OPACITY, PARENT, Clusters, site_cloud
from render.scene.clusters import CLUSTER
from render.scene.gaussians import to_gaussians
from render.splats import Splats

_SPLATS_PER_VIEW = 800
_MOST_VIEWS = 1000
_BATCH = 12  # pictures
_EPOCHS = 2  # before the tree is revised, and again after
_RATES = Rates(mean=0.25, shape=0.12, opacity=0.4, color=0.25, harmonics=0.03)

# The loss, beside half the squared error of colour.
_HUBER = 0.15  # larger errors pull no harder
_TRANSMITTANCE_WEIGHT = 0.3  # so that a scan is right in front of any background
_DEPTH_WEIGHT = 0.005  # of an error of one footprint

# A splat is idle if it gives little colour to many pictures from all sides. What few views saw is never dropped.
_IDLE_PIXELS = 0.15
_IDLE_SHARE = 0.2
_IDLE_VIEWS = 6
_ONE_SIDED = 0.7  # the length of the mean direction from which it was seen

_MOST_MISFIT = 0.0027  # the mean squared error, about a splat, beyond which its children are drawn for longer
_TIGHTENING = 0.8  # that falls as this power of the footprint, since coarse levels make the smallest pictures
_LEAST_MISFIT = 0.0004
_USUAL_MISFIT = 0.0007  # a scan whose mean is over this is rich in fine detail, and is held to less
_MISFIT_PIXELS = 4.0  # of its neighbours' evidence, which count beside its own

Item = TypeVar("Item")


def fit_levels(splats: Splats, progress: Callable[[float], None]) -> Clusters:
    """Merge a scan's splats, fit them and pack them. `progress` is told the share of the work that is done."""
    rng = np.random.default_rng(0)
    passes = itertools.count()

    def counted(items: Iterable[Item], count: int) -> Iterator[Item]:
        earlier = next(passes)
        for done, item in enumerate(items, start=1):
            progress((earlier + done / count) / (1 + 2 * _EPOCHS))
            yield item

    def descend(descent: Descent) -> None:
        for _ in range(_EPOCHS):
            descent.forget_errors()
            batches = np.array_split(rng.permutation(len(examples)), len(examples) // _BATCH + 1)
            for batch in counted(batches, len(batches)):
                descent.step([examples[i] for i in batch], pool, threads)

    threads = min(usable_cores(), _BATCH)
    with ThreadPoolExecutor(threads) as pool:
        originals = to_gaussians(splats)
        merging = pool.submit(build_tree, originals, splats.antialiased)
        viewpoints = choose_viewpoints(originals, _view_count(len(splats)), rng)
        whole = whole_scan(originals, splats.antialiased)
        drawn = pool.map(functools.partial(draw_examples, whole), viewpoints)
        examples = list(itertools.chain.from_iterable(counted(drawn, len(viewpoints))))
        del originals, whole  # Each of these, and each descent, is as large as the scan.

        descent = Descent(merging.result(), splats.antialiased)
        descend(descent)
        tree, history = descent.results()
        del descent
        descent = Descent(_revised(tree, History._make(history)), splats.antialiased, history)
        descend(descent)
    return descent.clusters()


def _revised(tree: Tree, history: History) -> Tree:
    """Drop the splats that do nothing, and leave finer ones in place of those that stay wrong."""
    if not tree.is_merged.any():
        return tree
    tree.splats.opacity[tree.is_merged & _is_idle(history)] = 0
    return with_later_start(tree, _is_misfit(tree, history), LEVEL_RATIO)


def _view_count(splats: int) -> int:
    """Count the views. A large scan has more places to see, and a small one still has as many sides."""
    return int(min(max(splats / _SPLATS_PER_VIEW, 0.6 * splats**0.5), _MOST_VIEWS))


class Descent:
    """Tree, packed as the renderer would have it, whose merged splats move at each step."""

    def __init__(self, tree: Tree, antialiased: bool, history: np.ndarray | None = None) -> None:
        clusters = pack_tree(tree)
        self._tree = tree
        self._footprints = clusters.footprints
        self._scan = Scan(site_cloud(clusters, antialiased))
        self._is_fitted = (clusters.geometry[:, OPACITY] > 0) & tree.is_merged[clusters.rank]
        self._history = np.zeros((len(clusters.rank), len(History._fields), CLUSTER), np.float32)
        if history is not None:
            self._history.swapaxes(0, 1)[:] = history[:, clusters.rank]

    def step(self, batch: list[Example], pool: Executor, parts: int) -> None:
        largest_first = sorted(batch, key=lambda example: -example.truth.size)  # so that the threads end together
        gradients = list(pool.map(self._gradients, largest_first))

        def descend(part: int) -> None:
            for example, rows in zip(largest_first, gradients, strict=True):
                self._scan.descend(self._history, _RATES, example.shot, rows, part, parts)

        list(pool.map(descend, range(parts)))

    @property
    def geometry(self) -> np.ndarray:
        """The packed splats' rows, which may be changed between steps."""
        return self._scan.cloud.geometry

    def forget_errors(self) -> None:
        """Forget the errors, so that a splat is judged by its last epoch, and not by how it started."""
        self._history[:, History._fields.index("views") :] = 0

    def _gradients(self, example: Example) -> np.ndarray:
        picture = self._scan.draw(example.shot, for_gradients=True)
        return self._scan.gradients(_loss_derivatives(picture, example))

    def results(self) -> tuple[Tree, np.ndarray]:
        """Return the tree, which is updated in place, and the rows (fields, N) of its History."""
        cloud = self._scan.cloud
        splats = self._tree.splats
        history = np.zeros((len(History._fields), len(splats.opacity)), np.float32)
        geometry = cloud.geometry.swapaxes(0, 1)
        packed = (
            geometry[MEAN],
            geometry[COVARIANCE],
            geometry[OPACITY],
            cloud.sh.swapaxes(0, 1),
            self._history.swapaxes(0, 1),
        )
        for whole, rows in zip((*splats, history), packed, strict=True):
            whole[..., cloud.rank[self._is_fitted]] = rows[..., self._is_fitted]
        return self._tree, history

    def clusters(self) -> Clusters:
        """Return the packed splats, each knowing where its parent has moved to."""
        cloud = self._scan.cloud
        means = self._tree.splats.mean
        means[:, cloud.rank[self._is_fitted]] = cloud.geometry[:, MEAN].swapaxes(0, 1)[:, self._is_fitted]
        cloud.geometry[:, PARENT] = means[:, self._tree.replacement[cloud.rank]].swapaxes(0, 1)
        return Clusters(cloud.geometry, cloud.sh, cloud.rank, self._footprints)


def _loss_derivatives(picture: np.ndarray, example: Example) -> np.ndarray:
    """Compute (5, H, W) the derivatives of the loss by the picture."""
    truth = example.truth
    np.minimum(picture[COLOR], 1, out=picture[COLOR])
    error = picture - truth
    derivatives = np.clip(error, -_HUBER, _HUBER)
    derivatives[TRANSMITTANCE] *= _TRANSMITTANCE_WEIGHT
    true_w = truth[INVERSE_DEPTH]
    to_footprints = np.divide(example.shot.focal, true_w, out=np.zeros_like(true_w), where=true_w > 0)
    derivatives[INVERSE_DEPTH] = _DEPTH_WEIGHT * to_footprints * np.clip(error[INVERSE_DEPTH] * to_footprints, -1, 1)
    return derivatives


def _is_idle(history: History) -> np.ndarray:
    one_way = np.sqrt(history.direction_x**2 + history.direction_y**2 + history.direction_z**2)
    is_well_seen = (history.views >= _IDLE_VIEWS) & (one_way < _ONE_SIDED * history.views)
    return (
        is_well_seen
        & (history.painted < _IDLE_PIXELS * history.views)
        & (history.painted < _IDLE_SHARE * history.alpha)
    )


def _is_misfit(tree: Tree, history: History) -> np.ndarray:
    """Choose (N,) where the pictures stayed wrong. A splat that was little seen is judged with its siblings."""
    family = tree.parent + 1
    of_family = np.bincount(family, history.misfit) / (np.bincount(family, history.painted) + _MISFIT_PIXELS)
    misfit = (history.misfit + _MISFIT_PIXELS * of_family[family]) / (history.painted + _MISFIT_PIXELS)
    # Originals are not fitted, and under a pixel wide they are worse than any merge that is.
    has_fitted_children = np.bincount(family, tree.is_merged, len(family) + 1)[1:] > 0
    overall = history.misfit.sum() / (history.painted.sum() + _MISFIT_PIXELS)
    finest = np.maximum(tree.finest, tree.finest[tree.is_merged].min())
    bound = _MOST_MISFIT * (finest.min() / finest) ** _TIGHTENING / max(overall / _USUAL_MISFIT, 1) ** 2
    return has_fitted_children & (misfit > np.maximum(bound, _LEAST_MISFIT))
