"""Greedy matching."""

import numpy as np

from render.scene.matching import cheapest_pairs


def test_the_cheapest_edge_wins_and_later_rounds_pair_what_it_leaves():
    path = np.arange(6)
    first, second = cheapest_pairs(path[:-1], path[1:], cost=np.array([2.0, 1, 3, 4, 5]), nodes=6)
    assert list(zip(first, second, strict=True)) == [(1, 2), (3, 4)]
