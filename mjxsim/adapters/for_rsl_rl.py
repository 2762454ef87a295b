"""Env as a vector environment of RSL-RL."""

import dataclasses
from typing import Any

import jax
import numpy as np
import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from mjxsim import Env
from mjxsim.conversions import as_floats, from_caller, require_env, to_torch

Obs = dict[str, jax.Array]


class RslRlEnv(VecEnv):
    """See `mjxsim.adapters.rsl_rl`."""

    def __init__(self, env: Env, seed: int) -> None:
        require_env(env, "rsl_rl", auto_reset=True)
        self._env = env
        self._state, obs = env.reset(jax.random.key(seed))
        self.num_envs = env.sim.worlds
        self.num_actions = env.action_size
        self.max_episode_length = env.task.max_steps
        self.device = self.episode_length_buf.device
        self.cfg = {"task": type(env.task).__name__, "worlds": self.num_envs, "dt": env.dt}
        self._obs = self._groups(obs)

    @property
    def episode_length_buf(self) -> torch.Tensor:
        """Each episode's steps so far. A runner sets it, so that the first episodes end at different times."""
        return to_torch(self._state.steps).long()

    @episode_length_buf.setter
    def episode_length_buf(self, steps: torch.Tensor) -> None:
        self._state = dataclasses.replace(self._state, steps=np.asarray(steps.cpu(), np.int32))  # type: ignore[arg-type]

    def get_observations(self) -> TensorDict:
        return self._obs

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        self._state, step = self._env.step(self._state, from_caller(actions.float()))
        self._obs = self._groups(step.obs)
        reward, terminated, truncated, info = to_torch((step.reward, step.terminated, step.truncated, step.info))
        done = terminated | truncated
        extras = {"time_outs": truncated}
        if done.any():
            extras["log"] = {f"/episode/{name}": entry[done].float() for name, entry in info.items() if entry.ndim == 1}
        if step.final_obs is not None:
            extras["final_obs"] = self._groups(step.final_obs)
        return self._obs, reward, done.long(), extras

    @torch.inference_mode(False)  # so that a policy can take them after training too
    def _groups(self, obs: Obs) -> TensorDict:
        return TensorDict(to_torch(_model_inputs(obs)), batch_size=[self.num_envs], device=self.device)


@jax.jit
def _model_inputs(obs: Obs) -> Obs:
    """Convert. RSL-RL's models take vectors (worlds, n), and images (worlds, channels, height, width)."""

    def convert(entry: jax.Array) -> jax.Array:
        floats = as_floats(entry)
        if entry.ndim < 3:
            return floats.reshape(len(entry), -1)
        return floats.reshape(*entry.shape[:3], -1).transpose(0, 3, 1, 2)

    return jax.tree.map(convert, obs)
