"""Transitions: from an environment's steps to rows, and from rows to a learner's batches.

Position p + worlds is the step after position p. Each frame is stored once: the next observation is the next step's,
and a stack of frames is put together when it is drawn.
"""

from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from render.support import devices
from train.algorithms.common import Batch
from train.networks import Obs
from train.replay.samplers import Uniform
from train.replay.storage import Ring, Rows

OBS_PREFIX = "obs/"  # of the columns that hold the observation's entries


class Drawn(NamedTuple):
    positions: np.ndarray
    batch: Batch  # a stacked entry is a list of its frames, the oldest first, until `stack_frames` joins them


def stacked_names(env: mjxsim.Env, entries: Collection[str]) -> list[str]:
    """Those entries of an observation that hold several frames."""
    if env.frame_stack == 1:
        return []
    return [name for name in env.cameras if name in entries]


def rows_of(env: mjxsim.Env, state: mjxsim.EnvState, obs: Obs, action: jax.Array, step: mjxsim.Step) -> Rows:
    """A row for each world, from one step and the state and observation before it. These are a recording's columns."""
    rows = {OBS_PREFIX + name: entry for name, entry in obs.items()}
    for name in stacked_names(env, obs):
        channels = obs[name].shape[-1] // env.frame_stack
        rows[OBS_PREFIX + name] = obs[name][..., -channels:]  # the newest frame
    return rows | {
        "action": action,
        "reward": step.reward,
        "terminated": step.terminated,
        "truncated": step.truncated,
        "invalid": step.info["invalid"],
        "success": step.info["success"],
        "age": state.steps,
    }


class Replay:
    """A ring of rows and a sampler, which together give batches of transitions.

    Args:
        ring: The storage.
        worlds: The rows that one step adds.
        frame_stacks: The number of frames in each entry of the observation that has more than one.

    Attributes:
        ages: For each slot, the steps that its episode had taken before it.
        sampler: Uniform, unless it is replaced before the first rows come.
    """

    def __init__(self, ring: Ring, worlds: int, frame_stacks: dict[str, int]) -> None:
        self.ring = ring
        self.worlds = worlds
        self.ages = np.zeros(ring.capacity, np.int32)
        self.sampler = Uniform(ring.capacity)
        self._frame_stacks = frame_stacks
        self._truncated = np.ones(ring.capacity, bool)

    @property
    def ready(self) -> bool:
        """Whether to sample: there is something to draw, or the ring is full and the sampler should say why not."""
        return self.sampler.ready() or self.ring.written >= self.ring.capacity

    def extend(self, rows: Rows) -> None:
        """Add whole steps of every world."""
        ring = self.ring
        ring.extend(rows if jax.process_count() == 1 else devices.fetch(rows))
        ages, truncated = devices.fetch((rows["age"], rows["truncated"]))
        slots = np.arange(ring.written - len(ages), ring.written) % ring.capacity
        self.ages[slots] = ages
        self._truncated[slots] = truncated

        first = ring.oldest
        if first > 0:  # the earlier frames of the oldest rows' stacks have been overwritten
            frames = max(self._frame_stacks.values(), default=1)
            first += (frames - 1) * self.worlds
        stop = ring.written - self.worlds  # the newest step has no next observation yet
        self.sampler.allow(first, stop)

    def sample(self, rng: np.random.Generator, count: int) -> Drawn:
        positions = self.sampler.draw(rng, count)
        # What followed a truncated step is not stored, so nothing can be learned from it.
        truncated = self._truncated[positions % self.ring.capacity]
        weight = np.where(truncated, 0, self.sampler.weights(positions))
        if weight.any():
            weight /= weight.max()
        rows = self.ring.take(positions, ["action", "reward", "terminated"])
        batch = Batch(
            obs=self._observations(positions),
            action=rows["action"],
            reward=rows["reward"],
            terminated=rows["terminated"],
            next_obs=self._observations(positions + self.worlds),
            weight=weight,  # type: ignore[arg-type]
        )
        return Drawn(positions, batch)

    def _observations(self, positions: np.ndarray) -> Rows:
        ages = self.ages[positions % self.ring.capacity]

        def earlier(column: str, steps_back: int) -> jax.Array | np.ndarray:
            # An episode's first frame stands in for those before it.
            frame_positions = positions - self.worlds * np.minimum(steps_back, ages)
            return self.ring.take(frame_positions, [column])[column]

        obs: Rows = {}
        for column in self.ring.names:
            if not column.startswith(OBS_PREFIX):
                continue
            name = column.removeprefix(OBS_PREFIX)
            if name in self._frame_stacks:
                obs[name] = [earlier(column, steps_back) for steps_back in reversed(range(self._frame_stacks[name]))]
            else:
                obs[name] = earlier(column, 0)
        return obs


def stack_frames(batch: Batch) -> Batch:
    """A drawn batch with each list of frames joined along the channels. Call it on the device."""

    def join(entry: jax.Array | list[jax.Array]) -> jax.Array:
        if not isinstance(entry, list):
            return entry
        return jnp.concatenate([frame.reshape(*frame.shape[:3], -1) for frame in entry], axis=3)

    return batch._replace(
        obs={name: join(entry) for name, entry in batch.obs.items()},
        next_obs={name: join(entry) for name, entry in batch.next_obs.items()},
    )
