"""Proximal policy optimisation, as pure functions."""

import dataclasses
import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax

from train.algorithms.gradients import Learner, average, finite, mean_gradient
from train.algorithms.returns import Rewards, gae
from train.networks import Agent, Obs


class Hyperparameters(Protocol):
    """The flags that an on-policy learner reads. `train.config.Config` explains them."""

    @property
    def iterations(self) -> int: ...
    @property
    def epochs(self) -> int: ...
    @property
    def minibatches(self) -> int: ...
    @property
    def learning_rate(self) -> float: ...
    @property
    def gamma(self) -> float: ...
    @property
    def gae_lambda(self) -> float: ...
    @property
    def clip(self) -> float: ...
    @property
    def entropy(self) -> float: ...
    @property
    def teacher(self) -> float: ...


class Transition(NamedTuple):
    obs: Obs
    action: jax.Array
    log_prob: jax.Array
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    valid: jax.Array  # false where the world diverged
    next_obs: Obs  # what the critic sees of the next state, before any reset
    advice: Any = None  # the expert's action, if one teaches
    recomputed: Any = None  # log_prob again, if the caller has worked it out


class Sample(NamedTuple):
    obs: Obs
    action: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array
    weight: jax.Array
    advice: Any = None


def log_prob(mean: jax.Array, log_std: jax.Array, action: jax.Array) -> jax.Array:
    return jax.scipy.stats.norm.logpdf(action, mean, jnp.exp(log_std)).sum(-1)


def entropy(log_std: jax.Array) -> jax.Array:
    return (log_std + 0.5 * jnp.log(2 * jnp.pi * jnp.e)).sum()


def shuffled(key: jax.Array, epochs: int, shape: tuple[int, ...], axes: tuple[str, ...]) -> jax.Array:
    """(epochs, time, worlds) rows. Each world's steps are shuffled on their own, so no result depends on devices."""
    (time, worlds), device = shape, jax.lax.axis_index(axes) if axes else 0

    def rows(world: jax.Array) -> jax.Array:
        keys = jax.random.split(jax.random.fold_in(key, device * worlds + world), epochs)
        return jax.vmap(lambda key: jax.random.permutation(key, time))(keys) * worlds + world

    return jax.vmap(rows, out_axes=2)(jnp.arange(worlds))


@dataclasses.dataclass(frozen=True)
class PPO:
    agent: Agent
    config: Hyperparameters

    @property
    def rate(self) -> optax.ScalarOrSchedule:
        config = self.config
        return optax.linear_schedule(config.learning_rate, 0, config.iterations * config.epochs * config.minibatches)

    @property
    def optimizer(self) -> optax.GradientTransformation:
        """Two Adams, so that a large value error cannot shrink the actor's step."""
        adam = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(self.rate))

        def owners(params: Any) -> Any:
            return {"params": {name: "critic" if name == "critic" else "actor" for name in params["params"]}}

        return optax.partition({"actor": adam, "critic": adam}, owners)

    @functools.partial(jax.jit, static_argnums=0)
    def init(self, key: jax.Array, obs: Obs) -> Learner:
        params = self.agent.init(key, obs)
        return Learner(params, self.optimizer.init(params))

    def policy(self, params: Any, obs: Obs) -> tuple[jax.Array, jax.Array]:
        """The mean and the log standard deviation of each world's action."""
        mean, log_std = self.agent.run(params, Agent.policy, obs)
        return mean, jnp.broadcast_to(log_std, mean.shape)

    def advantage(self, rewards: Rewards, value: jax.Array) -> jax.Array:
        return gae(rewards, value, self.config.gamma, self.config.gae_lambda)

    def loss(self, params: Any, batch: Sample) -> tuple[jax.Array, dict[str, Any]]:
        (mean, log_std), value = self.agent.run(params, Agent.__call__, batch.obs)
        log_ratio, config = log_prob(mean, log_std, batch.action) - batch.log_prob, self.config
        ratio = jnp.exp(log_ratio)
        plain, clipped = -ratio * batch.advantage, -jnp.clip(ratio, 1 - config.clip, 1 + config.clip) * batch.advantage
        terms = {
            "pg_loss": jnp.maximum(plain, clipped),
            "value_loss": (value - batch.target) ** 2,
            "entropy": entropy(log_std),
            "ppo_kl": -log_ratio,
            "pg_clipfrac": clipped > plain,
        }
        if config.teacher:
            terms["imitation_loss"] = -log_prob(mean, log_std, batch.advice)
        stats = {name: (term * batch.weight).mean() for name, term in terms.items()}
        total = stats["pg_loss"] + stats["value_loss"] - config.entropy * stats["entropy"]
        return total + config.teacher * stats.get("imitation_loss", 0), stats

    def descend(self, learner: Learner, batch: Sample, axes: tuple[str, ...] = ()) -> tuple[Learner, dict[str, Any]]:
        """One step of the optimiser."""
        (total, stats), grads = average(mean_gradient(self.loss, learner.params, batch), axes)
        changes, optimizer = self.optimizer.update(grads, learner.optimizer, learner.params)
        stats |= {"loss": total, "grad_norm": optax.tree.norm(grads)}
        return Learner(optax.apply_updates(learner.params, changes), optimizer), stats

    def update(
        self, learner: Learner, steps: Transition, key: jax.Array, axes: tuple[str, ...]
    ) -> tuple[Learner, dict[str, Any]]:
        """Learn from this device's (time, worlds) transitions. Gradients are averaged over the mesh's `axes`."""
        steps = finite(steps)
        config, flat = self.config, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), steps)

        # A step at a time, or the activations of every picture in the rollout would be in memory at once.
        def values(obs: Obs) -> jax.Array:
            return jax.lax.map(lambda obs: self.agent.run(learner.params, Agent.value, obs), obs)

        def log_probs(step: Transition) -> jax.Array:
            return log_prob(*self.policy(learner.params, step.obs), step.action)

        value = values(steps.obs)
        # A diverged step is worth just what was expected, so that it teaches the steps before it nothing.
        reward, terminated = jnp.where(steps.valid, steps.reward, value), steps.terminated | ~steps.valid
        advantage = self.advantage(Rewards(reward, values(steps.next_obs), terminated, steps.truncated), value)
        target = advantage + value
        centred = advantage - average(advantage.mean(), axes)
        spread = average((centred**2).mean(), axes)
        scaled = centred / jnp.sqrt(spread + 1e-8)
        old = jax.lax.map(log_probs, steps).ravel() if flat.recomputed is None else flat.recomputed
        gap = jnp.where(flat.valid, old - flat.log_prob, 0)
        drift = {
            "train_rollout_logprob_abs_diff": jnp.abs(gap).mean(),
            "train_rollout_kl": (jnp.expm1(gap) - gap).mean(),
        }
        samples = Sample(flat.obs, flat.action, old, scaled.ravel(), target.ravel(), flat.valid, flat.advice)

        def descend(learner: Learner, rows: jax.Array) -> tuple[Learner, dict[str, Any]]:
            return self.descend(learner, jax.tree.map(lambda x: x[rows], samples), axes)

        order = shuffled(key, config.epochs, reward.shape, axes)
        learner, stats = jax.lax.scan(descend, learner, order.reshape(config.epochs * config.minibatches, -1))
        explained = 1 - spread / (average(((target - average(target.mean(), axes)) ** 2).mean(), axes) + 1e-8)
        return learner, jax.tree.map(jnp.mean, stats) | average(drift, axes) | {"explained_variance": explained}
