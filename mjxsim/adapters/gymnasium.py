"""An Env behind Gymnasium's vector API."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from jaxtyping import PyTree

from mjxsim import Env, EnvState, Step
from render.support.errors import UserError

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
Array: TypeAlias = "np.ndarray | torch.Tensor"
_PRIVILEGED = "privileged"
_SEED_LIMIT = 2**31


class VectorEnv(gymnasium.vector.VectorEnv):
    """A Gymnasium vector environment that runs an `Env`.

    If the Env has `auto_reset`, an episode restarts in the step after its last, which is Gymnasium's mode NEXT_STEP.
    The observation leaves out "privileged", so that no policy sees it by accident; info holds it.

    Args:
        env: From `mjxsim.make`.
        arrays: "numpy" or "torch", the kind of arrays that are returned.
    """

    def __init__(self, env: Env, arrays: str = "numpy") -> None:
        if arrays not in ("numpy", "torch"):
            raise UserError(f'arrays must be "numpy" or "torch", not {arrays!r}')
        if not isinstance(env, Env):
            raise UserError(f"VectorEnv takes what mjxsim.make returns, not {type(env).__name__}")
        self.num_envs = env.sim.worlds
        self._env = env
        self._returns_torch = arrays == "torch"
        self._state: EnvState | None = None
        self._ended = np.zeros(self.num_envs, bool)  # the worlds whose episode ended in the last step

        mode = AutoresetMode.NEXT_STEP if env.auto_reset else AutoresetMode.DISABLED
        self.metadata = {"autoreset_mode": mode, "render_fps": 1 / env.dt}
        specs = _without_privileged(env.observation_spec)
        self.single_observation_space = gymnasium.spaces.Dict({name: _box(spec) for name, spec in specs.items()})
        self.single_action_space = gymnasium.spaces.Box(-1, 1, (env.action_size,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Start an episode in every world, or only in some.

        Args:
            seed: Seeds these episodes and all later ones.
            options: Its entry "reset_mask", (worlds,) bool, restarts only those worlds.

        Returns:
            The observation and info, as dicts of arrays (worlds, ...).
        """
        super().reset(seed=seed)
        key = self._next_key()
        mask = (options or {}).get("reset_mask")
        if mask is None:
            self._state, obs = self._env.reset(key)
            self._ended = np.zeros(self.num_envs, bool)
        else:
            mask = _import_array(mask)
            self._state, obs = self._env.reset(key, self._current_state(), mask)
            self._ended = self._ended & ~np.asarray(mask, bool)
        info = self._with_masks(_only_privileged(obs))
        return self._export((_without_privileged(obs), info))

    def step(self, actions: Array) -> tuple[dict[str, Array], Array, Array, Array, dict[str, Array]]:
        """Advance every world by one step.

        Args:
            actions: (worlds, action_size), which are clipped to [-1, 1].

        Returns:
            The observation, a dict of arrays (worlds, ...); reward, terminated and truncated, each (worlds,); and info.
        """
        state, step = self._env.act(self._current_state(), _import_array(actions))
        if self._env.auto_reset:
            self._state, step = self._restart_ended_and_observe(state, step)
        else:
            self._state, step = self._env.observe(state, step)
        self._ended = np.array(step.terminated | step.truncated)
        info = self._with_masks(step.info | _only_privileged(step.obs))
        return self._export((_without_privileged(step.obs), step.reward, step.terminated, step.truncated, info))

    def _restart_ended_and_observe(self, state: EnvState, step: Step) -> tuple[EnvState, Step]:
        """Worlds whose episode ended in the last step restart in this one, which counts for nothing."""
        if self._ended.any():
            key = self._next_key()
            step = jax.tree.map(lambda array: _zero_where(self._ended, array), step)
        else:
            key = jax.random.key(0)  # Unused, but None would compile a second program.
        return self._env.observe(state, step, restart=self._ended, key=key)

    def _next_key(self) -> jax.Array:
        return jax.random.key(self.np_random.integers(_SEED_LIMIT))

    def _current_state(self) -> EnvState:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("call reset before step or a partial reset")
        return self._state

    def _with_masks(self, info: Mapping[str, jax.Array]) -> dict[str, jax.Array | np.ndarray]:
        """Gymnasium pairs each entry of info with "_name", which says which worlds have it. All of ours do."""
        return {**info, **{f"_{name}": np.ones(self.num_envs, bool) for name in info}}

    def _export(self, tree: PyTree) -> PyTree:
        """Copies for the caller, since JAX's buffers must never change and the state may share them."""
        if not self._returns_torch:
            return jax.tree.map(np.array, tree)
        import torch

        return jax.tree.map(lambda x: torch.from_dlpack(jax.device_put(x, jax.devices()[0])).clone(), tree)


def _import_array(array: Array) -> jax.Array | np.ndarray:
    """A copy, since the caller may write to its array while JAX still reads it."""
    if hasattr(array, "detach"):  # a tensor, told without importing torch
        return jax.dlpack.from_dlpack(array.detach().contiguous().clone())
    return np.array(array)


def _zero_where(worlds: np.ndarray, array: jax.Array) -> jax.Array:
    trailing_axes = (1,) * (array.ndim - 1)
    return jnp.where(worlds.reshape(-1, *trailing_axes), jnp.zeros_like(array), array)


def _without_privileged(obs: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in obs.items() if name != _PRIVILEGED}


def _only_privileged(obs: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in obs.items() if name == _PRIVILEGED}


def _box(spec: jax.ShapeDtypeStruct) -> gymnasium.spaces.Box:
    """The space of all arrays of this shape and dtype."""
    dtype = np.dtype(spec.dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return gymnasium.spaces.Box(limits.min, limits.max, spec.shape, dtype.type)
    if dtype.kind == "b":
        return gymnasium.spaces.Box(0, 1, spec.shape, dtype.type)
    return gymnasium.spaces.Box(-np.inf, np.inf, spec.shape, dtype.type)
