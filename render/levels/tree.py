"""Tree of a scan's splats at every level of detail."""

from typing import NamedTuple

import numpy as np

from render.maths import constants
from render.scene.cloud import Clusters, Levels, pack
from render.scene.gaussians import Gaussians

ROOT = -1  # in place of a parent


class Tree(NamedTuple):
    """N splats, the originals first and each parent after its children.

    A splat is drawn from its own `finest` footprint up to its parent's, so any view covers each original once.
    """

    splats: Gaussians
    finest: np.ndarray  # (N,): negative for an original
    parent: np.ndarray  # (N,)
    growth: np.ndarray  # (N,): as in Levels

    @property
    def is_merged(self) -> np.ndarray:
        return self.finest > 0

    @property
    def coarsest(self) -> np.ndarray:
        return np.where(self.parent == ROOT, np.float32(constants.HUGE), self.finest[self.parent])

    @property
    def replacement(self) -> np.ndarray:
        """(N,) each splat's parent, or a root itself."""
        return np.where(self.parent == ROOT, np.arange(len(self.parent)), self.parent)


def pack_tree(tree: Tree) -> Clusters:
    """Pack the splats that are ever drawn. The rank of each is its index in the tree."""
    coarsest = tree.coarsest
    drawn = np.flatnonzero(~tree.is_merged | ((tree.finest < coarsest) & (tree.splats.opacity > 0)))
    parents = tree.splats.mean.take(tree.replacement, -1)
    return pack(tree.splats, Levels(tree.finest, coarsest, parents, tree.growth), drawn)


def with_later_start(tree: Tree, delayed: np.ndarray, factor: float) -> Tree:
    """Leave the children of the `delayed` (N,) splats in their place, up to `factor` times the footprint."""
    finest = np.where(delayed, tree.finest * np.float32(factor), tree.finest)
    parent = tree.parent.copy()
    # A splat that now starts where its parent does is never drawn, so that parent takes over its children.
    is_skipped = (parent != ROOT) & (finest >= finest[parent])
    orphans = (parent != ROOT) & is_skipped[parent]
    parent[orphans] = parent[parent[orphans]]
    return tree._replace(finest=finest, parent=parent)
