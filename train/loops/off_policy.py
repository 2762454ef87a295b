"""The off-policy loop: add a rollout to the replay buffer, then learn from batches drawn from all of it."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

import mjxsim
from render.support import devices
from train.algorithms import OFF_POLICY
from train.algorithms.common import Batch, Noise
from train.algorithms.gradients import Learner, Stats, zero_non_finite
from train.config import Config
from train.loops.base import Loop
from train.loops.rollout import Choice, Exploration, Worlds, unstack
from train.networks import ExportedActor, Nets, Obs, Params
from train.replay.buffer import ReplayBuffer
from train.replay.storage import Rows
from train.replay.transitions import rows_of, stack_frames

_TAU = 0.02  # Polyak averaging: the share of the way that the target networks move at each update
_EXPLORATION_FRACTION = 0.25  # the share of the run over which epsilon falls from 1 to 0
_FINAL_RATE_FRACTION = 0.1  # of the learning rate, which its cosine decay ends at


class OffPolicy(Loop):
    """The loop of the learners in `OFF_POLICY`. With `--data` it learns from a recording alone."""

    def __init__(self, env: mjxsim.Env, config: Config, time_phases: bool = False) -> None:
        super().__init__(env, config, time_phases)
        self._online = not config.data
        self._algorithm = OFF_POLICY[config.algo]
        self._nets = Nets.for_pixels(env.action_size, self._algorithm.critics)
        self._optimizer = _optimizer(config, self._algorithm.policy_delay)

    def init(self, key: jax.Array, obs: Obs) -> Learner:
        params = self._nets.init(key, obs)
        return Learner(params, {"adam": self._optimizer.init(params), "target": params})

    @functools.partial(jax.jit, static_argnums=0)
    def greedy(self, params: Params, obs: Obs) -> jax.Array:
        return self._nets.greedy(params, obs)

    def actor(self, params: Params) -> ExportedActor:
        return ExportedActor(params["actor"], head="tanh" if self._algorithm.critics else self._nets.choices)

    def open(self, folder: Path) -> dict[str, np.ndarray]:
        batch = self.config.batch  # each row holds an observation and the next
        self._require_memory(stored=2 * batch, in_gradient=batch, remedy="a smaller --batch")
        self._buffer = ReplayBuffer(self.env, self.config, folder)
        return self._buffer.arrays()

    def save(self) -> dict[str, np.ndarray]:
        self._buffer.save()
        return self._buffer.arrays()

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self._buffer.restore(arrays)

    @functools.partial(jax.jit, static_argnums=0)
    def choose(self, params: Params, obs: Obs, key: jax.Array, exploration: Exploration) -> Choice:
        exploring = self._algorithm.explore(self._nets, params, obs, Noise(key), exploration.epsilon)
        return Choice(jnp.where(exploration.enabled, exploring, self._nets.greedy(params, obs)))

    def experience(self, env: mjxsim.Env, before: Worlds, choice: Choice, step: mjxsim.Step) -> Rows:
        return rows_of(env, before.state, before.obs, choice.action, step) if self._online else {}

    def _exploration(self, iteration: int) -> Exploration:
        epsilon = max(1 - iteration / self.config.iterations / _EXPLORATION_FRACTION, 0.0)
        # With a recording, the worlds only show how the policy is doing.
        return Exploration(enabled=self._online, epsilon=epsilon)

    def _learn(self, learner: Learner, experience: Rows, key: jax.Array, iteration: int) -> tuple[Learner, Stats]:
        config = self.config
        replay = self._buffer.replay
        if self._online:
            for rows in unstack(experience):
                replay.extend(rows)
        if not replay.ready or config.updates == 0:
            return learner, {}

        rng = np.random.default_rng([config.seed, iteration])
        splits_evenly = devices.divides(config.batch, config.worlds)
        history: list[Stats] = []
        for number in range(config.updates):
            positions, batch = replay.sample(rng, config.batch)
            batch = devices.place(batch, config.worlds, shared=not splits_evenly)
            learner, stats, td_errors = self._update(learner, batch, key, number)
            if replay.sampler.uses_td_errors:
                replay.sampler.update_priorities(positions, devices.fetch(td_errors))
            # Waiting for the update before keeps the queue short: a long one holds memory, and can stall CPU devices.
            if history:
                history[-1] = jax.device_get(history[-1])
            history.append(stats)
        return learner, jax.tree.map(lambda *values: np.mean(values), *jax.device_get(history))

    @functools.partial(jax.jit, static_argnums=0)
    def _update(self, learner: Learner, batch: Batch, key: jax.Array, number: int) -> tuple[Learner, Stats, jax.Array]:
        """One step of the optimiser and of the target networks. The last result is each row's TD error."""
        target = learner.optimizer["target"]
        noise = Noise(jax.random.fold_in(key, number))
        inputs = zero_non_finite(stack_frames(batch))

        def loss(params: Params) -> tuple[jax.Array, tuple[Stats, jax.Array]]:
            return self._algorithm.total(self._nets, params, target, inputs, noise, self.config.gamma, self._online)

        grads, (stats, td_errors) = jax.grad(loss, has_aux=True)(learner.params)
        updates, adam_state = self._optimizer.update(grads, learner.optimizer["adam"], learner.params)
        params = optax.apply_updates(learner.params, updates)
        target = optax.incremental_update(params, target, _TAU)

        stats["grad_norm"] = optax.tree.norm(grads)
        if "alpha_loss" in stats:
            stats["alpha"] = jnp.exp(params["log_alpha"])
        td_errors = jnp.where(batch.weight > 0, td_errors, 0)
        return Learner(params, {"adam": adam_state, "target": target}), stats, td_errors


def _optimizer(config: Config, policy_delay: int) -> optax.GradientTransformation:
    """One Adam for the actor, which steps once in `policy_delay` updates, and one for everything else."""
    updates = config.iterations * config.updates

    def adam(steps: int) -> optax.GradientTransformation:
        return optax.adam(optax.cosine_decay_schedule(config.learning_rate, max(steps, 1), _FINAL_RATE_FRACTION))

    def labels(params: Params) -> dict[str, str]:
        return {name: "actor" if name == "actor" else "rest" for name in params}

    actor = adam(updates // policy_delay)
    if policy_delay > 1:
        actor = optax.MultiSteps(actor, policy_delay).gradient_transformation()
    return optax.partition({"actor": actor, "rest": adam(updates)}, labels)
