"""What the off-policy learners are made of.

A loss is `loss(nets, params, target, batch, noise, gamma) -> (terms, error)`. `target` is a slow copy of `params`.
Each term is for one row of the batch, and the learner descends their weighted sum. `error` is the temporal difference,
which prioritised replay goes by.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from train.algorithms.returns import Rewards, td0
from train.networks import Nets, Obs

Terms = tuple[dict[str, jax.Array], jax.Array]
held = jax.lax.stop_gradient
_EDGE = 0.995  # recorded actions often lie on the bound, where a squashed Gaussian has no density


class Batch(NamedTuple):
    obs: Obs
    action: jax.Array
    reward: jax.Array
    terminated: jax.Array
    next_obs: Obs
    weight: jax.Array


class Noise:
    """Every random number that a loss or a policy draws from one key."""

    def __init__(self, key: jax.Array) -> None:
        self._key, self._drawn = key, 0

    def _next(self) -> jax.Array:
        self._drawn += 1
        return jax.random.fold_in(self._key, self._drawn)

    def normal(self, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.normal(self._next(), shape)

    def uniform(self, shape: tuple[int, ...]) -> jax.Array:
        """From -1 to 1."""
        return jax.random.uniform(self._next(), shape, minval=-1, maxval=1)

    def permutation(self, count: int) -> jax.Array:
        return jax.random.permutation(self._next(), count)


class Algorithm(NamedTuple):
    loss: Callable[[Nets, Any, Any, Batch, Noise, float], Terms]
    explore: Callable[[Nets, Any, Obs, Noise, Any], jax.Array]  # its last argument falls from 1 as the run goes on
    critics: int = 2  # Q networks beside the actor; with none, the actor scores discrete actions itself
    actor_every: int = 1  # updates to each of the actor's
    online_weights: tuple[tuple[str, float], ...] = ()  # of terms, where not 1, when there is no recording

    def total(
        self, nets: Nets, params: Any, target: Any, batch: Batch, noise: Noise, gamma: float, online: bool = False
    ) -> tuple[Any, Any]:
        """The number to descend; then each term's mean, and each row's error."""
        terms, error = self.loss(nets, params, target, batch, noise, gamma)
        means = {name: (term * batch.weight).mean() for name, term in terms.items()}
        weights, errors = dict(self.online_weights if online else ()), jnp.abs(error).reshape(-1, len(batch.weight))
        return sum(weights.get(name, 1) * x for name, x in means.items()), (means, errors.max(0))


def backup(batch: Batch, next_value: jax.Array, gamma: float) -> jax.Array:
    return held(td0(Rewards(batch.reward, next_value, batch.terminated, False), gamma))


def _squashed_density(loc: jax.Array, scale: jax.Array, before: jax.Array) -> jax.Array:
    log_slope = 2 * (jnp.log(2) - before - jax.nn.softplus(-2 * before))
    return (jax.scipy.stats.norm.logpdf(before, loc, scale) - log_slope).sum(-1)


def draw(policy: tuple[Any, Any], noise: Noise, *count: int) -> tuple[jax.Array, jax.Array]:
    """Actions from a Gaussian squashed by tanh, and their log-probabilities. `count` adds a leading axis."""
    loc, scale = (x.reshape((1,) * len(count) + x.shape) for x in policy)
    before = loc + scale * noise.normal((*count, *policy[0].shape))
    return jnp.tanh(before), _squashed_density(loc, scale, before)


def log_prob(policy: tuple[Any, Any], action: jax.Array) -> jax.Array:
    return _squashed_density(*policy, jnp.arctanh(jnp.clip(action, -_EDGE, _EDGE)))


def sample_policy(nets: Nets, params: Any, obs: Obs, noise: Noise, _: Any) -> jax.Array:
    return draw(nets.policy(params, obs), noise)[0]


def add_noise(nets: Nets, params: Any, obs: Obs, noise: Noise, wander: Any) -> jax.Array:
    action = nets.greedy(params, obs)
    return jnp.clip(action + jnp.maximum(wander, 0.2) * noise.normal(action.shape), -1, 1)
