"""What the on-policy loop and the replay loop have in common."""

import abc
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax

import mjxsim
from render.support import devices, memory
from train.algorithms.gradients import Learner
from train.config import Config
from train.loops.meters import Timers, memory_mib, summarise
from train.loops.programs import BY_WORLD, WHOLE, Program
from train.loops.rollout import Choice, Exploration, Rollout, Worlds
from train.networks import Obs

_ACTIVATIONS = 14  # bytes that XLA plans for a gradient pass, for each byte of picture

Stats = dict[str, jax.Array]


class Progress(NamedTuple):
    """Everything that the next iteration depends on, but for a replay buffer."""

    learner: Learner
    worlds: Worlds


class Loop(abc.ABC):
    """Worlds are split between devices, and each device holds a copy of the learner.

    Args:
        env: The worlds.
        config: The run's flags.
        time_phases: Time the policy, physics and rendering apart, for which a rollout must go step by step.
    """

    needs_final_obs = False

    def __init__(self, env: mjxsim.Env, config: Config, time_phases: bool = False) -> None:
        self.env = env
        self.config = config
        # Only a policy that is a program of its own can be run again bit for bit.
        self._stepwise = time_phases or config.true_on_policy
        self.rollout = Rollout(env, self, self._stepwise)
        self._init = Program(self.init, config.worlds, (WHOLE, BY_WORLD), WHOLE, seldom=True)

    @abc.abstractmethod
    def init(self, key: jax.Array, obs: Obs) -> Learner: ...

    @abc.abstractmethod
    def choose(self, params: Any, obs: Obs, key: jax.Array, exploration: Exploration) -> Choice:
        """Each world's action."""

    @abc.abstractmethod
    def experience(self, env: mjxsim.Env, before: Worlds, choice: Choice, step: mjxsim.Step) -> Any:
        """What is kept of one step of every world."""

    @abc.abstractmethod
    def greedy(self, params: Any, obs: Obs) -> jax.Array:
        """Each world's action, without exploring."""

    @abc.abstractmethod
    def actor(self, params: Any) -> tuple[Any, Any]:
        """The actor's parameters, and how its outputs become an action: "clip", "tanh", or a table of choices."""

    @abc.abstractmethod
    def _exploration(self, iteration: int) -> Exploration: ...

    @abc.abstractmethod
    def _learn(self, learner: Learner, experience: Any, key: jax.Array, iteration: int) -> tuple[Learner, Stats]:
        """Update the learner, given a rollout's experience (time, worlds, ...)."""

    @abc.abstractmethod
    def open(self, folder: Path) -> dict[str, Any]:
        """Make ready to train in a run's folder. Returns the arrays of its own that checkpoints are to hold."""

    def save(self) -> dict[str, Any]:
        """Write what is kept beside the checkpoints, and return those arrays as they are now."""
        return {}

    def restore(self, arrays: dict[str, Any]) -> None:  # noqa: B027
        """Go back to where `save` gave these."""

    def replicate(self, tree: Any) -> Any:
        return devices.place(tree, self.config.worlds, shared=True)

    def rollout_in(self, env: mjxsim.Env) -> Rollout:
        """For other worlds than the loop's own, that is a new program."""
        return self.rollout if env is self.env else Rollout(env, self, self._stepwise)

    def compile_soon(self) -> None:
        """Begin compiling an iteration, so that it goes on while the worlds are reset."""
        keys = self._iteration_keys(0)
        learner = self._init.result_shapes(keys[0], self.rollout.shapes_of_worlds().obs)
        steps = self.rollout.compile_soon(learner.params, keys[1:])
        self._compile_update_soon(learner, steps.experience, keys[0])

    def _compile_update_soon(self, learner: Learner, experience: Any, key: jax.Array) -> None:  # noqa: B027
        """For arguments of these shapes."""

    def start(self) -> Progress:
        worlds_key, network_key, _ = self._keys()
        worlds = self.rollout.reset(worlds_key)
        return Progress(self._init(self.replicate(network_key), worlds.obs), worlds)

    def iterate(self, progress: Progress, iteration: int, timed: Timers) -> tuple[Progress, dict[str, float]]:
        """One iteration, and its row of metrics."""
        began = time.perf_counter()
        keys = self._iteration_keys(iteration)
        exploration = self._exploration(iteration)
        worlds, steps = self.rollout(progress.learner.params, progress.worlds, keys[1:], exploration, timed)
        learner, stats = timed("update", self._learn, progress.learner, steps.experience, keys[0], iteration)
        stats, episodes = devices.fetch((stats, steps.episodes))

        count = self.config.worlds * self.config.rollout
        row = {"step": (iteration + 1) * count} | {f"train/{name}": float(value) for name, value in stats.items()}
        row |= summarise(episodes) | timed.report()
        row |= {"perf/steps_per_second": count / (time.perf_counter() - began), "perf/memory_mib": memory_mib()}
        if row["rollout/overflow"]:
            warnings.warn("the renderer overflowed; give the task's cameras a larger capacity", stacklevel=1)
        if row["rollout/contact_overflow"]:
            warnings.warn("physics dropped contacts; raise nconmax and njmax in the scene's <size>", stacklevel=1)
        return Progress(learner, worlds), row

    def _require_memory(self, held: int, learned: int, flags: str) -> None:
        """Refuse if `held` observations cannot fit beside a gradient pass over `learned` of them."""
        each = sum(spec.size * spec.dtype.itemsize for spec in self.env.observation_spec.values())
        what = f"learning from observations of {each / 2**10:,.0f} KiB"
        # The overhead counts, because XLA aborts the process if one device runs out while the others wait for it.
        needed = each * (held + _ACTIVATIONS * learned) + memory.overhead()
        memory.require(needed, what, f"use smaller pictures, or {flags}")

    def _keys(self) -> jax.Array:
        return jax.random.split(jax.random.key(self.config.seed), 3)

    def _iteration_keys(self, iteration: int) -> jax.Array:
        """One for learning, then one for each step."""
        return jax.random.split(jax.random.fold_in(self._keys()[2], iteration), self.config.rollout + 1)
