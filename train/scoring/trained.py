"""Playing numbered episodes with a run's policy, greedily, in the compiled rollout that trained it."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np

import mjxsim
from render.support import devices
from render.support.waiting import waiting
from train.exchange.episodes import Arrays, Episode, conditions, episode_keys
from train.loops.base import Loop
from train.loops.health import require_room
from train.loops.meters import EpisodeSteps, Timers
from train.loops.rollout import Exploration
from train.loops.video import Poses
from train.networks import Params


class Batch(NamedTuple):
    """Rollouts from a reset, until an episode has ended in every world. Arrays are (time, worlds, ...)."""

    numbers: list[int]  # of the episodes that were asked for, in the first worlds
    steps: EpisodeSteps
    traces: Arrays
    poses: Poses
    conditions: Arrays  # (worlds, ...)

    def episodes(self) -> Iterator[Episode]:
        """Each world's first, so that short episodes count no more than long ones."""
        steps = self.steps
        flags = {"success": steps.success, "invalid": steps.invalid, "contact_overflow": steps.contact_overflow}
        for world, number in enumerate(self.numbers):
            last = int(steps.ended[:, world].argmax())
            require_room(steps.contact_overflow[last, world], steps.overflow[:last, world])
            yield Episode(
                number=number,
                steps={name: trace[: last + 1, world] for name, trace in self.traces.items()},
                conditions={name: array[world] for name, array in self.conditions.items()},
                info={name: float(entry[last, world]) for name, entry in (flags | steps.info).items()},
            )


class TrainedPlayer:
    """A run's policy in an environment.

    Attributes:
        poses: Those of the first batch that was played, for a video.
    """

    poses: Poses

    def __init__(self, env: mjxsim.Env, loop: Loop, params: Params, seed: int = 0) -> None:
        self._rollout = loop.rollout_in(env)
        self._params = params
        self._seed = seed
        self._step_keys = jax.random.split(jax.random.key(seed), loop.config.rollout)

    def play(self, numbers: Iterable[int]) -> Iterator[Episode]:
        """The episodes of these numbers."""
        waiting_numbers = iter(numbers)
        for count in itertools.count():
            chosen = list(itertools.islice(waiting_numbers, self._rollout.env.sim.worlds))
            if not chosen:
                return
            batch = self.play_batch(chosen)
            if count == 0:
                self.poses = batch.poses
            yield from batch.episodes()

    def play_batch(self, numbers: list[int]) -> Batch:
        """Worlds that are left over take the numbers that follow."""
        count = self._rollout.env.sim.worlds
        following = range(max(numbers) + 1, max(numbers) + 1 + count - len(numbers))
        with waiting(f"scoring, from episode {numbers[0] + 1}"):
            worlds = self._rollout.reset(episode_keys(self._seed, [*numbers, *following]))
            drawn = devices.fetch(conditions(worlds.state))
            pieces = []
            ended = np.zeros(count, bool)
            while not ended.all():
                worlds, steps = self._rollout(self._params, worlds, self._step_keys, Exploration(False), Timers())
                pieces.append(devices.fetch((steps.episodes, steps.traces, steps.poses)))
                ended |= pieces[-1][0].ended.any(0)
        whole = jax.tree.map(lambda *arrays: np.concatenate(arrays), *pieces)
        length = whole[0].ended.argmax(0).max() + 1
        episodes, traces, poses = jax.tree.map(lambda array: array[:length], whole)
        return Batch(numbers, episodes, traces, poses, drawn)
