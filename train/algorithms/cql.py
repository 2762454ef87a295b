"""Conservative Q-learning: critics that mark down actions which the data lacks, and an actor that keeps near it."""

from typing import Any

import jax
import jax.numpy as jnp

from train.algorithms.common import Algorithm, Batch, Noise, Terms, backup, draw, held, log_prob, sample_policy
from train.algorithms.sac import actor_terms
from train.networks import Nets

TRIED = 10  # actions of each kind in each state


def loss(nets: Nets, params: Any, target: Any, batch: Batch, noise: Noise, gamma: float) -> Terms:
    now, later = nets.policy(params, batch.obs), held(nets.policy(params, batch.next_obs))
    next_value = nets.q(target, batch.next_obs, draw(later, noise)[0]).min(0)

    anywhere = noise.uniform((TRIED, *batch.action.shape))
    even = jnp.full(anywhere.shape[:2], -jnp.log(2) * anywhere.shape[2])
    actions, densities = zip((anywhere, even), draw(held(now), noise, TRIED), draw(later, noise, TRIED), strict=True)
    values = nets.q(params, batch.obs, jnp.concatenate([batch.action[None], *actions]))
    value, best = values[:, 0], jax.nn.logsumexp(values[:, 1:] - jnp.concatenate(densities)[None], 1)

    error = value - backup(batch, next_value, gamma)[None]
    imitation = held(jnp.exp(params["log_alpha"])) * draw(now, noise)[1] - log_prob(now, batch.action)
    terms = {"q_loss": (error**2).sum(0), "conservative_loss": (best - value).sum(0), "imitation_loss": imitation}
    return terms | actor_terms(nets, params, batch, noise), error


# With no recording the data is the learner's own past, and keeping near that would stop it from improving.
CQL = Algorithm(loss, sample_policy, online_weights=(("imitation_loss", 0.0), ("conservative_loss", 0.02)))
