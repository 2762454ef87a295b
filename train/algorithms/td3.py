"""Twin delayed DDPG: the lesser of two critics, at a blurred next action, and an actor that steps half as often."""

from typing import Any

import jax.numpy as jnp

from train.algorithms.common import Algorithm, Batch, Noise, Terms, add_noise, backup, held
from train.networks import Nets

BLUR, MOST_BLUR = 0.2, 0.5


def loss(nets: Nets, params: Any, target: Any, batch: Batch, noise: Noise, gamma: float) -> Terms:
    blur = jnp.clip(BLUR * noise.normal(batch.action.shape), -MOST_BLUR, MOST_BLUR)
    next_value = nets.q(target, batch.next_obs, jnp.clip(nets.greedy(target, batch.next_obs) + blur, -1, 1)).min(0)
    error = nets.q(params, batch.obs, batch.action) - backup(batch, next_value, gamma)[None]
    value = nets.q(held(params), batch.obs, nets.greedy(params, batch.obs), only=jnp.arange(1))[0]
    return {"actor_loss": -value, "q_loss": (error**2).sum(0)}, error


TD3 = Algorithm(loss, add_noise, actor_every=2)
