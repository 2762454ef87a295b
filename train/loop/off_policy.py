"""Off-policy loop: add a rollout to the replay buffer, then learn from batches drawn from all of it."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import PyTree

import mjxsim
from render.common import devices
from train.algorithms import OFF_POLICY
from train.algorithms.common import Batch, Noise
from train.algorithms.gradients import Learner, Stats, apply_updates, zero_non_finite
from train.config import Config
from train.loop.base import KEYPOINTS, Loop
from train.loop.programs import BY_WORLD, REPLICATED, Program
from train.loop.rollout import Choice, Exploration, Worlds
from train.networks import Encoder, Nets, Obs, Params
from train.networks.inputs import learned
from train.replay.buffer import ReplayBuffer
from train.replay.storage import Rows
from train.replay.transitions import rows_of, stack_frames

_TAU = 0.02  # Polyak averaging: the share of the way that the target networks move at each update
_EXPLORATION_FRACTION = 0.25  # the share of the run over which epsilon falls from 1 to 0
_FINAL_RATE_FRACTION = 0.1  # of the learning rate, which its cosine decay ends at
_DRAWN_BYTES = 64 << 20  # of batches that are drawn at once, and learned from in one call
_SHIFTING = 1 << 20  # folded into an update's key, so that shifts and actions draw other numbers


class OffPolicy(Loop):
    """Loop of the learners in `OFF_POLICY`. With `--data` it learns from a recording alone."""

    networks: Nets

    def __init__(
        self, envs: Sequence[mjxsim.Env], config: Config, time_phases: bool = False, encoder: Encoder = KEYPOINTS
    ) -> None:
        self._online = not config.replay.data
        self.needs_final_obs = self._online
        super().__init__(envs, config, time_phases, encoder)
        env = self.env
        self._algorithm = OFF_POLICY[config.learner.algo].configured(vars(config.learner))
        critics_see_images = self._algorithm.critics > 0 and "privileged" not in env.observation_spec
        encoder = encoder._replace(shared=encoder.shared and critics_see_images)
        self.networks = Nets.for_pixels(env.action_size, self._algorithm.critics, encoder, config.learner.atoms)
        self._optimizer = _optimizer(config, self._algorithm.policy_delay)
        self._splits_evenly = devices.divides(config.replay.batch, config.learner.worlds)
        in_specs = (REPLICATED, BY_WORLD if self._splits_evenly else REPLICATED, REPLICATED, REPLICATED)
        self._update = Program(self.update, "the learner's update", config.learner.worlds, in_specs, REPLICATED)

    def _new_learner(self, key: jax.Array, seen: Obs) -> Learner:
        params = self.networks.init(key, seen)
        return Learner(params, {"adam": self._optimizer.init(params), "target": params})

    def with_parameters(self, learner: Learner, params: Params) -> Learner:
        return Learner(params, learner.optimizer | {"target": learned(params)})

    def open(self, folder: Path) -> dict[str, np.ndarray]:
        batch = self.config.replay.batch  # each row holds an observation and the next
        self._require_memory(stored=2 * batch, in_gradient=batch, remedy="a smaller --batch")
        self._buffer = ReplayBuffer(self.env, self.config, folder)
        most = max(min(_DRAWN_BYTES // (2 * batch * self._observation_bytes()), self.config.replay.updates), 1)
        if self._buffer.replay.sampler.uses_td_errors:  # each draw depends on the update before
            most = 1
        self._updates_at_once = next(n for n in range(most, 0, -1) if self.config.replay.updates % n == 0)
        return self._buffer.arrays()

    def close(self) -> None:
        vars(self).pop("_buffer", None)

    def save(self) -> dict[str, np.ndarray]:
        self._buffer.save()
        return self._buffer.arrays()

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self._buffer.restore(arrays)

    @functools.partial(jax.jit, static_argnums=0)
    def choose(self, params: Params, worlds: Worlds, key: jax.Array, exploration: Exploration) -> Choice:
        seen = self.inputs(params, worlds.obs)
        exploring = self._algorithm.explore(self.networks, params, seen, Noise(key), exploration.epsilon)
        return Choice(jnp.where(exploration.enabled, exploring, self.networks.greedy(params, seen)))

    def experience(self, env: mjxsim.Env, params: Params, before: Worlds, choice: Choice, step: mjxsim.Step) -> Rows:
        if step.final_obs is None:
            return {}
        step = dataclasses.replace(step, final_obs=self.inputs.shrink(step.final_obs))
        return rows_of(env, before.state, self.inputs.shrink(before.obs), choice.action, step)

    def _exploration(self, iteration: int) -> Exploration:
        epsilon = max(1 - iteration / self.config.learner.iterations / _EXPLORATION_FRACTION, 0.0)
        # With a recording, the worlds only show how the policy is doing.
        return Exploration(enabled=self._online, epsilon=epsilon)

    def _learn(self, learner: Learner, experience: Rows, key: jax.Array, iteration: int) -> tuple[Learner, Stats]:
        config = self.config
        replay = self._buffer.replay
        if self._online:
            replay.extend(_flatten_steps(experience))
        if not replay.ready:
            return learner, {}

        rng = np.random.default_rng([config.learner.seed, iteration])
        history: list[Stats] = []
        for first in range(0, config.replay.updates, self._updates_at_once):
            positions, batches = replay.sample(rng, config.replay.batch, self._updates_at_once)
            batches = devices.place(batches, config.learner.worlds, shared=not self._splits_evenly)
            learner, stats, td_errors = self._update(learner, batches, self.replicate(key), first)
            if replay.sampler.uses_td_errors:
                replay.sampler.update_priorities(positions.ravel(), np.ravel(devices.fetch(td_errors)))
            # Waiting for the call before keeps the queue short: a long one holds memory, and can stall CPU devices.
            if history:
                history[-1] = jax.device_get(history[-1])
            history.append(stats)
        return learner, jax.tree.map(lambda *values: np.mean(values), *jax.device_get(history))

    def update(self, learner: Learner, batches: Batch, key: jax.Array, first: int) -> tuple[Learner, Stats, jax.Array]:
        """Take an update for each of `batches` (rows, updates, ...). This is the pure function that is compiled.

        Returns:
            The learner, and for each update its statistics and each row's TD error.
        """

        def step(learner: Learner, inputs: PyTree) -> tuple[Learner, PyTree]:
            batch, number = inputs
            return self._descend(learner, batch, jax.random.fold_in(key, number))

        batches = jax.tree.map(lambda x: x.swapaxes(0, 1), batches)
        learner, (stats, td_errors) = jax.lax.scan(step, learner, (batches, first + jnp.arange(len(batches.reward))))
        return learner, stats, td_errors

    def _descend(self, learner: Learner, batch: Batch, key: jax.Array) -> tuple[Learner, tuple[Stats, jax.Array]]:
        """Take one step of the optimiser and of the target networks."""
        batch = zero_non_finite(stack_frames(batch))
        untrained = self.inputs.track(learner.params, self.inputs.vectors(batch.obs))
        obs_key, next_key = jax.random.split(jax.random.fold_in(key, _SHIFTING))
        batch = batch._replace(
            obs=self.inputs(untrained, self.inputs.shift(obs_key, batch.obs)),
            next_obs=self.inputs(untrained, self.inputs.shift(next_key, batch.next_obs)),
        )
        params = learned(learner.params)
        target = learner.optimizer["target"]

        def loss(params: Params) -> tuple[jax.Array, tuple[Stats, jax.Array]]:
            return self._algorithm.total(
                self.networks, params, target, batch, Noise(key), self.config.learner.gamma, self._online
            )

        grads, (stats, td_errors) = jax.grad(loss, has_aux=True)(params)
        updates, adam_state = self._optimizer.update(grads, learner.optimizer["adam"], params)
        params = apply_updates(params, updates)
        optimizer = {"adam": adam_state, "target": optax.incremental_update(params, target, _TAU)}

        stats["grad_norm"] = optax.tree.norm(grads)
        if "alpha_loss" in stats:
            stats["alpha"] = jnp.exp(params["log_alpha"])
        return Learner(params | untrained, optimizer), (stats, jnp.where(batch.weight > 0, td_errors, 0))


def _flatten_steps(steps: Rows) -> Rows:
    """Return columns (time, worlds, ...) as rows in the order of their positions. On a CPU they come to the host."""
    if jax.default_backend() == "cpu":
        steps = devices.fetch(steps)
    return {name: column.reshape(-1, *column.shape[2:]) for name, column in steps.items()}


def _optimizer(config: Config, policy_delay: int) -> optax.GradientTransformation:
    """Make one Adam for the actor, which steps once in `policy_delay` updates, and one for everything else."""
    updates = config.learner.iterations * config.replay.updates

    def adam(steps: int) -> optax.GradientTransformation:
        return optax.adam(
            optax.cosine_decay_schedule(config.learner.learning_rate, max(steps, 1), _FINAL_RATE_FRACTION)
        )

    def labels(params: Params) -> dict[str, str]:
        return {name: "actor" if name == "actor" else "rest" for name in params}

    actor = adam(updates // policy_delay)
    if policy_delay > 1:
        actor = optax.MultiSteps(actor, policy_delay).gradient_transformation()
    return optax.partition({"actor": actor, "rest": adam(updates)}, labels)
