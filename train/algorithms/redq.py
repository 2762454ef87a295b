"""Randomised ensembled double Q-learning (REDQ): SAC with ten critics, a random two of which give each target."""

import jax.numpy as jnp
from jax.lax import stop_gradient

from train.algorithms.common import Algorithm, Batch, Losses, Noise, explore_by_sampling, sample_action, td_target
from train.networks import Nets, Params

CRITICS = 10
SAMPLED = 2  # critics in the subset that gives a target


def loss(nets: Nets, params: Params, target: Params, batch: Batch, noise: Noise, gamma: float) -> Losses:
    subset = noise.permutation(CRITICS)[:SAMPLED]
    alpha = jnp.exp(params["log_alpha"])
    action, log_prob = sample_action(nets.policy(params, batch.obs), noise)
    next_action, next_log_prob = sample_action(nets.policy(params, batch.next_obs), noise)

    next_value = nets.q(target, batch.next_obs, next_action, only=subset).min(0) - alpha * next_log_prob
    td_error = nets.q(params, batch.obs, batch.action) - td_target(batch, next_value, gamma)[None]

    action_size = action.shape[1]  # the target entropy is minus this
    terms = {
        "actor_loss": stop_gradient(alpha) * log_prob - nets.q(stop_gradient(params), batch.obs, action).mean(0),
        "q_loss": (td_error**2).mean(0),
        "alpha_loss": -alpha * stop_gradient((log_prob + next_log_prob) / 2 - action_size),
    }
    return Losses(terms, td_error)


REDQ = Algorithm(loss, explore_by_sampling, critics=CRITICS)
