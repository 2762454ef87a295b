"""Deep deterministic policy gradient (DDPG). The next action is the current actor's, not a target actor's."""

from jax.lax import stop_gradient

from train.algorithms.common import Algorithm, Batch, Losses, Noise, explore_with_noise, td_target
from train.networks import Nets, Params


def loss(nets: Nets, params: Params, target: Params, batch: Batch, noise: Noise, gamma: float) -> Losses:
    next_action = nets.greedy(params, batch.next_obs)
    next_value = nets.q(target, batch.next_obs, next_action)[0]
    td_error = nets.q(params, batch.obs, batch.action)[0] - td_target(batch, next_value, gamma)

    action = nets.greedy(params, batch.obs)
    actor_q = nets.q(stop_gradient(params), batch.obs, action)[0]
    return Losses({"actor_loss": -actor_q, "q_loss": td_error**2}, td_error)


DDPG = Algorithm(loss, explore_with_noise, critics=1)
