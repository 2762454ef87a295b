"""Parts of an off-policy learner: its batch, its TD target, a squashed Gaussian policy, and exploration.

N is the size of a batch, and A that of an action.
"""

import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.typing import ArrayLike

from train.algorithms.gradients import Stats, weighted_means
from train.algorithms.returns import Rewards, td0
from train.networks import Gaussian, Nets, Obs, Params

_MAX_ACTION = 0.995  # recorded actions often lie on the bound, where a squashed Gaussian has no density
_MIN_ACTION_NOISE = 0.2  # the standard deviation that a deterministic actor never stops exploring with


class Batch(NamedTuple):
    """Transitions drawn from a replay buffer. Every array is (N, ...)."""

    obs: Obs
    action: jax.Array
    reward: jax.Array
    terminated: jax.Array
    next_obs: Obs
    weight: jax.Array  # the importance weight; 0 for a row that must teach nothing


class Losses(NamedTuple):
    """What a loss gives for each row of a batch."""

    terms: dict[str, jax.Array]  # each (N,), under the name that it is logged by
    td_error: jax.Array  # (N,) or (critics, N), which prioritised replay goes by


class Noise:
    """Stream of random numbers from one key. The comparison with TorchRL puts torch's own draws in its place."""

    def __init__(self, key: jax.Array) -> None:
        self._key = key
        self._draws = 0

    def _next_key(self) -> jax.Array:
        self._draws += 1
        return jax.random.fold_in(self._key, self._draws)

    def normal(self, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.normal(self._next_key(), shape)

    def uniform(self, shape: tuple[int, ...]) -> jax.Array:
        """Draw uniform numbers from -1 to 1."""
        return jax.random.uniform(self._next_key(), shape, minval=-1, maxval=1)

    def permutation(self, count: int) -> jax.Array:
        return jax.random.permutation(self._next_key(), count)


class Algorithm(NamedTuple):
    """Off-policy learner.

    Attributes:
        loss: `loss(nets, params, target, batch, noise, gamma)`, where `target` holds the target networks' parameters.
            One gradient of the sum of its terms trains every network, so each term stops the gradient to the others'.
        explore: `explore(nets, params, obs, noise, epsilon)` gives actions (N, A). Epsilon falls from 1 to 0.
        critics: The number of Q networks beside the actor. With none, the actor scores discrete actions itself.
        policy_delay: The critics' updates to each of the actor's.
        flags: The fields of `LearnerConfig` that `loss` also takes, as keywords.
        online_weights: The weights of terms, where they are not 1, in a run that has no recording.
    """

    loss: Callable[[Nets, Params, Params, Batch, Noise, float], Losses]
    explore: Callable[[Nets, Params, Obs, Noise, ArrayLike], jax.Array]
    critics: int = 2
    policy_delay: int = 1
    flags: tuple[str, ...] = ()
    online_weights: Mapping[str, float] = MappingProxyType({})

    def configured(self, settings: Mapping[str, object]) -> "Algorithm":
        """Give the learner whose loss has these values of its `flags`."""
        return self._replace(loss=functools.partial(self.loss, **{name: settings[name] for name in self.flags}))

    def total(
        self, nets: Nets, params: Params, target: Params, batch: Batch, noise: Noise, gamma: float, online: bool = False
    ) -> tuple[jax.Array, tuple[Stats, jax.Array]]:
        """Compute the scalar to minimise, then as auxiliary output each term's mean and each row's largest TD error."""
        terms, td_error = self.loss(nets, params, target, batch, noise, gamma)
        means = weighted_means(terms, batch.weight)
        td_errors = jnp.abs(td_error).reshape(-1, len(batch.weight))
        weights = self.online_weights if online else {}
        total = sum(weights.get(name, 1) * mean for name, mean in means.items())
        return jnp.asarray(total), (means, td_errors.max(0))


def td_target(batch: Batch, next_value: jax.Array, gamma: float) -> jax.Array:
    """Compute the one-step Bellman target, (N,), with no gradient."""
    return stop_gradient(td0(Rewards(batch.reward, next_value, batch.terminated, truncated=False), gamma))


def sample_action(policy: Gaussian, noise: Noise, count: int | None = None) -> tuple[jax.Array, jax.Array]:
    """Draw actions (N, A) from a Gaussian squashed by tanh, with log-probabilities. `count` adds a leading axis."""
    shape = policy.mean.shape
    if count is not None:
        policy = Gaussian(policy.mean.reshape(1, *shape), policy.std.reshape(1, *shape))
        shape = (count, *shape)
    pre_tanh = policy.mean + policy.std * noise.normal(shape)
    return jnp.tanh(pre_tanh), _squashed_log_prob(policy, pre_tanh)


def action_log_prob(policy: Gaussian, action: jax.Array) -> jax.Array:
    """Compute the log-probability (N,) of given actions under a Gaussian squashed by tanh."""
    return _squashed_log_prob(policy, jnp.arctanh(jnp.clip(action, -_MAX_ACTION, _MAX_ACTION)))


def _squashed_log_prob(policy: Gaussian, pre_tanh: jax.Array) -> jax.Array:
    log_jacobian = 2 * (jnp.log(2) - pre_tanh - jax.nn.softplus(-2 * pre_tanh))  # log(1 - tanh^2), without overflow
    return (jax.scipy.stats.norm.logpdf(pre_tanh, policy.mean, policy.std) - log_jacobian).sum(-1)


def explore_by_sampling(nets: Nets, params: Params, obs: Obs, noise: Noise, epsilon: ArrayLike) -> jax.Array:
    """Explore by a stochastic actor's own samples."""
    action, _ = sample_action(nets.policy(params, obs), noise)
    return action


def explore_with_noise(nets: Nets, params: Params, obs: Obs, noise: Noise, epsilon: ArrayLike) -> jax.Array:
    """Explore by adding Gaussian noise, of standard deviation `epsilon`, to a deterministic actor."""
    action = nets.greedy(params, obs)
    std = jnp.maximum(epsilon, _MIN_ACTION_NOISE)
    return jnp.clip(action + std * noise.normal(action.shape), -1, 1)
