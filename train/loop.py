"""What the on-policy loop and the replay loop have in common."""

import abc
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax

import mjxsim
from mjxsim.physics import devices
from render import memory
from train.config import Config
from train.gradients import Learner
from train.meters import Episodes, Timers, memory_mib
from train.networks import Obs

_ACTIVATIONS = 14  # bytes that XLA plans for a gradient pass, for each byte of picture


class Progress(NamedTuple):
    """Everything that the next iteration depends on, but for a replay buffer."""

    learner: Learner
    state: mjxsim.EnvState
    obs: Obs
    totals: Any  # of each world's episode so far


class Loop(abc.ABC):
    """Worlds are split between devices, and each device holds a copy of the learner."""

    def __init__(self, env: mjxsim.Env, config: Config) -> None:
        self.env, self.config = env, config

    @abc.abstractmethod
    def init(self, key: jax.Array, obs: Obs) -> Learner: ...

    @abc.abstractmethod
    def greedy(self, params: Any, obs: Obs) -> jax.Array:
        """Each world's action, without exploring."""

    @abc.abstractmethod
    def actor(self, params: Any) -> tuple[Any, Any]:
        """The actor's parameters, and how its outputs become an action: "clip", "tanh", or a table of choices."""

    @abc.abstractmethod
    def _advance(self, progress: Progress, iteration: int, episodes: Episodes, timed: Timers) -> tuple[Progress, Any]:
        """Take `rollout` steps in every world and learn. Returns the learner's statistics too."""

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

    def start(self) -> Progress:
        worlds_key, network_key, _ = self._keys()
        state, obs = self.env.reset(worlds_key)
        return Progress(self.replicate(self.init(network_key, obs)), state, obs, Episodes.blank(self.config.worlds))

    def iterate(self, progress: Progress, iteration: int, timed: Timers) -> tuple[Progress, dict[str, float]]:
        """One iteration, and its row of metrics."""
        began, episodes = time.perf_counter(), Episodes(progress.totals)
        count = self.config.worlds * self.config.rollout
        progress, stats = self._advance(progress, iteration, episodes, timed)
        row = {"step": (iteration + 1) * count} | {f"train/{name}": float(value) for name, value in stats.items()}
        row |= episodes.report() | timed.report()
        row |= {"perf/steps_per_second": count / (time.perf_counter() - began), "perf/memory_mib": memory_mib()}
        if row["rollout/overflow"]:
            warnings.warn("the renderer overflowed; give the task's cameras a larger capacity", stacklevel=1)
        if row["rollout/contact_overflow"]:
            warnings.warn("physics dropped contacts; raise nconmax and njmax in the scene's <size>", stacklevel=1)
        return progress._replace(totals=episodes.totals), row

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
