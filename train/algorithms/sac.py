"""Soft actor-critic (SAC), with a temperature, alpha, that is learned to hold the policy's entropy at a target."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from train.algorithms.common import Algorithm, Batch, Losses, Noise, explore_by_sampling, sample_action, td_target
from train.networks import Nets, Params


class Variant(NamedTuple):
    """Variant of SAC. The defaults are the original algorithm's."""

    target_entropy: float = -1.0  # for each entry of an action
    average_critics: bool = False  # in place of taking the lesser, which is slow to believe good news

    def combine(self, q: jax.Array) -> jax.Array:
        """Return one value from the critics' (critics, N)."""
        return q.mean(0) if self.average_critics else q.min(0)


_ORIGINAL = Variant()


def loss(
    nets: Nets,
    params: Params,
    target: Params,
    batch: Batch,
    noise: Noise,
    gamma: float,
    target_entropy: float = _ORIGINAL.target_entropy,
    critics: str = "min",
) -> Losses:
    variant = Variant(target_entropy, average_critics=critics == "mean")
    next_action, next_log_prob = sample_action(nets.policy(params, batch.next_obs), noise)
    entropy_bonus = -jnp.exp(params["log_alpha"]) * next_log_prob
    next_value = variant.combine(nets.q(target, batch.next_obs, next_action)) + entropy_bonus
    td_error = nets.q(params, batch.obs, batch.action) - td_target(batch, next_value, gamma)[None]

    terms = actor_terms(nets, params, batch, noise, variant)
    if nets.atoms:
        next_returns = nets.support[:, None] + entropy_bonus[None]
        returns = jax.vmap(lambda value: td_target(batch, value, gamma), out_axes=1)(next_returns)
        chances = jax.nn.softmax(nets.critic_outputs(target, batch.next_obs, next_action)).mean(0)
        logits = nets.critic_outputs(params, batch.obs, batch.action)
        wanted = project(returns, chances, jnp.asarray(nets.support))
        terms["q_loss"] = -(wanted[None] * jax.nn.log_softmax(logits)).sum((0, 2))
    else:
        terms["q_loss"] = (td_error**2).sum(0)
    return Losses(terms, td_error)


def actor_terms(
    nets: Nets, params: Params, batch: Batch, noise: Noise, variant: Variant = _ORIGINAL
) -> dict[str, jax.Array]:
    """Compute the losses of the actor and of the temperature."""
    action, log_prob = sample_action(nets.policy(params, batch.obs), noise)
    alpha = stop_gradient(jnp.exp(params["log_alpha"]))
    target_entropy = variant.target_entropy * action.shape[1]
    return {
        "actor_loss": alpha * log_prob - variant.combine(nets.q(stop_gradient(params), batch.obs, action)),
        "alpha_loss": -params["log_alpha"] * stop_gradient(log_prob + target_entropy),
    }


def project(returns: jax.Array, chances: jax.Array, support: jax.Array) -> jax.Array:
    """Compute C51's projection: the chance of each return (N, atoms) is split between its neighbours in `support`."""
    position = jnp.interp(returns, support, jnp.arange(len(support), dtype=jnp.float32))
    below = jnp.minimum(position.astype(int), len(support) - 2)
    share_above = position - below
    rows = jnp.arange(len(returns))[:, None]
    projected = jnp.zeros_like(chances).at[rows, below].add(chances * (1 - share_above))
    return projected.at[rows, below + 1].add(chances * share_above)


SAC = Algorithm(loss, explore_by_sampling, flags=("target_entropy", "critics"))
