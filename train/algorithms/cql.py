"""Conservative Q-learning (CQL): critics that mark down actions outside the data, and an actor that keeps near it."""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from train.algorithms import sac
from train.algorithms.common import (
    Algorithm,
    Batch,
    Losses,
    Noise,
    action_log_prob,
    explore_by_sampling,
    sample_action,
    td_target,
)
from train.networks import Nets, Params

TRIED = 10  # actions that are sampled in each state from each of the three proposal distributions


def loss(nets: Nets, params: Params, target: Params, batch: Batch, noise: Noise, gamma: float) -> Losses:
    policy = nets.policy(params, batch.obs)
    next_policy = stop_gradient(nets.policy(params, batch.next_obs))
    next_action, _ = sample_action(next_policy, noise)
    next_value = nets.q(target, batch.next_obs, next_action).min(0)

    # The soft maximum of Q over all actions, by importance sampling.
    uniform_actions = noise.uniform((TRIED, *batch.action.shape))
    uniform_log_probs = jnp.full(uniform_actions.shape[:2], -jnp.log(2) * batch.action.shape[1])
    policy_actions, policy_log_probs = sample_action(stop_gradient(policy), noise, TRIED)
    next_actions, next_log_probs = sample_action(next_policy, noise, TRIED)
    actions = jnp.concatenate([batch.action[None], uniform_actions, policy_actions, next_actions])
    all_q = nets.q(params, batch.obs, actions)  # (critics, 1 + 3 * TRIED, N)
    data_q = all_q[:, 0]
    sampled_q = all_q[:, 1:]
    log_probs = jnp.concatenate([uniform_log_probs, policy_log_probs, next_log_probs])
    soft_max_q = jax.nn.logsumexp(sampled_q - log_probs[None], axis=1)

    td_error = data_q - td_target(batch, next_value, gamma)[None]

    alpha = stop_gradient(jnp.exp(params["log_alpha"]))
    _, log_prob = sample_action(policy, noise)
    imitation_loss = alpha * log_prob - action_log_prob(policy, batch.action)
    terms = {
        "q_loss": (td_error**2).sum(0),
        "conservative_loss": (soft_max_q - data_q).sum(0),
        "imitation_loss": imitation_loss,
    }
    return Losses(terms | sac.actor_terms(nets, params, batch, noise), td_error)


# With no recording the data is the learner's own past, and keeping near that would stop it from improving.
CQL = Algorithm(loss, explore_by_sampling, online_weights={"imitation_loss": 0.0, "conservative_loss": 0.02})
