"""Numbered episodes. Each one's start follows from the seed and its number, whoever plays it in whatever batch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

import mjxsim
from render.common import devices
from train.loop.health import require_room
from train.loop.metrics import EpisodeSteps
from train.loop.rollout import Exploration, Rollout
from train.replay import finals

MODEL_PREFIX = "physics/model/"  # of `EnvState.to_arrays`, as the next three are
VISIBLE_PREFIX = "look/visible/"
COLOR_PREFIX = "look/color/"
MEMORY_PREFIX = "task/memory"

Arrays = dict[str, np.ndarray]


class Episode(NamedTuple):
    """One whole episode.

    Attributes:
        number: Which it is.
        steps: Arrays (steps, ...): a rollout's `traces`, and if it is recorded, the recorder's columns.
        conditions: What was drawn at random for it: fields of the model and the look, as `EnvState.to_arrays` has them.
        info: The scalars of its last step's info.
        final_obs: The observation after its last step, if time ran out and the recorder keeps that.
        scene: Which of several scenes it was in, from 0; None if there is one.
    """

    number: int
    steps: Arrays
    conditions: Arrays
    info: dict[str, float]
    final_obs: Mapping[str, np.ndarray] = MappingProxyType({})
    scene: int | None = None

    @property
    def length(self) -> int:
        return len(self.steps["reward"])


class _Unfinished(NamedTuple):
    number: int
    conditions: Arrays
    pieces: list[Arrays]  # of its steps, one from each rollout


def play(
    rollout: Rollout, params: PyTree, seed: int, numbers: Iterable[int], is_recorded: bool = False
) -> Iterator[Episode]:
    """Play the episodes of these numbers without exploration, and yield each as it ends.

    Args:
        rollout: The environment, and who acts in it.
        params: Its collector's.
        seed: With its number, decides an episode.
        numbers: Whenever half of the worlds are idle, those take the next.
        is_recorded: Whether the collector's experience is columns for the episodes to keep.

    Raises:
        UserError: If the physics or a camera had no room for something.
    """
    count = rollout.env.sim.worlds
    step_keys = jax.random.split(jax.random.key(seed), rollout.length)
    queued = iter(numbers)
    playing: dict[int, _Unfinished] = {}  # by world
    worlds = None
    while True:
        idle = [world for world in range(count) if world not in playing]
        begun = dict(zip(idle, queued, strict=False)) if 2 * len(idle) >= count else {}
        if begun:
            fresh = rollout.reset(episode_keys(seed, [begun.get(world, 0) for world in range(count)]))
            worlds = (
                rollout.select(devices.place(np.isin(range(count), idle), count), fresh, worlds) if playing else fresh
            )
            drawn = devices.fetch(conditions(fresh.state))
            playing |= {world: _Unfinished(number, _at(world, drawn), []) for world, number in begun.items()}
        if worlds is None or not playing:
            return

        worlds, steps = rollout(params, worlds, step_keys, Exploration(enabled=False))
        outcomes, columns = devices.fetch((steps.episodes, (steps.experience if is_recorded else {}) | steps.traces))
        last_obs = {
            name.removeprefix(finals.PREFIX): columns.pop(name)
            for name in list(columns)
            if name.startswith(finals.PREFIX)
        }
        for world, (number, own_conditions, pieces) in list(playing.items()):
            ended = outcomes.ended[:, world]
            last = int(ended.argmax()) if ended.any() else len(ended)
            pieces.append(_at(np.s_[: last + 1, world], columns))
            # The pictures of an episode's last step are the next episode's.
            require_room(outcomes.contact_overflow[: last + 1, world], outcomes.overflow[:last, world])
            if ended.any():
                del playing[world]
                joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in columns}
                final_obs = _at((last, world), last_obs) if outcomes.truncated[last, world] else {}
                yield Episode(number, joined, own_conditions, _info(outcomes, (last, world)), final_obs)


def play_in_each(rollouts: Sequence[Rollout], params: PyTree, seed: int, numbers: Iterable[int]) -> Iterator[Episode]:
    """Play as `play` does, with the rollouts of one or more scenes. The episodes' numbers go round the scenes."""
    numbers = list(numbers)
    for scene, rollout in enumerate(rollouts):
        for episode in play(rollout, params, seed, [number for number in numbers if number % len(rollouts) == scene]):
            yield episode._replace(scene=scene if len(rollouts) > 1 else None)


def episode_keys(seed: int, numbers: Sequence[int]) -> jax.Array:
    return _keys(np.uint32(seed), np.array(numbers, np.uint32))


@jax.jit
def _keys(seed: jax.Array, numbers: jax.Array) -> jax.Array:
    return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), numbers)


def conditions(state: mjxsim.EnvState) -> dict[str, Any]:
    """Gather `Episode.conditions` of every world, as arrays (worlds, ...)."""
    prefixes = (MODEL_PREFIX, VISIBLE_PREFIX, COLOR_PREFIX)
    return {name: array for name, array in state.to_arrays().items() if name.startswith(prefixes)}


def _at(index: Any, arrays: Mapping[str, Any]) -> Arrays:
    return {name: array[index] for name, array in arrays.items()}


def _info(outcomes: EpisodeSteps, index: tuple[int, int]) -> dict[str, float]:
    flags = {"success": outcomes.success, "invalid": outcomes.invalid, "contact_overflow": outcomes.contact_overflow}
    return {name: float(entry[index]) for name, entry in (flags | outcomes.info).items()}
