"""Implicit Q-learning (IQL): values from the data's actions alone, and an actor that imitates the better of them."""

import jax.numpy as jnp
from jax.lax import stop_gradient

from train.algorithms.common import Algorithm, Batch, Losses, Noise, action_log_prob, explore_by_sampling, td_target
from train.networks import Nets, Params

EXPECTILE = 0.7  # of Q over the data's actions, which the state value is fitted to
TEMPERATURE = 3.0  # multiplies the advantage, so a larger one imitates only the best actions
MAX_WEIGHT = 100.0  # of one action in the actor's advantage-weighted regression


def loss(nets: Nets, params: Params, target: Params, batch: Batch, noise: Noise, gamma: float) -> Losses:
    advantage = nets.q(target, batch.obs, batch.action).min(0) - nets.value(params, batch.obs)
    weight = stop_gradient(jnp.minimum(jnp.exp(TEMPERATURE * advantage), MAX_WEIGHT))

    q = nets.q(params, batch.obs, batch.action)
    next_value = nets.value(params, batch.next_obs)
    td_error = q - td_target(batch, next_value, gamma)[None]
    terms = {
        "actor_loss": -weight * action_log_prob(nets.policy(params, batch.obs), batch.action),
        "value_loss": jnp.where(advantage > 0, EXPECTILE, 1 - EXPECTILE) * advantage**2,
        "q_loss": (td_error**2).sum(0),
    }
    return Losses(terms, td_error)


IQL = Algorithm(loss, explore_by_sampling)
