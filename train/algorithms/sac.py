"""Soft actor-critic (SAC), with a temperature, alpha, that is learned to hold the entropy at minus the action size."""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from train.algorithms.common import Algorithm, Batch, Losses, Noise, explore_by_sampling, sample_action, td_target
from train.networks import Nets, Params


def loss(nets: Nets, params: Params, target: Params, batch: Batch, noise: Noise, gamma: float) -> Losses:
    next_action, next_log_prob = sample_action(nets.policy(params, batch.next_obs), noise)
    next_q = nets.q(target, batch.next_obs, next_action).min(0)
    alpha = jnp.exp(params["log_alpha"])
    next_value = next_q - alpha * next_log_prob
    td_error = nets.q(params, batch.obs, batch.action) - td_target(batch, next_value, gamma)[None]

    terms = actor_terms(nets, params, batch, noise)
    terms["q_loss"] = (td_error**2).sum(0)
    return Losses(terms, td_error)


def actor_terms(nets: Nets, params: Params, batch: Batch, noise: Noise) -> dict[str, jax.Array]:
    """The losses of the actor and of the temperature."""
    action, log_prob = sample_action(nets.policy(params, batch.obs), noise)
    alpha = stop_gradient(jnp.exp(params["log_alpha"]))
    action_size = action.shape[1]  # the target entropy is minus this
    return {
        "actor_loss": alpha * log_prob - nets.q(stop_gradient(params), batch.obs, action).min(0),
        "alpha_loss": -params["log_alpha"] * stop_gradient(log_prob - action_size),
    }


SAC = Algorithm(loss, explore_by_sampling)
