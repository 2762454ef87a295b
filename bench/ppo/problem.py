"""The data and weights that every side starts from, and what torch 2.8 was published to make of them."""

import itertools

import numpy as np

ROWS, CLIP, ENTROPY, RATE, NORM, LOG_STD = 10_000, 0.2, 0.001, 1e-3, 0.5, -0.7
INITIAL, WARM_UPS, SAMPLES = 3, 5, 10
PUBLISHED_LOSSES, PUBLISHED_SUMSQ = (1.252453327, 1.252071381, 1.251803041), 251.4412935
LAYERS = 5


def data() -> list[np.ndarray]:
    """States, actions, old log-probabilities, advantages and returns."""
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in ((ROWS, 8), (ROWS, 2), ROWS, ROWS, ROWS)]


def weights() -> dict[str, np.ndarray]:
    """By torch's kind of name, such as "actor.0.weight", which is (out, in)."""
    rng, tensors = np.random.default_rng(1), {"log_std": np.full(2, LOG_STD, np.float32)}
    for network, outputs in (("actor", 2), ("critic", 1)):
        for layer, (before, after) in enumerate(itertools.pairwise((8, *[128] * (LAYERS - 1), outputs))):
            tensors[f"{network}.{layer}.weight"] = rng.standard_normal((after, before), np.float32) * np.float32(0.05)
            tensors[f"{network}.{layer}.bias"] = np.zeros(after, np.float32)
    tensors[f"actor.{LAYERS - 1}.weight"] *= np.float32(0.01)
    return tensors
