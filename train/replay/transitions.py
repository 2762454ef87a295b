"""Steps as rows, and rows as transitions.

Position p + worlds is the step after position p. Each frame is stored once: the next observation is the next step's,
and a stack of frames is put together when it is drawn.
"""

from collections.abc import Collection
from typing import Any

import jax
import numpy as np

import mjxsim
from render.support import devices
from train.algorithms.common import Batch
from train.networks import Obs
from train.replay.samplers import Uniform
from train.replay.storage import Ring, Rows

OBS = "obs/"


def stacked_names(env: mjxsim.Env, entries: Collection[str]) -> list[str]:
    """Those entries of an observation that hold several frames."""
    return [name for name in env.cameras if name in entries and env.frame_stack > 1]


def rows_of(env: mjxsim.Env, state: mjxsim.EnvState, obs: Obs, action: jax.Array, step: mjxsim.Step) -> Rows:
    """One step of every world, from the state and the observation before it."""
    newest = {name: obs[name][..., -obs[name].shape[-1] // env.frame_stack :] for name in stacked_names(env, obs)}
    return {OBS + name: x for name, x in (obs | newest).items()} | {
        "action": action,
        "reward": step.reward,
        "terminated": step.terminated,
        "truncated": step.truncated,
        "invalid": step.info["invalid"],
        "success": step.info["success"],
        "age": state.steps,
    }


class Replay:
    def __init__(self, ring: Ring, worlds: int, stacks: dict[str, int]) -> None:
        """`stacks` says how many frames those entries of the observation hold that have more than one."""
        self.ring, self.worlds, self._stacks = ring, worlds, stacks
        self.ages, self._usable = np.zeros(ring.capacity, np.int32), np.zeros(ring.capacity, bool)
        self.sampler = Uniform(ring.capacity)

    @property
    def ready(self) -> bool:
        """Whether there is something to draw, or else no hope of it."""
        return self.sampler.ready() or self.ring.written >= self.ring.capacity

    def extend(self, rows: Rows) -> None:
        self.ring.extend(rows if jax.process_count() == 1 else devices.fetch(rows))
        age, truncated = devices.fetch((rows["age"], rows["truncated"]))
        slots = np.arange(self.ring.written - len(age), self.ring.written) % self.ring.capacity
        # What followed a truncated step is not stored, so nothing can be learned from it.
        self.ages[slots], self._usable[slots] = age, ~truncated
        history = (max(self._stacks.values(), default=1) - 1) * self.worlds if self.ring.oldest else 0
        self.sampler.allow(self.ring.oldest + history, self.ring.written - self.worlds)

    def sample(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, Batch]:
        positions = self.sampler.draw(rng, count)
        weight = self.sampler.weights(positions) * self._usable[positions % self.ring.capacity]
        weight /= weight.max() or 1
        own = self.ring.take(positions, ["action", "reward", "terminated"])
        obs, next_obs = self._obs(positions), self._obs(positions + self.worlds)
        return positions, Batch(obs=obs, next_obs=next_obs, weight=weight, **own)

    def _obs(self, positions: np.ndarray) -> dict[str, Any]:
        """A stacked entry is a list of its frames, the oldest first, for `stacked` to join on the device."""
        names = [name.removeprefix(OBS) for name in self.ring.names if name.startswith(OBS)]
        ages = self.ages[positions % self.ring.capacity]

        def take(name: str, back: int) -> Any:
            return self.ring.take(positions - self.worlds * np.minimum(back, ages), [OBS + name])[OBS + name]

        return {
            name: [take(name, back) for back in reversed(range(self._stacks[name]))]
            if name in self._stacks
            else take(name, 0)
            for name in names
        }


def stacked(batch: Batch) -> Batch:
    def join(frames: Any) -> Any:
        if not isinstance(frames, list):
            return frames
        return jax.numpy.concatenate([frame.reshape(*frame.shape[:3], -1) for frame in frames], 3)

    obs, next_obs = ({name: join(x) for name, x in own.items()} for own in (batch.obs, batch.next_obs))
    return batch._replace(obs=obs, next_obs=next_obs)
