"""An Env behind Gymnasium's vector API."""

import functools
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from mjxsim import Env, EnvState
from render.support.errors import UserError


class VectorEnv(gymnasium.vector.VectorEnv):
    """`arrays` is "numpy" or "torch". Episodes restart in the step after their last, if the Env has auto_reset.

    The observation leaves out "privileged", so that no policy sees it by accident; info holds it.
    """

    def __init__(self, env: Env, arrays: str = "numpy") -> None:
        if arrays not in ("numpy", "torch"):
            raise UserError(f'arrays must be "numpy" or "torch", not {arrays!r}')
        if not isinstance(env, Env):
            raise UserError(f"VectorEnv takes what mjxsim.make returns, not {type(env).__name__}")
        self._env, self._torch, self.num_envs = env, arrays == "torch", env.sim.worlds
        self._state: EnvState | None = None
        self._ended = np.zeros(self.num_envs, bool)
        mode = AutoresetMode.NEXT_STEP if env.auto_reset else AutoresetMode.DISABLED
        self.metadata = {"autoreset_mode": mode, "render_fps": 1 / env.dt}
        spaces: Any = {name: _space(spec) for name, spec in _seen(env.observation_spec).items()}
        self.single_observation_space = gymnasium.spaces.Dict(spaces)
        self.single_action_space = gymnasium.spaces.Box(-1, 1, (env.action_size,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """options["reset_mask"] restarts only some worlds."""
        super().reset(seed=seed)
        key, mask = jax.random.key(self.np_random.integers(2**31)), (options or {}).get("reset_mask")
        self._state, obs = self._env.reset(key, *(() if mask is None else (self._started(), self._taken(mask))))
        self._ended &= False if mask is None else ~np.asarray(self._taken(mask), bool)
        return self._given((_seen(obs), self._masked(_hidden(obs))))

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        state, step = self._env.act(self._started(), self._taken(actions))
        if not self._env.auto_reset:
            self._state, step = self._env.observe(state, step)
        else:
            # Worlds whose episode ended in the last step restart in this one, which counts for nothing.
            waiting = self._ended
            seed = self.np_random.integers(2**31) if waiting.any() else 0
            step = jax.tree.map(functools.partial(_zeroed, waiting), step) if waiting.any() else step
            self._state, step = self._env.observe(state, step, waiting, jax.random.key(seed))
        self._ended = np.array(step.terminated | step.truncated)
        info = self._masked(step.info | _hidden(step.obs))
        return self._given((_seen(step.obs), step.reward, step.terminated, step.truncated, info))

    def _started(self) -> EnvState:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("call reset before step or a partial reset")
        return self._state

    def _masked(self, info: dict[str, Any]) -> dict[str, Any]:
        return info | {f"_{name}": np.ones(self.num_envs, bool) for name in info}

    def _taken(self, array: Any) -> Any:
        """A copy, since the caller may write to its array while JAX still reads it."""
        if hasattr(array, "detach"):
            return jax.dlpack.from_dlpack(array.detach().contiguous().clone())
        return np.array(array)

    def _given(self, tree: Any) -> Any:
        if not self._torch:
            return jax.tree.map(np.array, tree)
        import torch

        # Cloned, since JAX's buffers must never change and the state may share them.
        return jax.tree.map(lambda x: torch.from_dlpack(jax.device_put(x, jax.devices()[0])).clone(), tree)


def _zeroed(worlds: np.ndarray, array: jax.Array) -> jax.Array:
    mask = worlds.reshape(-1, *[1] * (array.ndim - 1))
    return jnp.where(mask, jnp.zeros_like(array), array)


def _seen(obs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in obs.items() if name != "privileged"}


def _hidden(obs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in obs.items() if name == "privileged"}


def _space(spec: jax.ShapeDtypeStruct) -> gymnasium.spaces.Box:
    kind = np.dtype(spec.dtype)
    whole = np.iinfo(kind) if kind.kind in "iu" else None
    low, high = (whole.min, whole.max) if whole else {"f": (-np.inf, np.inf), "b": (0, 1)}[kind.kind]
    return gymnasium.spaces.Box(low, high, spec.shape, kind.type)
