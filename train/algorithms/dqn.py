"""Deep Q-learning. Each entry of an action is -1, 0 or 1, and the network scores every combination."""

from typing import Any

import jax
import jax.numpy as jnp

from train.algorithms.common import Algorithm, Batch, Noise, Terms, backup
from train.networks import Nets, Obs


def loss(nets: Nets, params: Any, target: Any, batch: Batch, noise: Noise, gamma: float) -> Terms:
    taken = ((batch.action[:, None] - nets.choices[None]) ** 2).sum(-1).argmin(1)
    value = jnp.take_along_axis(nets.scores(params, batch.obs), taken[:, None], 1)[:, 0]
    error = value - backup(batch, nets.scores(target, batch.next_obs).max(1), gamma)
    return {"q_loss": error**2}, error


def explore(nets: Nets, params: Any, obs: Obs, noise: Noise, wander: Any) -> jax.Array:
    best = nets.greedy(params, obs)
    at_random = jnp.abs(noise.uniform((len(best), 1))) < jnp.maximum(wander, 0.05)
    return jnp.where(at_random, jnp.round(1.5 * noise.uniform(best.shape)).clip(-1, 1), best)


DQN = Algorithm(loss, explore, critics=0)
