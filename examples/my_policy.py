"""A policy for `mjxsim train eval --task reach --policy my_policy.py:act`. Put your own model in its place."""

import numpy as np


def act(obs: dict) -> np.ndarray:
    """Steer so that the red bottle comes under the fingers, and go down. It returns a chunk of two actions."""
    red, green, _ = obs["wrist"].astype(float).transpose(2, 0, 1)
    rows, columns = np.nonzero(red > 2.5 * green + 20)
    if len(rows) == 0:
        return np.zeros((2, 3))
    ahead = 0.5 - rows.mean() / red.shape[0]
    left = 0.5 - columns.mean() / red.shape[1]
    height = obs["proprio"][2]
    return np.tile([3 * ahead, 3 * left, -height], (2, 1))
