"""Transitions: from an environment's steps to rows, and from rows to a learner's batches.

Position p + worlds is the step after position p. Each frame is stored once: the next observation is the next step's
unless time ran out, and a stack of frames is put together when it is drawn.
"""

from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from render.common import devices
from train.algorithms.common import Batch
from train.networks import Obs
from train.replay import finals
from train.replay.samplers import Uniform
from train.replay.storage import Ring, Rows

OBS_PREFIX = "obs/"  # of the columns that hold the observation's entries


class Drawn(NamedTuple):
    positions: np.ndarray
    batch: Batch  # a stacked entry is a list of its frames, the oldest first, until `stack_frames` joins them


def stacked_names(env: mjxsim.Env, entries: Collection[str]) -> list[str]:
    """List those entries of an observation that hold several frames."""
    if env.frame_stack == 1:
        return []
    return [name for name in env.cameras if name in entries]


def newest_frames(env: mjxsim.Env, obs: Obs) -> Obs:
    """Take an observation with only the newest frame of each stack."""
    channels = {name: obs[name].shape[-1] // env.frame_stack for name in stacked_names(env, obs)}
    return obs | {name: obs[name][..., -count:] for name, count in channels.items()}


def rows_of(env: mjxsim.Env, state: mjxsim.EnvState, obs: Obs, action: jax.Array, step: mjxsim.Step) -> Rows:
    """Make each world's row from a step, and the state and observation before it. These are a recording's columns."""
    assert step.final_obs is not None
    rows: Rows = {}
    for prefix, entries in ((OBS_PREFIX, obs), (finals.PREFIX, step.final_obs)):
        rows |= {prefix + name: entry for name, entry in newest_frames(env, entries).items()}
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
    """Ring of rows and a sampler, which together give batches of transitions.

    Args:
        ring: The storage.
        worlds: The rows that one step adds.
        frame_stacks: The number of frames in each entry of the observation that has more than one.
        max_steps: The length of an episode that times out.

    Attributes:
        ages: For each slot, the steps that its episode had taken before it.
        sampler: Uniform, unless it is replaced before the first rows come.
    """

    def __init__(self, ring: Ring, worlds: int, frame_stacks: dict[str, int], max_steps: int) -> None:
        self.ring = ring
        self.worlds = worlds
        self.ages = np.zeros(ring.capacity, np.int32)
        self.sampler = Uniform(ring.capacity)
        self._frame_stacks = frame_stacks
        self._truncated = np.ones(ring.capacity, bool)
        self._finals = finals.Finals(ring, worlds, max_steps)

    @property
    def ready(self) -> bool:
        """Whether to sample: there is something to draw, or the ring is full and the sampler should say why not."""
        return self.sampler.ready() or self.ring.written >= self.ring.capacity

    def extend(self, rows: Rows) -> None:
        """Add whole steps of every world."""
        ring = self.ring
        if jax.process_count() > 1:
            rows = devices.fetch(rows)
        final_columns = {name: column for name, column in rows.items() if name.startswith(finals.PREFIX)}
        ring.extend({name: column for name, column in rows.items() if name not in final_columns})
        flags = devices.fetch({name: rows[name] for name in ("age", "truncated", "invalid")})
        positions = np.arange(ring.written - len(flags["age"]), ring.written)
        self.ages[positions % ring.capacity] = flags["age"]
        self._truncated[positions % ring.capacity] = flags["truncated"]
        if final_columns:
            self._finals.add(positions, final_columns, finals.timed_out(flags))

        first = ring.oldest
        if first > 0:  # the earlier frames of the oldest rows' stacks have been overwritten
            frames = max(self._frame_stacks.values(), default=1)
            first += (frames - 1) * self.worlds
        stop = ring.written - self.worlds  # the newest step has no next observation yet
        self.sampler.allow(first, stop)

    def rows(self, positions: np.ndarray) -> Rows:
        """Take the rows at these positions, as `extend` takes them."""
        return self.ring.take(positions) | self._finals.take(positions)

    def sample(self, rng: np.random.Generator, count: int, batches: int = 1) -> Drawn:
        """Draw several batches at once. Every array is (count, batches, ...)."""
        drawn = [self.sampler.draw(rng, count) for _ in range(batches)]
        positions = np.stack(drawn, axis=1)
        has_final = self._finals.holds(positions)
        # What followed any other truncated step is not known, so nothing can be learned from it.
        unknown = self._truncated[positions % self.ring.capacity] & ~has_final
        weight = np.where(unknown, 0, np.stack([self.sampler.weights(one) for one in drawn], axis=1))
        weight /= np.maximum(weight.max(0), np.finfo(np.float32).tiny)

        obs = self._observations(positions)
        next_obs = self._next_frames(positions, has_final)
        for name in self._frame_stacks:
            next_obs[name] = [*obs[name][1:], next_obs[name]]
        rows = self.ring.take(positions, ["action", "reward", "terminated"])
        batch = Batch(obs, rows["action"], rows["reward"], rows["terminated"], next_obs, weight)  # type: ignore[arg-type]
        return Drawn(positions, batch)

    def _observed(self) -> list[str]:
        return [column.removeprefix(OBS_PREFIX) for column in self.ring.names if column.startswith(OBS_PREFIX)]

    def _frames(self, name: str, positions: np.ndarray) -> jax.Array | np.ndarray:
        return self.ring.take(positions, [OBS_PREFIX + name])[OBS_PREFIX + name]

    def _observations(self, positions: np.ndarray) -> Rows:
        ages = self.ages[positions % self.ring.capacity]
        obs: Rows = {}
        for name in self._observed():
            # An episode's first frame stands in for those before it.
            steps_back = [np.minimum(back, ages) for back in reversed(range(self._frame_stacks.get(name, 1)))]
            frames = [self._frames(name, positions - self.worlds * back) for back in steps_back]
            obs[name] = frames if name in self._frame_stacks else frames[0]
        return obs

    def _next_frames(self, positions: np.ndarray, has_final: np.ndarray) -> Rows:
        frames = {name: self._frames(name, positions + self.worlds) for name in self._observed()}
        if not has_final.any():
            return frames
        final = self._finals.take(positions)
        return {name: finals.where(has_final, final[finals.PREFIX + name], frame) for name, frame in frames.items()}


def stack_frames(batch: Batch) -> Batch:
    """Return one of the drawn batches with each list of frames joined along the channels. Call it on the device."""

    def join(entry: jax.Array | list[jax.Array]) -> jax.Array:
        if not isinstance(entry, list):
            return entry
        return jnp.concatenate([frame.reshape(*frame.shape[:3], -1) for frame in entry], axis=3)

    return batch._replace(
        obs={name: join(entry) for name, entry in batch.obs.items()},
        next_obs={name: join(entry) for name, entry in batch.next_obs.items()},
    )
