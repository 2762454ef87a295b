"""Spatial clustering."""

import numpy as np
import pytest

from render.scene.clusters import cluster


@pytest.mark.parametrize("count", [1, 31, 32, 33, 1500, 2048])
def test_clusters_hold_every_point_once(count):
    index = cluster(np.random.default_rng(count).random((count, 3)))
    np.testing.assert_array_equal(np.sort(index[index >= 0]), np.arange(count))
    assert (index < 0).sum() < 32


def test_separate_blobs_get_separate_clusters():
    rng = np.random.default_rng(0)
    blob = rng.permutation(np.repeat(np.arange(8), 32))
    points = rng.random((len(blob), 3)) + blob[:, None] * [10, 0, 0]
    blobs_in_cluster = blob[cluster(points)]
    assert (blobs_in_cluster == blobs_in_cluster[:, :1]).all()
