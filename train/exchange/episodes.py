"""Numbered episodes. Each one's start follows from the seed and its number, whoever plays it in whatever batch."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

import mjxsim
from train.loops.meters import own_scalars
from train.networks import Obs, actor_inputs
from train.networks.custom import Spec
from train.policy import Policy

STATE_FIELDS = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat")
MODEL_PREFIX = "physics/model/"  # of `EnvState.to_arrays`, as the next two are
VISIBLE_PREFIX = "look/visible/"
COLOR_PREFIX = "look/color/"

Arrays = dict[str, np.ndarray]


class Episode(NamedTuple):
    """One whole episode.

    Attributes:
        number: Which it is.
        steps: Arrays (steps, ...). From before each step: "obs/NAME" for all but pictures and "privileged", and
            "sim/FIELD". Then "action" as it was chosen, "applied" with any noise, "reward" and "success".
        conditions: What was drawn at random for it: fields of the model and the look, as `EnvState.to_arrays` has them.
        info: The scalars of its last step's info.
    """

    number: int
    steps: Arrays
    conditions: Arrays
    info: dict[str, float]

    @property
    def length(self) -> int:
        return len(self.steps["action"])


class Actor(NamedTuple):
    """Who plays. `act(state, obs)` gives the actions (worlds, action_size)."""

    act: Callable[[mjxsim.EnvState, Obs], jax.Array | np.ndarray]
    sees: bool = True  # If not, no picture is drawn for it.

    @classmethod
    def expert(cls, env: mjxsim.Env) -> "Actor":
        return cls(lambda state, _: env.expert(state), sees=False)

    @classmethod
    def of_policy(cls, policy: Policy, worlds: int) -> "Actor":
        carry = policy.start(worlds)

        def act(state: mjxsim.EnvState, obs: Obs) -> jax.Array:
            nonlocal carry
            action, carry = policy(obs, carry, first=state.steps == 0)
            return action

        return cls(act)


def play(env: mjxsim.Env, actor: Actor, seed: int, numbers: Iterable[int], noise: float = 0.0) -> Iterator[Episode]:
    """The episodes of these numbers, as they end. A world whose episode has ended takes the next number.

    Args:
        env: The environment.
        actor: Chooses the actions.
        seed: With its number, decides an episode.
        numbers: There may be no end to them.
        noise: The standard deviation of the Gaussian noise that is added to each action.
    """
    waiting = iter(numbers)
    playing = list(itertools.islice(itertools.chain(waiting, itertools.repeat(None)), env.sim.worlds))
    rows: list[list[Arrays]] = [[] for _ in playing]
    state, obs = env.reset(episode_keys(seed, playing))
    while any(number is not None for number in playing):
        action = np.clip(np.asarray(actor.act(state, obs), np.float32), -1, 1)
        jitter = [
            _noise(seed, number or 0, len(past), env.action_size) for number, past in zip(playing, rows, strict=True)
        ]
        state, step, row = take_step(env, state, obs, action, np.clip(action + noise * np.array(jitter), -1, 1))

        ended = np.asarray(step.terminated | step.truncated)
        for world, number in enumerate(playing):
            if number is None:
                continue
            rows[world].append({name: column[world] for name, column in row.items()})
            if ended[world]:
                yield finish(number, rows[world], state, step, world)
                playing[world] = next(waiting, None)
                rows[world] = []
        state, obs = observe(env, state, step, ended, episode_keys(seed, playing), actor.sees)


def episode_keys(seed: int, numbers: list[int | None]) -> jax.Array:
    return _keys(np.uint32(seed), np.array([number or 0 for number in numbers], np.uint32))


@jax.jit
def _keys(seed: jax.Array, numbers: jax.Array) -> jax.Array:
    return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), numbers)


def _noise(seed: int, number: int, step: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, number, step]).standard_normal(size, np.float32)


def take_step(
    env: mjxsim.Env, state: mjxsim.EnvState, obs: Obs, action: np.ndarray, applied: np.ndarray
) -> tuple[mjxsim.EnvState, mjxsim.Step, Arrays]:
    """`env.act`, and a row of `Episode.steps` for each world."""
    row: dict[str, Any] = {f"obs/{name}": entry for name, entry in actor_inputs(_without_pictures(env, obs)).items()}
    row |= {f"sim/{name}": getattr(state.sim.data, name) for name in STATE_FIELDS}
    state, step = env.act(state, applied)
    row |= {"action": action, "applied": applied, "reward": step.reward, "success": step.info["success"]}
    return state, step, jax.device_get(row)


@functools.partial(jax.jit, static_argnames="pictures")
def observe(
    env: mjxsim.Env, state: mjxsim.EnvState, step: mjxsim.Step, restart: jax.Array, keys: jax.Array, pictures: bool
) -> tuple[mjxsim.EnvState, Obs]:
    """`env.observe`. Pictures that are not returned are never drawn."""
    state, step = env.observe(state, step, restart, keys)
    return state, step.obs if pictures else _without_pictures(env, step.obs)


def finish(number: int, rows: list[Arrays], state: mjxsim.EnvState, step: mjxsim.Step, world: int) -> Episode:
    """A world's episode, from its rows and its last step."""
    info = {name: step.info[name] for name in ("success", "invalid", "contact_overflow")} | own_scalars(step.info)
    return Episode(
        number=number,
        steps={name: np.stack([row[name] for row in rows]) for name in rows[0]},
        conditions=conditions(state, world),
        info={name: float(np.asarray(entry)[world]) for name, entry in info.items()},
    )


def conditions(state: mjxsim.EnvState, world: int) -> Arrays:
    arrays = state.to_arrays().items()
    prefixes = (MODEL_PREFIX, VISIBLE_PREFIX, COLOR_PREFIX)
    return {name: np.asarray(array)[world] for name, array in arrays if name.startswith(prefixes)}


def picture_names(env: mjxsim.Env, obs: Obs | Spec) -> set[str]:
    """The entries that are colour pictures. A dataset holds videos of the chosen cameras in their place."""
    return {name for name, entry in obs.items() if name in env.cameras and entry.dtype == np.uint8}


def _without_pictures(env: mjxsim.Env, obs: Obs) -> Obs:
    pictures = picture_names(env, obs)
    return {name: entry for name, entry in obs.items() if name not in pictures}
