"""Numbered episodes. Each one's start follows from the seed and its number, whoever plays it in whatever batch."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import numpy as np

import mjxsim
from render.support.waiting import waiting
from train.loops.health import require_room
from train.loops.meters import own_scalars
from train.networks import Obs
from train.policy import Policy
from train.replay.transitions import OBS_PREFIX, newest_frames

STATE_FIELDS = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat")
MODEL_PREFIX = "physics/model/"  # of `EnvState.to_arrays`, as the next three are
VISIBLE_PREFIX = "look/visible/"
COLOR_PREFIX = "look/color/"
MEMORY_PREFIX = "task/memory"

Arrays = dict[str, np.ndarray]
Actor = Callable[[mjxsim.EnvState, Obs], jax.Array | np.ndarray]  # It gives the actions (worlds, action_size).


class Episode(NamedTuple):
    """One whole episode.

    Attributes:
        number: Which it is.
        steps: Arrays (steps, ...). From before each step: "sim/FIELD"; and if it is recorded, "obs/NAME" with the
            newest frame of any stack, and the task's memory. Then "action" as it was chosen, "applied" with any noise,
            "reward" and "success".
        conditions: What was drawn at random for it: fields of the model and the look, as `EnvState.to_arrays` has them.
        info: The scalars of its last step's info.
        final_obs: The observation after its last step, if time ran out and the environment gives that.
    """

    number: int
    steps: Arrays
    conditions: Arrays
    info: dict[str, float]
    final_obs: Mapping[str, np.ndarray] = MappingProxyType({})

    @property
    def length(self) -> int:
        return len(self.steps["reward"])


def expert_of(env: mjxsim.Env) -> Actor:
    return lambda state, _: env.expert(state)


def actor_of(policy: Policy, worlds: int) -> Actor:
    carry = policy.start(worlds)

    def act(state: mjxsim.EnvState, obs: Obs) -> jax.Array:
        nonlocal carry
        action, carry = policy(obs, carry, first=state.steps == 0)
        return action

    return act


def play(
    env: mjxsim.Env, actor: Actor, seed: int, numbers: Iterable[int], noise: float = 0.0, is_recorded: bool = False
) -> Iterator[Episode]:
    """The episodes of these numbers, as they end. A world whose episode has ended takes the next number.

    Args:
        env: The environment.
        actor: Chooses the actions.
        seed: With its number, decides an episode.
        numbers: There may be no end to them.
        noise: The standard deviation of the Gaussian noise that is added to each action.
        is_recorded: Whether to keep the observations and the task's memory.

    Raises:
        UserError: If the physics or a camera had no room for something.
    """
    queued = iter(numbers)
    playing = list(itertools.islice(itertools.chain(queued, itertools.repeat(None)), env.sim.worlds))
    rows: list[list[Arrays]] = [[] for _ in playing]
    with waiting("compiling the task"):
        state, obs = env.reset(episode_keys(seed, playing))
    while any(number is not None for number in playing):
        action = np.clip(np.asarray(actor(state, obs), np.float32), -1, 1)
        jitter = [
            _noise(seed, number or 0, len(past), env.action_size) for number, past in zip(playing, rows, strict=True)
        ]
        applied = np.clip(action + noise * np.array(jitter), -1, 1)
        last_state, step, row = take_step(env, state, obs if is_recorded else None, action, applied)

        ended = np.asarray(step.terminated | step.truncated)
        played = {world: number for world, number in enumerate(playing) if number is not None}
        for world in played:
            rows[world].append({name: column[world] for name, column in row.items()})
            if ended[world]:
                playing[world] = next(queued, None)
        state, step = env.observe(last_state, step, ended, episode_keys(seed, playing))
        obs = step.obs
        require_room_in(step, list(played))

        finished = [world for world in played if ended[world]]
        if finished:
            drawn, step = jax.device_get((conditions(last_state), step))
            for world in finished:
                yield finish(env, played[world], rows[world], drawn, step, world)
                rows[world] = []


def episode_keys(seed: int, numbers: Sequence[int | None]) -> jax.Array:
    return _keys(np.uint32(seed), np.array([number or 0 for number in numbers], np.uint32))


@jax.jit
def _keys(seed: jax.Array, numbers: jax.Array) -> jax.Array:
    return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), numbers)


def _noise(seed: int, number: int, step: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, number, step]).standard_normal(size, np.float32)


def take_step(
    env: mjxsim.Env, state: mjxsim.EnvState, recorded: Obs | None, action: np.ndarray, applied: np.ndarray
) -> tuple[mjxsim.EnvState, mjxsim.Step, Arrays]:
    """`env.act`, and a row of `Episode.steps` for each world. `recorded` is the observation, if it is to be kept."""
    row: dict[str, Any] = {f"sim/{name}": getattr(state.sim.data, name) for name in STATE_FIELDS}
    if recorded is not None:
        row = {OBS_PREFIX + name: entry for name, entry in newest_frames(env, jax.device_get(recorded)).items()} | row
        row |= {name: array for name, array in state.to_arrays().items() if name.startswith(MEMORY_PREFIX)}
    state, step = env.act(state, applied)
    row |= {"action": action, "applied": applied, "reward": step.reward, "success": step.info["success"]}
    return state, step, jax.device_get(row)


def require_room_in(step: mjxsim.Step, worlds: list[int]) -> None:
    """Refuse a step in which the physics or a camera dropped something in any of these worlds."""
    flags = [name for name in ("contact_overflow", "overflow") if name in step.info]
    require_room(**{name: np.asarray(step.info[name])[worlds] for name in flags})


def finish(env: mjxsim.Env, number: int, rows: list[Arrays], drawn: Arrays, step: mjxsim.Step, world: int) -> Episode:
    """A world's episode, from its rows, all worlds' `conditions` and their last step."""
    info = {name: step.info[name] for name in ("success", "invalid", "contact_overflow")} | own_scalars(step.info)
    final_obs = newest_frames(env, step.final_obs) if step.final_obs and step.truncated[world] else {}
    return Episode(
        number=number,
        steps={name: np.stack([row[name] for row in rows]) for name in rows[0]},
        conditions={name: np.asarray(array[world]) for name, array in drawn.items()},
        info={name: float(entry[world]) for name, entry in info.items()},
        final_obs={name: np.asarray(entry[world]) for name, entry in final_obs.items()},
    )


def conditions(state: mjxsim.EnvState) -> dict[str, Any]:
    """`Episode.conditions` of every world, as arrays (worlds, ...)."""
    prefixes = (MODEL_PREFIX, VISIBLE_PREFIX, COLOR_PREFIX)
    return {name: array for name, array in state.to_arrays().items() if name.startswith(prefixes)}
