"""Implicit Q-learning: values from the data's actions alone, and an actor that imitates the better of them."""

from typing import Any

import jax.numpy as jnp

from train.algorithms.common import Algorithm, Batch, Noise, Terms, backup, held, log_prob, sample_policy
from train.networks import Nets

EXPECTILE, TEMPERATURE, MOST_WEIGHT = 0.7, 3.0, 100.0


def loss(nets: Nets, params: Any, target: Any, batch: Batch, noise: Noise, gamma: float) -> Terms:
    advantage = nets.q(target, batch.obs, batch.action).min(0) - nets.value(params, batch.obs)
    weight = held(jnp.minimum(jnp.exp(TEMPERATURE * advantage), MOST_WEIGHT))
    error = nets.q(params, batch.obs, batch.action) - backup(batch, nets.value(params, batch.next_obs), gamma)[None]
    return {
        "actor_loss": -weight * log_prob(nets.policy(params, batch.obs), batch.action),
        "value_loss": jnp.where(advantage > 0, EXPECTILE, 1 - EXPECTILE) * advantage**2,
        "q_loss": (error**2).sum(0),
    }, error


IQL = Algorithm(loss, sample_policy)
