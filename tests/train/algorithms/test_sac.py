"""SAC's distributional critics."""

import numpy as np

from train.algorithms.sac import project
from train.networks import Encoder, Nets


def test_the_projection_keeps_the_mass_and_the_mean_and_uses_only_neighbours():
    rng = np.random.default_rng(0)
    support = Nets.for_pixels(1, 2, Encoder(), atoms=51).support
    returns = rng.normal(0, 3, (20, 1)) + 0.9 * support[None]
    chances = rng.dirichlet(np.ones(51), 20).astype("f4")
    projected = np.asarray(project(returns, chances, support))
    np.testing.assert_allclose(projected.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(projected @ support, (chances * returns).sum(1), atol=1e-3)

    certain = np.eye(51, dtype="f4")[[0, 0, 0]]
    returns = np.broadcast_to([[1e6], [-1e6], [0.75 * support[30] + 0.25 * support[31]]], (3, 51))
    expected = np.stack([np.eye(51)[50], np.eye(51)[0], 0.75 * np.eye(51)[30] + 0.25 * np.eye(51)[31]])
    np.testing.assert_allclose(project(returns, certain, support), expected, atol=1e-5)
