"""The replay loop: add a rollout to what is stored, then learn from batches drawn from all of it."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import mjxsim
from render.support import devices
from train.algorithms import OFF_POLICY
from train.algorithms.common import Batch, Noise
from train.algorithms.gradients import Learner, finite
from train.config import Config
from train.loops.base import Loop, Stats
from train.loops.rollout import Choice, Exploration, Worlds, unstack
from train.networks import Nets, Obs
from train.replay.buffer import ReplayBuffer
from train.replay.storage import Rows
from train.replay.transitions import rows_of, stacked

_TRACKING = 0.02  # the share of the way that the target networks move at each update
_WANDERING = 0.25  # the share of the run over which exploring at random dies down


class OffPolicy(Loop):
    def __init__(self, env: mjxsim.Env, config: Config, time_phases: bool = False) -> None:
        super().__init__(env, config, time_phases)
        self._algorithm = OFF_POLICY[config.algo]
        self._nets = Nets.for_pixels(env.action_size, self._algorithm.critics)
        updates, every = config.iterations * config.updates, self._algorithm.actor_every

        def adam(steps: int) -> optax.GradientTransformation:
            return optax.adam(optax.cosine_decay_schedule(config.learning_rate, max(steps, 1), 0.1))

        actor: Any = optax.MultiSteps(adam(updates // every), every) if every > 1 else adam(updates)
        self._optimizer = optax.partition(
            {"actor": actor, "rest": adam(updates)}, lambda params: {k: k if k == "actor" else "rest" for k in params}
        )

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
        self._buffer = ReplayBuffer(self.env, self.config, folder)
        return self._buffer.arrays()

    def save(self) -> dict[str, Any]:
        self._buffer.save()
        return self._buffer.arrays()

    def restore(self, arrays: dict[str, Any]) -> None:
        self._buffer.restore(arrays)

    @functools.partial(jax.jit, static_argnums=0)
    def choose(self, params: Any, obs: Obs, key: jax.Array, exploration: Exploration) -> Choice:
        explored = self._algorithm.explore(self._nets, params, obs, Noise(key), exploration.random_share)
        return Choice(jnp.where(exploration.enabled, explored, self._nets.greedy(params, obs)))

    def experience(self, env: mjxsim.Env, before: Worlds, choice: Choice, step: mjxsim.Step) -> Rows:
        return {} if self.config.data else rows_of(env, before.state, before.obs, choice.action, step)

    def _exploration(self, iteration: int) -> Exploration:
        # With a recording, the worlds only show how the policy is doing.
        random_share = max(1 - iteration / self.config.iterations / _WANDERING, 0.0)
        return Exploration(not self.config.data, random_share)

    def _learn(self, learner: Learner, experience: Rows, key: jax.Array, iteration: int) -> tuple[Learner, Stats]:
        replay, config = self._buffer.replay, self.config
        if experience:
            for rows in unstack(experience):
                replay.extend(rows)
        rng = np.random.default_rng([config.seed, iteration])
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
