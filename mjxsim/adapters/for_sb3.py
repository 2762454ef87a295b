"""Env as a vector environment of Stable-Baselines3."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from mjxsim import Env
from mjxsim.conversions import require_env
from mjxsim.gym import VectorEnv

Indices = int | Sequence[int] | None
Obs = dict[str, np.ndarray]


class Sb3Env(VecEnv):
    """See `mjxsim.adapters.sb3`. The worlds share one set of attributes: those of the Gymnasium environment."""

    def __init__(self, env: Env) -> None:
        require_env(env, "sb3", auto_reset=True)
        self._worlds = VectorEnv(env, autoreset="same_step", render_mode="rgb_array")
        super().__init__(env.sim.worlds, self._worlds.single_observation_space, self._worlds.single_action_space)
        self.metadata["render_fps"] = 1 / env.dt

    def reset(self) -> Obs:
        obs, _ = self._worlds.reset(seed=self._seeds[0])
        self._reset_seeds()
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Obs, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        obs, reward, terminated, truncated, info = self._worlds.step(self._actions)
        shared = {name: entry for name, entry in info.items() if not name.startswith(("_", "final_"))}
        infos = [{name: entry[world] for name, entry in shared.items()} for world in range(self.num_envs)]
        for world in np.flatnonzero(terminated | truncated):
            infos[world] |= {
                "terminal_observation": info["final_obs"][world],
                "TimeLimit.truncated": bool(truncated[world]),
                "is_success": bool(info["success"][world]),
            }
        return obs, reward, terminated | truncated, infos

    def get_images(self) -> tuple[np.ndarray, ...] | None:
        return self._worlds.render()

    def close(self) -> None:
        self._worlds.close()

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        return [getattr(self._worlds, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: Indices = None) -> None:
        setattr(self._worlds, attr_name, value)

    def env_method(self, method_name: str, *arguments: object, indices: Indices = None, **options: object) -> list[Any]:
        result = getattr(self._worlds, method_name)(*arguments, **options)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
