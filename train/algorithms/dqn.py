"""Deep Q-learning (DQN). Each entry of an action is -1, 0 or 1, and the network scores every combination."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from train.algorithms.common import Algorithm, Batch, Losses, Noise, td_target
from train.networks import Nets, Obs, Params

_MIN_EPSILON = 0.05


def loss(nets: Nets, params: Params, target: Params, batch: Batch, noise: Noise, gamma: float) -> Losses:
    # A recording's actions are continuous, so each counts as the nearest choice.
    taken = ((batch.action[:, None] - nets.choices[None]) ** 2).sum(-1).argmin(1)
    q = jnp.take_along_axis(nets.actor_outputs(params, batch.obs), taken[:, None], axis=1)[:, 0]
    next_value = nets.actor_outputs(target, batch.next_obs).max(1)
    td_error = q - td_target(batch, next_value, gamma)
    return Losses({"q_loss": td_error**2}, td_error)


def epsilon_greedy(nets: Nets, params: Params, obs: Obs, noise: Noise, epsilon: ArrayLike) -> jax.Array:
    greedy_action = nets.greedy(params, obs)
    explores = jnp.abs(noise.uniform((len(greedy_action), 1))) < jnp.maximum(epsilon, _MIN_EPSILON)
    random_action = jnp.round(1.5 * noise.uniform(greedy_action.shape)).clip(-1, 1)  # -1, 0 and 1 are equally likely
    return jnp.where(explores, random_action, greedy_action)


DQN = Algorithm(loss, epsilon_greedy, critics=0)
