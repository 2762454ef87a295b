"""Soft actor-critic, with a temperature that is learned to hold the entropy at minus the action size."""

from typing import Any

import jax
import jax.numpy as jnp

from train.algorithms.common import Algorithm, Batch, Noise, Terms, backup, draw, held, sample_policy
from train.networks import Nets


def actor_terms(nets: Nets, params: Any, batch: Batch, noise: Noise) -> dict[str, jax.Array]:
    action, log_prob = draw(nets.policy(params, batch.obs), noise)
    return {
        "actor_loss": held(jnp.exp(params["log_alpha"])) * log_prob - nets.q(held(params), batch.obs, action).min(0),
        "alpha_loss": -params["log_alpha"] * held(log_prob - action.shape[1]),
    }


def loss(nets: Nets, params: Any, target: Any, batch: Batch, noise: Noise, gamma: float) -> Terms:
    action, log_prob = draw(nets.policy(params, batch.next_obs), noise)
    next_value = nets.q(target, batch.next_obs, action).min(0) - jnp.exp(params["log_alpha"]) * log_prob
    error = nets.q(params, batch.obs, batch.action) - backup(batch, next_value, gamma)[None]
    return actor_terms(nets, params, batch, noise) | {"q_loss": (error**2).sum(0)}, error


SAC = Algorithm(loss, sample_policy)
