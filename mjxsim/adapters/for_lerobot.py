"""Env with the observations and attributes that LeRobot's evaluation looks for."""

import functools
from typing import Any

import gymnasium
import numpy as np

from mjxsim import Env
from mjxsim.conversions import require_env
from mjxsim.gym import SingleEnv
from render.common.errors import UserError
from render.common.names import plain_name
from render.frame import is_colour_picture


class LeRobotEnv(SingleEnv):
    """One world. LeRobot looks inside a vector environment for its parts, so each world must be an object."""

    def __init__(self, env: Env, prompt: str | None = None) -> None:
        super().__init__(env, render_mode="rgb_array")
        spec = {name: entry for name, entry in self._env.observation_spec.items() if name != "privileged"}
        self._cameras = {plain_name(name): name for name, entry in spec.items() if is_colour_picture(entry)}
        self._vectors = {
            "agent_pos" if name == "proprio" else plain_name(name): name
            for name, entry in spec.items()
            if entry.size and not is_colour_picture(entry)
        }
        if "proprio" not in spec or not self._cameras or env.frame_stack > 1:
            raise UserError('LeRobot needs a task that observes "proprio" and a colour camera, without a frame stack')
        own: Any = self.observation_space
        spaces: dict[str, gymnasium.Space] = {
            key: gymnasium.spaces.Box(-np.inf, np.inf, (spec[name].size,)) for key, name in self._vectors.items()
        }
        spaces["pixels"] = gymnasium.spaces.Dict({key: own[name] for key, name in self._cameras.items()})
        self.observation_space = gymnasium.spaces.Dict(spaces)
        self.task = type(env.task).__name__
        self.task_description = prompt or env.task.instruction or self.task
        self._max_episode_steps = env.task.max_steps

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        obs, _ = super().reset(seed=seed, options=options)
        return self._renamed(obs), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = super().step(action)
        # LeRobot counts an episode in which any step succeeds, where a task is judged at its last.
        is_success = (terminated or truncated) and bool(info["success"])
        return self._renamed(obs), reward, terminated, truncated, info | {"is_success": is_success}

    def _renamed(self, obs: dict[str, np.ndarray]) -> dict[str, Any]:
        """Lay an observation out as a dataset does: pictures as they are, and every other entry as a flat vector."""
        vectors = {key: np.asarray(obs[name], np.float32).ravel() for key, name in self._vectors.items()}
        return vectors | {"pixels": {key: obs[name] for key, name in self._cameras.items()}}


def vector_env(env: Env, prompt: str | None) -> gymnasium.vector.SyncVectorEnv:
    """See `mjxsim.adapters.lerobot`."""
    require_env(env, "lerobot")
    one_world = functools.partial(LeRobotEnv, env.replace(worlds=1, lean=True), prompt)
    same_step = gymnasium.vector.AutoresetMode.SAME_STEP
    return gymnasium.vector.SyncVectorEnv([one_world] * env.sim.worlds, autoreset_mode=same_step)
