"""Deep deterministic policy gradient. The next action is the current actor's."""

from typing import Any

from train.algorithms.common import Algorithm, Batch, Noise, Terms, add_noise, backup, held
from train.networks import Nets


def loss(nets: Nets, params: Any, target: Any, batch: Batch, noise: Noise, gamma: float) -> Terms:
    next_value = nets.q(target, batch.next_obs, nets.greedy(params, batch.next_obs))[0]
    error = nets.q(params, batch.obs, batch.action)[0] - backup(batch, next_value, gamma)
    return {
        "actor_loss": -nets.q(held(params), batch.obs, nets.greedy(params, batch.obs))[0],
        "q_loss": error**2,
    }, error


DDPG = Algorithm(loss, add_noise, critics=1)
