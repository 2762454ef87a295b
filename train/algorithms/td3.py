"""Twin delayed DDPG (TD3): the lesser of two critics, target policy smoothing, and delayed updates of the actor."""

import jax.numpy as jnp
from jax.lax import stop_gradient

from train.algorithms.common import Algorithm, Batch, Losses, Noise, explore_with_noise, td_target
from train.networks import Nets, Params

POLICY_NOISE = 0.2  # the standard deviation of the noise that smooths the target policy
NOISE_CLIP = 0.5  # where that noise is clipped


def loss(nets: Nets, params: Params, target: Params, batch: Batch, noise: Noise, gamma: float) -> Losses:
    smoothing = jnp.clip(POLICY_NOISE * noise.normal(batch.action.shape), -NOISE_CLIP, NOISE_CLIP)
    next_action = jnp.clip(nets.greedy(target, batch.next_obs) + smoothing, -1, 1)
    next_value = nets.q(target, batch.next_obs, next_action).min(0)
    td_error = nets.q(params, batch.obs, batch.action) - td_target(batch, next_value, gamma)[None]

    action = nets.greedy(params, batch.obs)
    first_critic = jnp.arange(1)
    actor_q = nets.q(stop_gradient(params), batch.obs, action, only=first_critic)[0]
    return Losses({"actor_loss": -actor_q, "q_loss": (td_error**2).sum(0)}, td_error)


TD3 = Algorithm(loss, explore_with_noise, policy_delay=2)
