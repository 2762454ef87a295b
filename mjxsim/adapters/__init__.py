"""Env behind other libraries' interfaces. Each function imports its library, which you install yourself.

Gymnasium's interfaces are in `mjxsim.gym`. A new adapter is a module here, with a function in this file.
"""

import typing as _typing

import mjxsim as _mjxsim

__all__ = ["brax", "lerobot", "rsl_rl", "sb3"]


def sb3(env: _mjxsim.Env) -> _typing.Any:
    """Return a `VecEnv` for Stable-Baselines3's "MultiInputPolicy".

    Observations leave out "privileged". When an episode ends, its info has "terminal_observation",
    "TimeLimit.truncated", "is_success", and `VecMonitor`'s "episode", from which a learner logs rewards and success.

    Args:
        env: From `mjxsim.make`.
    """
    from stable_baselines3.common.vec_env import VecMonitor

    from mjxsim.adapters.for_sb3 import Sb3Env

    return VecMonitor(Sb3Env(env))


def rsl_rl(env: _mjxsim.Env, seed: int = 0) -> _typing.Any:
    """Return a `VecEnv` for RSL-RL's runners, whose tensors stay on JAX's device.

    Each entry of the observation is a group under its own name. Images are floats from 0 to 1, with channels first.
    Extras have "time_outs", "log", and "final_obs" if the Env was made with that.

    Args:
        env: From `mjxsim.make`.
        seed: Seeds the episodes.
    """
    from mjxsim.adapters.for_rsl_rl import RslRlEnv

    return RslRlEnv(env, seed)


def brax(env: _mjxsim.Env) -> _typing.Any:
    """Wrap an Env for Brax's trainers. It is batched and restarts its episodes, so give them `wrap_env=False`.

    Observations have MuJoCo Playground's names: "state", "privileged_state", and "pixels/view_0" and so on for the
    cameras, as floats from 0 to 1. The trainer chooses the number of worlds, and their devices.

    Args:
        env: From `mjxsim.make`.
    """
    from mjxsim.adapters.for_brax import BraxEnv

    return BraxEnv(env)


def lerobot(env: _mjxsim.Env, prompt: str | None = None) -> _typing.Any:
    """Return a Gymnasium vector environment for LeRobot's `rollout` and `eval_policy`.

    It restarts episodes in the step that ends them. Observations are "pixels", by the camera names of
    `train.record`'s datasets; "agent_pos"; and the datasets' other entries, flattened. Info has "is_success", which is
    set only in the last step of an episode that succeeds.

    Args:
        env: From `mjxsim.make`.
        prompt: The text that a policy is given; by default the task's `instruction`.
    """
    from mjxsim.adapters.for_lerobot import vector_env

    return vector_env(env, prompt)
