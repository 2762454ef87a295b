"""An Env with the observations and attributes that LeRobot's evaluation looks for."""

import functools
from typing import Any

import gymnasium
import numpy as np

from mjxsim import Env
from mjxsim.adapters.arrays import is_picture, require_env
from mjxsim.adapters.gymnasium import SingleEnv
from render.support.errors import UserError
from render.support.names import plain_name


class LeRobotEnv(SingleEnv):
    """One world. LeRobot looks inside a vector environment for its parts, so each world must be an object."""

    def __init__(self, env: Env, prompt: str | None = None) -> None:
        super().__init__(env, render_mode="rgb_array")
        spec = env.observation_spec
        self._cameras = {plain_name(name): name for name in env.cameras if name in spec and is_picture(spec[name])}
        if "proprio" not in spec or not self._cameras or env.frame_stack > 1:
            raise UserError('LeRobot needs a task that observes "proprio" and a colour camera, without a frame stack')
        spaces = self._renamed(self.observation_space)
        self.observation_space = gymnasium.spaces.Dict(spaces | {"pixels": gymnasium.spaces.Dict(spaces["pixels"])})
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
        return self._renamed(obs), reward, terminated, truncated, info | {"is_success": bool(info["success"])}

    def _renamed(self, obs: Any) -> dict[str, Any]:
        return {"pixels": {key: obs[name] for key, name in self._cameras.items()}, "agent_pos": obs["proprio"]}


def vector_env(env: Env, prompt: str | None) -> gymnasium.vector.SyncVectorEnv:
    """See `mjxsim.adapters.lerobot`."""
    require_env(env, "lerobot")
    one_world = functools.partial(LeRobotEnv, env.replace(worlds=1), prompt)
    same_step = gymnasium.vector.AutoresetMode.SAME_STEP
    return gymnasium.vector.SyncVectorEnv([one_world] * env.sim.worlds, autoreset_mode=same_step)
