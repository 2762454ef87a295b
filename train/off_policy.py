"""The replay loop: add a rollout to what is stored, then learn from batches drawn from all of it."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import mjxsim
from mjxsim.physics import devices
from train.algorithms import OFF_POLICY
from train.algorithms.common import Batch, Noise
from train.config import Config
from train.gradients import Learner, finite
from train.loop import Loop, Progress
from train.meters import Episodes, Timers
from train.networks import Nets, Obs
from train.replay.kept import Kept
from train.replay.transitions import rows_of, stacked

_TRACKING = 0.02  # the share of the way that the target networks move at each update
_WANDERING = 0.25  # the share of the run over which exploring at random dies down


class OffPolicy(Loop):
    def __init__(self, env: mjxsim.Env, config: Config) -> None:
        super().__init__(env, config)
        self._algorithm = OFF_POLICY[config.algo]
        self._nets = Nets.for_pixels(env.action_size, self._algorithm.critics)
        updates, every = config.iterations * config.updates, self._algorithm.actor_every

        def adam(steps: int) -> optax.GradientTransformation:
            return optax.adam(optax.cosine_decay_schedule(config.learning_rate, max(steps, 1), 0.1))

        actor: Any = optax.MultiSteps(adam(updates // every), every) if every > 1 else adam(updates)
        self._optimizer = optax.partition(
            {"actor": actor, "rest": adam(updates)}, lambda params: {k: k if k == "actor" else "rest" for k in params}
        )

    @functools.partial(jax.jit, static_argnums=0)
    def init(self, key: jax.Array, obs: Obs) -> Learner:
        params = self._nets.init(key, obs)
        return Learner(params, {"adam": self._optimizer.init(params), "target": params})

    @functools.partial(jax.jit, static_argnums=0)
    def greedy(self, params: Any, obs: Obs) -> jax.Array:
        return self._nets.greedy(params, obs)

    def actor(self, params: Any) -> tuple[Any, Any]:
        return params["actor"], "tanh" if self._algorithm.critics else self._nets.choices

    def open(self, folder: Path) -> dict[str, Any]:
        self._require_memory(2 * self.config.batch, self.config.batch, "a smaller --batch")
        self._kept = Kept(self.env, self.config, folder)
        return self._kept.arrays()

    def save(self) -> dict[str, Any]:
        self._kept.save()
        return self._kept.arrays()

    def restore(self, arrays: dict[str, Any]) -> None:
        self._kept.restore(arrays)

    def _advance(self, progress: Progress, iteration: int, episodes: Episodes, timed: Timers) -> tuple[Progress, Any]:
        (learner, state, obs, totals), env, config, replay = progress, self.env, self.config, self._kept.replay
        update_key, *keys = self._iteration_keys(iteration)
        wander = max(1 - iteration / config.iterations / _WANDERING, 0.0)
        for key in keys:
            if config.data:  # the worlds only show how the policy is doing
                action = timed("policy", self.greedy, learner.params, obs)
            else:
                action = timed("policy", self._explore, learner.params, obs, key, wander)
            after, before_reset, step = timed("physics", env._act, state, action)
            after, step = timed("render", env._look, after, before_reset, step)
            if not config.data:
                replay.extend(rows_of(env, state, obs, action, step))
            state, obs = after, step.obs
            episodes.add(step)
        rng = np.random.default_rng([config.seed, iteration])
        learner, stats = timed("update", self._learn, learner, rng, update_key)
        return Progress(learner, state, obs, totals), stats

    def _learn(self, learner: Learner, rng: np.random.Generator, key: jax.Array) -> tuple[Learner, dict[str, Any]]:
        replay, config = self._kept.replay, self.config
        logged: list[Any] = []
        for number in range(config.updates if replay.ready else 0):
            positions, batch = replay.sample(rng, config.batch)
            batch = devices.place(batch, config.worlds, shared=not devices.divides(config.batch, config.worlds))
            learner, stats, errors = self._update(learner, batch, key, number)
            if config.sampler == "prioritized":
                replay.sampler.learned(positions, devices.fetch(errors))
            # Waiting for the update before keeps the queue short: a long one holds memory, and can stall CPU devices.
            logged = [*logged[:-1], *jax.device_get(logged[-1:]), stats]
        return learner, jax.tree.map(lambda *x: np.mean(x), *jax.device_get(logged)) if logged else {}

    @functools.partial(jax.jit, static_argnums=0)
    def _explore(self, params: Any, obs: Obs, key: jax.Array, wander: float) -> jax.Array:
        return self._algorithm.explore(self._nets, params, obs, Noise(key), wander)

    @functools.partial(jax.jit, static_argnums=0)
    def _update(self, learner: Learner, batch: Batch, key: jax.Array, number: int) -> tuple[Learner, Any, jax.Array]:
        params, target, noise = learner.params, learner.optimizer["target"], Noise(jax.random.fold_in(key, number))
        gradient = jax.grad(functools.partial(self._algorithm.total, online=not self.config.data), 1, has_aux=True)
        grads, (stats, errors) = gradient(self._nets, params, target, finite(stacked(batch)), noise, self.config.gamma)
        changes, adam = self._optimizer.update(grads, learner.optimizer["adam"], params)
        params = optax.apply_updates(params, changes)
        optimizer = {"adam": adam, "target": optax.incremental_update(params, target, _TRACKING)}
        stats |= {"grad_norm": optax.tree.norm(grads)}
        stats |= {"alpha": jnp.exp(params["log_alpha"])} if "alpha_loss" in stats else {}
        return Learner(params, optimizer), stats, errors * (batch.weight > 0)
