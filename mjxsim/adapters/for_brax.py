"""Env as Brax's trainers expect one after their wrappers, with MuJoCo Playground's names."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from mjxsim import Env, EnvState
from mjxsim.conversions import as_floats, require_env
from render.common.devices import placed_by_caller

Arrays = dict[str, jax.Array]
_RENAMED = {"proprio": "state", "privileged": "privileged_state"}


class State(struct.PyTreeNode):
    """Playground's `State`, for many worlds. `done` is 0 or 1, and `metrics` are zero until an episode's last step."""

    data: EnvState
    obs: Arrays
    reward: jax.Array
    done: jax.Array
    metrics: Arrays
    info: dict[str, Any]


class BraxEnv:
    """See `mjxsim.adapters.brax`."""

    def __init__(self, env: Env) -> None:
        require_env(env, "brax", auto_reset=True)
        self._env = env
        self.action_size = env.action_size
        self.dt = env.dt
        self.episode_length = env.task.max_steps
        one_world = jax.eval_shape(self.reset, jax.eval_shape(lambda: jax.random.split(jax.random.key(0), 1)))
        self.observation_size = {name: entry.shape[1:] for name, entry in one_world.obs.items()}

    @property
    def unwrapped(self) -> "BraxEnv":
        return self

    def reset(self, rng: jax.Array) -> State:
        """Start a world for each of the keys."""
        worlds = len(rng)
        with placed_by_caller():
            data, obs = self._env.reset(rng)
            _, step = jax.eval_shape(self._env.act, data, jnp.zeros((worlds, self.action_size)))

        def zeros(*names: str) -> Arrays:
            return {name: jnp.zeros(worlds) for name in names}

        metrics = zeros(*_scalars(step.info))
        info: dict[str, Any] = zeros("steps", "truncation", "time_out", "episode_done")
        info["episode_metrics"] = zeros("sum_reward", "length", *metrics)
        return State(data, self._renamed(obs), jnp.zeros(worlds), jnp.zeros(worlds), metrics, info)

    def step(self, state: State, action: jax.Array) -> State:
        with placed_by_caller():
            data, step = self._env.step(state.data, action)
        done = (step.terminated | step.truncated).astype(jnp.float32)
        metrics = {name: done * step.info[name] for name in state.info["episode_metrics"] if name in step.info}
        gains = metrics | {"sum_reward": step.reward, "length": jnp.ones_like(done)}
        totals = {name: (1 - state.done) * total + gains[name] for name, total in state.info["episode_metrics"].items()}
        info = {
            "steps": state.data.steps + jnp.float32(1),
            "truncation": step.truncated.astype(jnp.float32),
            "time_out": step.truncated.astype(jnp.float32),
            "episode_done": done,
            "episode_metrics": totals,
        }
        return State(data, self._renamed(step.obs), step.reward, done, state.metrics | metrics, state.info | info)

    def _renamed(self, obs: Arrays) -> Arrays:
        views = {name: f"pixels/view_{number}" for number, name in enumerate(self._env.cameras)}
        renamed = {}
        for name, entry in obs.items():
            floats = as_floats(entry)
            if name in views:
                renamed[views[name]] = floats.reshape(*entry.shape[:3], -1)
            else:
                renamed[_RENAMED.get(name, name)] = floats.reshape(len(entry), -1)
        return renamed


def _scalars(info: Arrays) -> list[str]:
    return [name for name, entry in info.items() if entry.ndim == 1]
