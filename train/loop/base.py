"""Training loop's base class: one iteration is a rollout, an update and a row of metrics."""

import abc
import functools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

import mjxsim
from render.common import devices, memory
from train.algorithms.gradients import Learner, Stats, Tree
from train.config import Config
from train.loop.health import Health
from train.loop.metrics import EpisodeSteps, Timers, memory_mib, summarise
from train.loop.programs import BY_STEP_AND_WORLD, BY_WORLD, REPLICATED, Program
from train.loop.rollout import Choice, Exploration, Rollout, Worlds, interleave
from train.networks import Agent, Encoder, Nets, Obs, Params, actor_inputs
from train.networks.actor import Actor
from train.networks.inputs import Inputs

_ACTIVATION_BYTES = 14  # that XLA plans for a gradient pass, for each byte of picture
KEYPOINTS = Encoder()


class Progress(NamedTuple):
    """Everything that the next iteration depends on, but for a replay buffer."""

    learner: Learner
    scenes: tuple[Worlds, ...]  # the worlds of each


class _RunKeys(NamedTuple):
    """Random streams that a run's seed gives."""

    worlds: jax.Array
    network: jax.Array


class _IterationKeys(NamedTuple):
    update: jax.Array
    steps: jax.Array  # one for each step of the rollout


class Loop(abc.ABC):
    """Training loop. Worlds are split between devices, and each device holds a copy of the learner.

    Call `open`, then `start`, then `iterate` again and again.

    Args:
        envs: The environment in each scene. They take turns to collect, and the learner gets the steps of all.
        config: The run's flags.
        time_phases: Time the policy, physics and rendering apart, for which a rollout must go step by step.
        encoder: The encoder that `config.network.network` names.
    """

    needs_final_obs = False  # whether `experience` reads the observation from before a reset
    networks: Agent | Nets

    def __init__(
        self, envs: Sequence[mjxsim.Env], config: Config, time_phases: bool = False, encoder: Encoder = KEYPOINTS
    ) -> None:
        self.envs = list(envs)
        self.env = envs[0]  # which speaks for the task
        self.config = config
        self.inputs = Inputs(config.network.image_size, config.network.shift, config.network.normalize, encoder.frozen)
        self._health = Health()
        # Only a policy that is a program of its own can be run again bit for bit.
        self._stepwise = time_phases or config.learner.true_on_policy
        self.rollouts = [Rollout(env, self, config.learner.rollout, self._stepwise) for env in envs]
        self.rollout = self.rollouts[0]
        self._interleave = Program(
            interleave, "the rollout", config.learner.worlds, (BY_STEP_AND_WORLD,), BY_STEP_AND_WORLD, optimisation=0
        )
        self._init = Program(
            self.init, "the networks", config.learner.worlds, (REPLICATED, BY_WORLD), REPLICATED, optimisation=0
        )

    # What each kind of loop supplies.

    @abc.abstractmethod
    def _new_learner(self, key: jax.Array, seen: Obs) -> Learner:
        """Make a learner for observations that have passed through `inputs`."""

    @abc.abstractmethod
    def choose(self, params: Params, worlds: Worlds, key: jax.Array, exploration: Exploration) -> Choice:
        """Choose each world's action in a rollout."""

    @abc.abstractmethod
    def experience(self, env: mjxsim.Env, params: Params, before: Worlds, choice: Choice, step: mjxsim.Step) -> PyTree:
        """Gather the data that the learner needs from one step of every world."""

    @abc.abstractmethod
    def _exploration(self, iteration: int) -> Exploration:
        """Find how this iteration's rollout explores."""

    @abc.abstractmethod
    def _learn(self, learner: Learner, experience: PyTree, key: jax.Array, iteration: int) -> tuple[Learner, Stats]:
        """Update the learner, given a rollout's experience (time, worlds, ...)."""

    @abc.abstractmethod
    def open(self, folder: Path) -> dict[str, np.ndarray]:
        """Make ready to train in a run's folder. Returns the loop's own arrays, which checkpoints are to hold."""

    def save(self) -> dict[str, np.ndarray]:
        """Write the files that lie beside the checkpoints, and return the current value of the arrays of `open`."""
        return {}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:  # noqa: B027
        """Go back to the moment at which `save` returned these arrays."""

    def close(self) -> None:  # noqa: B027
        """Free what `open` took. The loop can still act and be scored."""

    def _compile_update_soon(self, learner: Learner, experience: PyTree, key: jax.Array) -> None:  # noqa: B027
        """Begin compiling the update for arguments of these shapes."""

    def with_parameters(self, learner: Learner, params: Params) -> Learner:
        """Make a new learner that starts from other parameters."""
        return learner._replace(params=params)

    # What all loops share.

    @functools.cached_property
    def actor(self) -> Actor:
        return Actor(actor_inputs(self.env.observation_spec), self.inputs, self.networks)

    def init(self, key: jax.Array, obs: Obs) -> Learner:
        """Make a new learner for observations like these."""
        fixed = self.inputs.init(key, obs)
        first = jnp.ones(len(next(iter(obs.values()))), bool)
        learner = self._new_learner(key, self.actor.see(fixed, obs, self.start_carry(len(first)), first))
        return learner._replace(params=learner.params | fixed)

    def parameter_shapes(self) -> Params:
        """Return the parameters, with a shape and dtype in place of each array."""
        key = jax.eval_shape(jax.random.key, 0)
        return self._init.result_shapes(key, self.rollout.shapes_of_worlds().obs).params

    def start_carry(self, worlds: int) -> jax.Array | None:
        return self.actor.start_carry(worlds)

    def compile_soon(self) -> None:
        """Begin compiling an iteration, so that it goes on while the worlds are reset."""
        keys = self._iteration_keys(0)
        learner = self._init.result_shapes(keys.update, self.rollout.shapes_of_worlds().obs)
        experience = [rollout.compile_soon(learner.params, keys.steps).experience for rollout in self.rollouts]
        self._compile_update_soon(learner, jax.eval_shape(interleave, experience), keys.update)

    def start(self) -> Progress:
        """Make new episodes and a new learner, from the run's seed."""
        keys = self._run_keys()
        world_keys = jax.random.split(keys.worlds, self.config.learner.worlds)
        count = len(self.rollouts)
        scenes = tuple(rollout.reset(world_keys[scene::count]) for scene, rollout in enumerate(self.rollouts))
        learner = self._init(self.replicate(keys.network), scenes[0].obs)
        return Progress(learner, scenes)

    def iterate(self, progress: Progress, iteration: int, timed: Timers) -> tuple[Progress, dict[str, float]]:
        """Run one iteration, and its row of metrics."""
        began = time.perf_counter()
        keys = self._iteration_keys(iteration)
        scenes, experience, episodes = self._collect(progress, keys.steps, self._exploration(iteration), timed)
        learner, stats = timed("update", self._learn, progress.learner, experience, keys.update, iteration)
        stats, episodes = devices.fetch((stats, episodes))

        transitions = self.config.learner.worlds * self.config.learner.rollout
        row: dict[str, float] = {"step": (iteration + 1) * transitions}
        row |= {f"train/{name}": float(value) for name, value in stats.items()}
        row |= summarise(episodes)
        row |= timed.report()
        row["perf/steps_per_second"] = transitions / (time.perf_counter() - began)
        row["perf/memory_mib"] = memory_mib()
        self._health.check(iteration * transitions, episodes, stats)
        return Progress(learner, scenes), row

    def _collect(
        self, progress: Progress, keys: jax.Array, exploration: Exploration, timed: Timers
    ) -> tuple[tuple[Worlds, ...], PyTree, EpisodeSteps]:
        """Take a rollout in each scene. Returns their worlds, and the experience and the episodes of all."""
        scenes = []
        collected = []
        for scene, (rollout, before) in enumerate(zip(self.rollouts, progress.scenes, strict=True)):
            own_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, scene) if scene else keys
            after, steps = rollout(progress.learner.params, before, own_keys, exploration, timed)
            scenes.append(after)
            collected.append((steps.experience, steps.episodes))
        experience, episodes = collected[0] if len(collected) == 1 else self._interleave(collected)
        return tuple(scenes), experience, episodes

    def replicate(self, tree: Tree) -> Tree:
        """Make a copy of `tree` on each device that holds worlds."""
        return devices.place(tree, self.config.learner.worlds, shared=True)

    def rollout_in(self, env: mjxsim.Env) -> Rollout:
        """Give this policy's rollout in `env`. For any but the loop's own, that is a new program to compile."""
        own = (rollout for rollout, its_env in zip(self.rollouts, self.envs, strict=True) if its_env is env)
        return next(own, None) or Rollout(env, self, self.rollout.length, self._stepwise)

    def _require_memory(self, stored: int, in_gradient: int, remedy: str) -> None:
        """Refuse if `stored` observations cannot fit beside a gradient pass over `in_gradient` of them."""
        obs_bytes = self._observation_bytes()
        # The overhead counts, because XLA aborts the process if one device runs out while the others wait for it.
        overhead = memory.overhead() * jax.process_count()
        needed = obs_bytes * (stored + _ACTIVATION_BYTES * in_gradient) + overhead
        what = f"learning from observations of {obs_bytes / 2**10:,.0f} KiB"
        memory.require(needed, what, f"use smaller pictures, or {remedy}")

    def _observation_bytes(self) -> int:
        """Count one world's bytes, once its pictures have been averaged down."""
        obs = jax.eval_shape(self.inputs.shrink, self.rollout.shapes_of_worlds().obs)
        return sum(entry.size * entry.dtype.itemsize for entry in obs.values()) // self.env.sim.worlds

    def _run_keys(self) -> _RunKeys:
        return _keys(self.config.learner.seed, 0, self.config.learner.rollout)[0]

    def _iteration_keys(self, iteration: int) -> _IterationKeys:
        return _keys(self.config.learner.seed, iteration, self.config.learner.rollout)[1]


@functools.partial(jax.jit, static_argnames="steps")
def _keys(seed: int, iteration: int, steps: int) -> tuple[_RunKeys, _IterationKeys]:
    """Derive keys from the seed and the iteration's number alone, so that a resumed run repeats an unbroken one."""
    worlds, network, iterations = jax.random.split(jax.random.key(seed), 3)
    keys = jax.random.split(jax.random.fold_in(iterations, iteration), 1 + steps)
    return _RunKeys(worlds, network), _IterationKeys(update=keys[0], steps=keys[1:])
