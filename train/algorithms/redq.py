"""Randomised ensembled double Q-learning: SAC with ten critics, a random two of which give each target."""

from typing import Any

import jax.numpy as jnp

from train.algorithms.common import Algorithm, Batch, Noise, Terms, backup, draw, held, sample_policy
from train.networks import Nets

CRITICS, SAMPLED = 10, 2


def loss(nets: Nets, params: Any, target: Any, batch: Batch, noise: Noise, gamma: float) -> Terms:
    sampled, alpha = noise.permutation(CRITICS)[:SAMPLED], jnp.exp(params["log_alpha"])
    action, log_prob = draw(nets.policy(params, batch.obs), noise)
    next_action, next_log_prob = draw(nets.policy(params, batch.next_obs), noise)
    next_value = nets.q(target, batch.next_obs, next_action, only=sampled).min(0) - alpha * next_log_prob
    error = nets.q(params, batch.obs, batch.action) - backup(batch, next_value, gamma)[None]
    return {
        "actor_loss": held(alpha) * log_prob - nets.q(held(params), batch.obs, action).mean(0),
        "q_loss": (error**2).mean(0),
        "alpha_loss": -alpha * held((log_prob + next_log_prob) / 2 - action.shape[1]),
    }, error


REDQ = Algorithm(loss, sample_policy, critics=CRITICS)
