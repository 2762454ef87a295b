"""PPO problem: the data, weights and constants that every side starts from, and torch 2.8's published results.

The actor and the critic are ReLU networks. Each has its own Adam optimiser and its own clip on the gradient's norm.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

BATCH = 10_000
OBSERVATIONS = 8
ACTIONS = 2
HIDDEN = 128
LAYERS = 5

CLIP = 0.2
ENTROPY = 0.001
LEARNING_RATE = 1e-3
MAX_GRAD_NORM = 0.5
INITIAL_LOG_STD = -0.7
LOG_STD_RANGE = (-5, 2)

INITIAL_STEPS = 3  # the gates are on these
WARM_UP_STEPS = 5
TIMED_STEPS = 10

PUBLISHED_LOSSES = (1.252453327, 1.252071381, 1.251803041)  # of the initial steps
PUBLISHED_SUMSQ = 251.4412935  # the sum of the squares of all weights after them

Weights = dict[str, np.ndarray]  # by torch's kind of name, such as "actor.0.weight", which is (out, in)


class Data(NamedTuple):
    """Batch that every step descends on."""

    states: np.ndarray  # (BATCH, OBSERVATIONS)
    actions: np.ndarray  # (BATCH, ACTIONS)
    old_log_probs: np.ndarray  # (BATCH,)
    advantages: np.ndarray  # (BATCH,)
    returns: np.ndarray  # (BATCH,)


class Solver(NamedTuple):
    """One library's side of the problem."""

    step: Callable[[], float]  # takes a gradient step, and returns the loss before it
    weights: Callable[[], Weights]  # returns a copy of the current weights


def data() -> Data:
    rng = np.random.default_rng(0)
    return Data(
        states=rng.standard_normal((BATCH, OBSERVATIONS), np.float32),
        actions=rng.standard_normal((BATCH, ACTIONS), np.float32),
        old_log_probs=rng.standard_normal(BATCH, np.float32),
        advantages=rng.standard_normal(BATCH, np.float32),
        returns=rng.standard_normal(BATCH, np.float32),
    )


def initial_weights() -> Weights:
    rng = np.random.default_rng(1)
    weights: Weights = {"log_std": np.full(ACTIONS, INITIAL_LOG_STD, np.float32)}
    for network, outputs in (("actor", ACTIONS), ("critic", 1)):
        sizes = [OBSERVATIONS, *[HIDDEN] * (LAYERS - 1), outputs]
        for layer, (fan_in, fan_out) in enumerate(itertools.pairwise(sizes)):
            weights[f"{network}.{layer}.weight"] = rng.standard_normal((fan_out, fan_in), np.float32) * np.float32(0.05)
            weights[f"{network}.{layer}.bias"] = np.zeros(fan_out, np.float32)
    weights[f"actor.{LAYERS - 1}.weight"] *= np.float32(0.01)
    return weights
