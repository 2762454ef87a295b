"""Proximal policy optimisation (PPO), as pure functions. `PPO.update` is the place to begin reading."""

import dataclasses
import functools
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import optax

from train.algorithms.gradients import (
    Learner,
    Stats,
    apply_updates,
    chunked_value_and_grad,
    mean_over_devices,
    weighted_means,
    zero_non_finite,
)
from train.algorithms.returns import Rewards, gae
from train.networks import Agent, Obs, Params

if TYPE_CHECKING:
    from train.config import LearnerConfig

_MAX_GRAD_NORM = 0.5
_MIN_VARIANCE = 1e-8  # added to a variance before dividing by it


class Transition(NamedTuple):
    """What a rollout keeps of each step. Every array is (time, worlds, ...)."""

    obs: Obs  # as the networks saw it
    action: jax.Array
    log_prob: jax.Array  # of the action, as the rollout computed it
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    valid: jax.Array  # false where the world diverged
    next_obs: Obs  # what the critic sees of the next state, before any reset
    expert_action: jax.Array | None = None  # with --teacher
    recomputed_log_prob: jax.Array | None = None  # with --true-on-policy; otherwise the update computes it
    raw_vectors: Obs | None = None  # the entries that --normalize tracks, as the environment gave them


class Sample(NamedTuple):
    """Rows for the loss. Every array is (N, ...), or for a recurrent agent (N, time, ...)."""

    obs: Obs
    action: jax.Array
    log_prob: jax.Array  # under the policy that acted
    advantage: jax.Array  # normalised
    target: jax.Array  # the return, which the value is fitted to
    weight: jax.Array  # 0 for a row that must teach nothing
    expert_action: jax.Array | None = None


def log_prob(mean: jax.Array, log_std: jax.Array, action: jax.Array) -> jax.Array:
    """Compute the log-probability of each action under a diagonal Gaussian."""
    return jax.scipy.stats.norm.logpdf(action, mean, jnp.exp(log_std)).sum(-1)


def entropy(log_std: jax.Array) -> jax.Array:
    """Compute the entropy of one diagonal Gaussian."""
    return (log_std + 0.5 * jnp.log(2 * jnp.pi * jnp.e)).sum()


@dataclasses.dataclass(frozen=True)
class PPO:
    """Learner. `axes` names the mesh's axes to average over, and is empty on one device."""

    agent: Agent
    config: "LearnerConfig"

    @property
    def rate(self) -> optax.ScalarOrSchedule:
        """Learning rate, which falls linearly to zero over the run."""
        updates = self.config.iterations * self.config.epochs * self.config.minibatches
        return optax.linear_schedule(self.config.learning_rate, 0, updates)

    @property
    def optimizer(self) -> optax.GradientTransformation:
        """Two Adams that clip their gradients apart, so that a large value error cannot shrink the actor's step."""
        adam = optax.chain(optax.clip_by_global_norm(_MAX_GRAD_NORM), optax.adam(self.rate))

        def labels(params: Params) -> dict[str, dict[str, str]]:
            return {"params": {name: "critic" if name == "critic" else "actor" for name in params["params"]}}

        return optax.partition({"actor": adam, "critic": adam}, labels)

    @functools.partial(jax.jit, static_argnums=0)
    def init(self, key: jax.Array, obs: Obs) -> Learner:
        params = dict(self.agent.init(key, obs))
        return Learner(params, self.optimizer.init(params))

    def policy(self, params: Params, obs: Obs) -> tuple[jax.Array, jax.Array]:
        """Compute the mean and the log standard deviation of each world's action."""
        mean, log_std = self.agent.run(params, Agent.policy, obs)
        return mean, jnp.broadcast_to(log_std, mean.shape)

    def update(
        self, learner: Learner, steps: Transition, key: jax.Array, axes: tuple[str, ...]
    ) -> tuple[Learner, Stats]:
        """Learn from this device's share of a rollout, in several epochs of minibatches."""
        config = self.config
        steps = zero_non_finite(steps)
        flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), steps)

        value = self._values(learner.params, steps.obs)
        # A diverged step is worth just what was expected, so that it teaches the steps before it nothing.
        reward = jnp.where(steps.valid, steps.reward, value)
        terminated = steps.terminated | ~steps.valid
        next_value = self._values(learner.params, steps.next_obs)
        advantage = self.advantage(Rewards(reward, next_value, terminated, steps.truncated), value)
        target = advantage + value

        centred, advantage_variance = _centre(advantage, axes)
        normalised_advantage = centred / jnp.sqrt(advantage_variance + _MIN_VARIANCE)

        old_log_prob = flat.recomputed_log_prob
        if old_log_prob is None:
            old_log_prob = self._log_probs(learner.params, steps).ravel()
        mismatch = _rollout_mismatch(flat, old_log_prob)

        samples = Sample(
            obs=flat.obs,
            action=flat.action,
            log_prob=old_log_prob,
            advantage=normalised_advantage.ravel(),
            target=target.ravel(),
            weight=flat.valid,
            expert_action=flat.expert_action,
        )

        def minibatch_step(learner: Learner, rows: jax.Array) -> tuple[Learner, Stats]:
            return self.descend(learner, jax.tree.map(lambda x: x[rows], samples), axes)

        if self.agent.recurrent:
            minibatches = _shuffled_sequences(key, config.epochs, config.minibatches, reward.shape)
        else:
            order = _shuffled_rows(key, config.epochs, reward.shape, axes)
            minibatches = order.reshape(config.epochs * config.minibatches, -1)
        learner, stats = jax.lax.scan(minibatch_step, learner, minibatches)

        _, target_variance = _centre(target, axes)
        explained_variance = 1 - advantage_variance / (target_variance + _MIN_VARIANCE)
        stats = jax.tree.map(jnp.mean, stats) | mean_over_devices(mismatch, axes)
        return learner, stats | {"explained_variance": explained_variance}

    def advantage(self, rewards: Rewards, value: jax.Array) -> jax.Array:
        return gae(rewards, value, self.config.gamma, self.config.gae_lambda)

    def descend(self, learner: Learner, batch: Sample, axes: tuple[str, ...] = ()) -> tuple[Learner, Stats]:
        """Take one step of the optimiser."""
        (loss, stats), grads = mean_over_devices(chunked_value_and_grad(self.loss, learner.params, batch), axes)
        updates, optimizer_state = self.optimizer.update(grads, learner.optimizer, learner.params)
        stats |= {"loss": loss, "grad_norm": optax.tree.norm(grads)}
        return Learner(apply_updates(learner.params, updates), optimizer_state), stats

    def loss(self, params: Params, batch: Sample) -> tuple[jax.Array, Stats]:
        """Compute the clipped surrogate, the value error, the entropy bonus and, with a teacher, behaviour cloning."""
        config = self.config
        (mean, log_std), value = self.agent.run(params, Agent.__call__, batch.obs)
        log_ratio = log_prob(mean, log_std, batch.action) - batch.log_prob
        ratio = jnp.exp(log_ratio)
        unclipped = -ratio * batch.advantage
        clipped = -jnp.clip(ratio, 1 - config.clip, 1 + config.clip) * batch.advantage
        terms = {
            "pg_loss": jnp.maximum(unclipped, clipped),
            "value_loss": (value - batch.target) ** 2,
            "entropy": entropy(log_std),
            "ppo_kl": -log_ratio,
            "pg_clipfrac": clipped > unclipped,
        }
        if config.teacher:
            assert batch.expert_action is not None
            terms["imitation_loss"] = -log_prob(mean, log_std, batch.expert_action)
        stats = weighted_means(terms, batch.weight)
        total = stats["pg_loss"] + stats["value_loss"] - config.entropy * stats["entropy"]
        return total + config.teacher * stats.get("imitation_loss", 0), stats

    # These two go a step at a time, or the activations of every picture in the rollout would be in memory at once.
    def _values(self, params: Params, obs: Obs) -> jax.Array:
        return jax.lax.map(lambda obs: self.agent.run(params, Agent.value, obs), obs)

    def _log_probs(self, params: Params, steps: Transition) -> jax.Array:
        def of_step(step: Transition) -> jax.Array:
            mean, log_std = self.policy(params, step.obs)
            return log_prob(mean, log_std, step.action)

        return jax.lax.map(of_step, steps)


def _centre(x: jax.Array, axes: tuple[str, ...]) -> tuple[jax.Array, jax.Array]:
    """Return `x` less its mean, and its variance, both taken over all devices."""
    centred = x - mean_over_devices(x.mean(), axes)
    return centred, mean_over_devices((centred**2).mean(), axes)


def _rollout_mismatch(steps: Transition, recomputed_log_prob: jax.Array) -> Stats:
    """Find how far the update's log-probabilities lie from the rollout's, before anything is learned."""
    log_ratio = jnp.where(steps.valid, recomputed_log_prob - steps.log_prob, 0)
    return {
        "train_rollout_logprob_abs_diff": jnp.abs(log_ratio).mean(),
        "train_rollout_kl": (jnp.expm1(log_ratio) - log_ratio).mean(),
    }


def _shuffled_rows(key: jax.Array, epochs: int, shape: tuple[int, ...], axes: tuple[str, ...]) -> jax.Array:
    """Return indices (epochs, time, worlds) into a flattened rollout.

    Each world's steps are shuffled on their own, so that no result depends on how the worlds are split over devices.
    """
    time, worlds = shape
    device = jax.lax.axis_index(axes) if axes else 0

    def of_world(world: jax.Array) -> jax.Array:
        keys = jax.random.split(jax.random.fold_in(key, device * worlds + world), epochs)
        times = jax.vmap(lambda key: jax.random.permutation(key, time))(keys)
        return times * worlds + world

    return jax.vmap(of_world, out_axes=2)(jnp.arange(worlds))


def _shuffled_sequences(key: jax.Array, epochs: int, minibatches: int, shape: tuple[int, ...]) -> jax.Array:
    """Index a flattened rollout as (epochs * minibatches, worlds / minibatches, time): all steps of some worlds.

    A minibatch takes every so-manyth world, which are the same ones however the worlds are split over devices.
    """
    time, worlds = shape
    groups = jnp.arange(time * worlds).reshape(time, -1, minibatches).T
    order = jax.vmap(lambda key: jax.random.permutation(key, minibatches))(jax.random.split(key, epochs))
    return groups[order.ravel()]
