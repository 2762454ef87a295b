"""Recording: playing episodes, and handing those that are wanted to the writer of a format."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

import mjxsim
from render.common import devices
from render.common.errors import UserError, noting
from render.common.files import locked
from render.common.progress import waiting
from train.config import WorldConfig
from train.loop.episodes import MEMORY_PREFIX, Episode, play
from train.loop.rollout import Choice, Exploration, Rollout, Worlds
from train.networks import Obs
from train.policy import Policy
from train.replay import finals
from train.replay.transitions import OBS_PREFIX, newest_frames
from train.world import Cameras

STREAM = 1 << 29  # added to the seed, so that no recorded episode is one that policies are scored on
STATE_FIELDS = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat")
_PATIENCE = 200  # episodes in a row that are not kept, after which recording gives up
_NOISE = 1 << 21  # folded into a world's key, so that noise draws other numbers than its task does


class Session(NamedTuple):
    """What is being recorded, which a format may store beside the episodes."""

    world: WorldConfig
    env: mjxsim.Env
    source: str  # "expert", "hand", or a run's name
    noise: float
    cameras: Cameras
    prompt: str | None
    robot: str | None = None  # the type of real arm whose names and units to use


class Writer(Protocol):
    """New dataset of some format, which is whole after each episode that is added."""

    needs_final_obs: bool  # Without it, `Episode.final_obs` is empty, and a timeout looks like any other end.

    @property
    def episodes(self) -> int: ...

    def add(self, episode: Episode) -> None:
        """Write an episode, whose steps have the arrays of `columns`."""

    def summary(self) -> dict[str, Any]:
        """Give "episodes", "success_rate", and whatever else `train.record` should return."""


@dataclasses.dataclass(eq=False)
class Recorder:
    """Collector for a rollout, in which the task's expert acts, or else the `Policy` that is its parameters."""

    env: mjxsim.Env
    policy: Policy | None
    noise: float  # the standard deviation of what is added to each action
    needs_final_obs: bool

    def start_carry(self, worlds: int) -> jax.Array | None:
        return None if self.policy is None else self.policy.start(worlds)

    def choose(self, params: Policy | None, worlds: Worlds, key: jax.Array, exploration: Exploration) -> Choice:
        action, carry = (
            params(worlds.obs, worlds.carry, worlds.first) if params else (self.env.expert(worlds.state), None)
        )

        def draw_noise(own_key: jax.Array) -> jax.Array:
            """Draw from the world's own key, so that an episode is the same in any batch."""
            return jax.random.normal(jax.random.fold_in(jax.random.wrap_key_data(own_key), _NOISE), action.shape[1:])

        noise = self.noise * jax.vmap(draw_noise)(worlds.state.to_arrays()["episode/key"])
        return Choice(jnp.clip(action + noise, -1, 1), carry=carry, label=action)

    def experience(
        self, env: mjxsim.Env, params: Policy | None, before: Worlds, choice: Choice, step: mjxsim.Step
    ) -> PyTree:
        final_obs = newest_frames(env, step.final_obs) if step.final_obs else {}
        return columns(env, before.state, before.obs, choice, step) | {
            finals.PREFIX + name: entry for name, entry in final_obs.items()
        }


def columns(env: mjxsim.Env, state: mjxsim.EnvState, obs: Obs, choice: Choice, step: mjxsim.Step) -> dict[str, Any]:
    """Gather what is recorded of a step, as arrays (worlds, ...).

    From before it: "obs/NAME", with the newest frame of any stack; "sim/FIELD"; and the task's memory. Then "action" as
    it was chosen, "applied" with any noise, "reward" and "success".
    """
    return {
        **{OBS_PREFIX + name: entry for name, entry in newest_frames(env, obs).items()},
        **{f"sim/{name}": getattr(state.sim.data, name) for name in STATE_FIELDS},
        **{name: array for name, array in state.to_arrays().items() if name.startswith(MEMORY_PREFIX)},
        "action": choice.label,
        "applied": choice.action,
        "reward": step.reward,
        "success": step.info["success"],
    }


@contextlib.contextmanager
def writing(folder: Path, writer: Writer) -> Iterator[None]:
    """Lock a writer's folder. Whatever stops the block says what the folder holds."""

    def what_is_left() -> str:
        return f"The {writer.episodes} finished episodes are a whole dataset, in {folder}" if writer.episodes else ""

    with locked(folder), noting(what_is_left):
        yield


def fill(
    writer: Writer,
    recorder: Recorder,
    seed: int,
    episodes: int,
    successes_only: bool,
    redraw: Callable[[Episode], Episode] | None = None,
) -> None:
    """Play until the dataset has this many episodes. `redraw` gives them other pictures than the actor was shown."""
    worlds = recorder.env.sim.worlds
    rollout = Rollout(recorder.env, recorder, length=1)
    # By way of the host, since the policy's run may have had other devices.
    policy = devices.place(jax.device_put(jax.device_get(recorder.policy)), worlds, shared=True)
    played = 0
    diverged = 0
    unwanted = 0  # in a row
    with waiting("recording") as wait:
        # In rounds of as many as are still owed, so that short episodes do not crowd out long ones.
        while owed := episodes - writer.episodes:
            numbers = range(played, played + (max(owed, worlds) if played else owed))
            played = numbers.stop
            for episode in play(rollout, policy, STREAM + seed, numbers, is_recorded=True):
                diverged += bool(episode.info["invalid"])
                is_wanted = not episode.info["invalid"] and (episode.info["success"] or not successes_only)
                unwanted = 0 if is_wanted else unwanted + 1
                if unwanted == _PATIENCE:
                    remedy = "lower --noise, or leave out --successes-only" if successes_only else "they diverged"
                    raise UserError(
                        f"{_PATIENCE} episodes in a row failed, so recording stops with {writer.episodes}; {remedy}"
                    )
                if is_wanted:
                    writer.add(redraw(episode) if redraw else episode)
                    wait.count(writer.episodes, episodes, "episodes")
                if writer.episodes == episodes:
                    break
    if diverged:
        warnings.warn(f"the physics diverged in {diverged} episodes, which were left out", stacklevel=1)
