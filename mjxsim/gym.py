"""Env behind Gymnasium's APIs, for many worlds and for one. It needs the `gym` extra."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from jaxtyping import PyTree

import mjxsim
import render
from mjxsim import Env, EnvState, Step
from mjxsim.conversions import Array, from_caller, require_env, to_numpy, to_torch
from render.common.errors import UserError
from render.common.names import names

__all__ = ["SingleEnv", "VectorEnv"]

T = TypeVar("T")
_PRIVILEGED = "privileged"
_SEED_LIMIT = 2**31
_AUTORESET_MODES = {"next_step": AutoresetMode.NEXT_STEP, "same_step": AutoresetMode.SAME_STEP}
_MAKE_OPTIONS = ("scene", "frame_stack", "action_delay", "physics", "real")
_RENDER_SIZE = {"width": 320, "height": 240}
# The renderers of `render`, by camera id. Environments that share a Sim share them.
_SPECTATORS: weakref.WeakKeyDictionary[mjxsim.Sim, dict[int, render.Renderer]] = weakref.WeakKeyDictionary()


class VectorEnv(gymnasium.vector.VectorEnv):
    """Gymnasium vector environment that runs an `Env`.

    The observation leaves out "privileged", so that no policy sees it by accident; info holds it.

    Args:
        env: From `mjxsim.make`.
        arrays: "numpy" or "torch", the kind of arrays that are returned.
        autoreset: When an episode restarts, if the Env has `auto_reset`. "next_step": in the step after its last, which
            ignores that world's action. "same_step": in its last, whose info then has "final_obs" and "final_info".
        render_mode: With "rgb_array", `render` gives each world's picture.
    """

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self, env: Env, arrays: str = "numpy", autoreset: str = "next_step", render_mode: str | None = None
    ) -> None:
        if arrays not in ("numpy", "torch"):
            raise UserError(f'arrays must be "numpy" or "torch", not {arrays!r}')
        if autoreset not in _AUTORESET_MODES:
            raise UserError(f'autoreset must be "next_step" or "same_step", not {autoreset!r}')
        _check_render_mode(render_mode)
        require_env(env, "VectorEnv")
        self._mode = _AUTORESET_MODES[autoreset] if env.auto_reset else AutoresetMode.DISABLED
        self.num_envs = env.sim.worlds
        self.render_mode = render_mode
        self._env = env.replace(final_obs=True if self._mode == AutoresetMode.SAME_STEP else None, lean=True)
        self._export = to_torch if arrays == "torch" else to_numpy
        self._state: EnvState | None = None
        self._ended = np.zeros(self.num_envs, bool)  # the worlds whose episode ended in the last step

        self.metadata = self.metadata | {"autoreset_mode": self._mode, "render_fps": 1 / env.dt}
        self.single_observation_space = _observation_space(self._env)
        self.single_action_space = _action_space(env)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Start an episode in every world, or only in some.

        Args:
            seed: Seeds these episodes and all later ones. With a list, each world starts as `gymnasium.make`'s
                environment does with its seed.
            options: Its entry "reset_mask", (worlds,) bool, restarts only those worlds.

        Returns:
            The observation and info, as dicts of arrays (worlds, ...).
        """
        if isinstance(seed, Sequence | np.ndarray):
            key = self._seed_each(seed)
        else:
            super().reset(seed=seed)
            key = self._next_key()
        mask = (options or {}).get("reset_mask")
        if mask is None:
            self._state, obs = self._env.reset(key)
            self._ended = np.zeros(self.num_envs, bool)
        else:
            mask = from_caller(mask)
            self._state, obs = self._env.reset(key, _started(self._state), mask)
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
        state, step = self._env.act(_started(self._state), from_caller(actions))
        if self._mode == AutoresetMode.NEXT_STEP:
            self._state, step = self._restart_ended_and_observe(state, step)
        else:
            self._state, step = self._env.observe(state, step)
        self._ended = np.array(step.terminated | step.truncated)
        info = self._export(self._with_masks(step.info | _only_privileged(step.obs)))
        if self._mode == AutoresetMode.SAME_STEP and self._ended.any():
            info |= self._final_entries(step)
        return *self._export((_without_privileged(step.obs), step.reward, step.terminated, step.truncated)), info

    def render(self) -> tuple[np.ndarray, ...] | None:
        """Draw each world's picture (240, 320, 3), from a camera that the task does not use, if the scene has one."""
        return None if self.render_mode is None else _pictures(self._env, _started(self._state))

    def _final_entries(self, step: Step) -> dict[str, Any]:
        """Return info about the episodes that have ended, laid out as by Gymnasium's own vector environments."""
        assert step.final_obs is not None
        last = self._export(_without_privileged(step.final_obs))
        final_obs = np.full(self.num_envs, None, object)
        for world in np.flatnonzero(self._ended):
            final_obs[world] = {name: entry[world] for name, entry in last.items()}
        masks = {f"_{name}": self._ended for name in step.info}
        entries = {"final_info": step.info | masks, "_final_info": self._ended, "_final_obs": self._ended}
        return self._export(entries) | {"final_obs": final_obs}

    def _restart_ended_and_observe(self, state: EnvState, step: Step) -> tuple[EnvState, Step]:
        """Observe. Worlds whose episode ended in the last step restart in this one, which counts for nothing."""
        if self._ended.any():
            key = self._next_key()
            step = jax.tree.map(lambda array: _zero_where(self._ended, array), step)
        else:
            key = jax.random.key(0)  # Unused, but None would compile a second program.
        return self._env.observe(state, step, restart=self._ended, key=key)

    def _seed_each(self, seeds: Sequence[int | None]) -> jax.Array:
        if len(seeds) != self.num_envs:
            raise UserError(f"reset takes one seed, or one for each of the {self.num_envs} worlds, not {len(seeds)}")
        generators = [seeding.np_random(None if seed is None else int(seed))[0] for seed in seeds]
        numbers = np.array([generator.integers(_SEED_LIMIT) for generator in generators], np.uint32)
        self.np_random = np.random.default_rng(numbers)
        return jax.vmap(lambda number: jax.random.split(jax.random.key(number), 1)[0])(numbers)

    def _next_key(self) -> jax.Array:
        return jax.random.key(self.np_random.integers(_SEED_LIMIT))

    def _with_masks(self, info: Mapping[str, jax.Array]) -> dict[str, jax.Array | np.ndarray]:
        """Pair each entry of info with "_name", which tells Gymnasium the worlds that have it. All of ours do."""
        return {**info, **{f"_{name}": np.ones(self.num_envs, bool) for name in info}}


class SingleEnv(gymnasium.Env):
    """Gymnasium environment of one world, which is what `gymnasium.make("mjxsim/Reach-v0")` gives.

    It is far slower for each step than a `VectorEnv` of many. As there, info holds "privileged".

    Args:
        env: From `mjxsim.make`.
        render_mode: With "rgb_array", `render` gives a picture.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        _check_render_mode(render_mode)
        require_env(env, "SingleEnv")
        self._env = env.replace(worlds=1, lean=True)
        self.observation_space = _observation_space(self._env)
        self.action_space = _action_space(self._env)
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": 1 / env.dt}
        self._state: EnvState | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Seeds this episode and all later ones.
            options: Not used.

        Returns:
            The observation and info.
        """
        super().reset(seed=seed)
        self._state, obs = self._env.reset(jax.random.key(self.np_random.integers(_SEED_LIMIT)))
        return _only_world((_without_privileged(obs), _only_privileged(obs)))

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """Advance by one step.

        Args:
            action: (action_size,), which is clipped to [-1, 1].

        Returns:
            The observation, the reward, terminated, truncated and info.
        """
        state, step = self._env.act(_started(self._state), np.array(action, np.float32)[None])
        self._state, step = self._env.observe(state, step, restart=step.info["invalid"])
        step = _only_world(step)
        return _without_privileged(step.obs), float(step.reward), bool(step.terminated), bool(step.truncated), step.info

    def render(self) -> np.ndarray | None:
        """Draw a picture (240, 320, 3), from a camera that the task does not use, if the scene has one."""
        return None if self.render_mode is None else _pictures(self._env, _started(self._state))[0]


def make_single(task: str, render_mode: str | None = None, **options: Any) -> SingleEnv:
    """Serve `gymnasium.make`."""
    return SingleEnv(make_from_options(task, 1, **options), render_mode)


def make_vector(
    task: str,
    num_envs: int = 1,
    arrays: str = "numpy",
    autoreset: str = "next_step",
    render_mode: str | None = None,
    **options: Any,
) -> VectorEnv:
    """Serve `gymnasium.make_vec`."""
    return VectorEnv(make_from_options(task, num_envs, **options), arrays, autoreset, render_mode)


def make_from_options(task: str, worlds: int, max_episode_steps: int | None = None, **options: Any) -> Env:
    """Make an Env. The options that `mjxsim.make` does not take go to the task's class."""
    of_make = {name: options.pop(name) for name in _MAKE_OPTIONS if name in options}
    made = mjxsim.tasks.find_task(task)(**options)
    if max_episode_steps is not None:
        made.max_steps = max_episode_steps
    return mjxsim.make(made, worlds, **of_make)


def _check_render_mode(render_mode: str | None) -> None:
    if render_mode not in (None, "rgb_array"):
        raise UserError(f'render_mode must be None or "rgb_array", not {render_mode!r}')


def _pictures(env: Env, state: EnvState) -> tuple[np.ndarray, ...]:
    return tuple(np.array(env.sim.render(_spectator(env), state.sim, state.look).rgb))


def _spectator(env: Env) -> render.Renderer:
    """Find the renderer of the first camera that the task does not use, or else of the first of all."""
    cameras = names(env.sim.scene.model, "camera")
    camera = next((index for index, name in enumerate(cameras) if name not in env.cameras), 0)
    built = _SPECTATORS.setdefault(env.sim, {})
    if camera not in built:
        built[camera] = env.sim.camera(camera, **_RENDER_SIZE)
    return built[camera]


def _started(state: EnvState | None) -> EnvState:
    if state is None:
        raise gymnasium.error.ResetNeeded("call reset before step, render or a partial reset")
    return state


def _only_world(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda array: np.array(array)[0], tree)


def _zero_where(worlds: np.ndarray, array: jax.Array) -> jax.Array:
    trailing_axes = (1,) * (array.ndim - 1)
    return jnp.where(worlds.reshape(-1, *trailing_axes), jnp.zeros_like(array), array)


def _without_privileged(obs: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in obs.items() if name != _PRIVILEGED}


def _only_privileged(obs: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in obs.items() if name == _PRIVILEGED}


def _observation_space(env: Env) -> gymnasium.spaces.Dict:
    specs = _without_privileged(env.observation_spec)
    return gymnasium.spaces.Dict({name: _box(spec) for name, spec in specs.items()})


def _action_space(env: Env) -> gymnasium.spaces.Box:
    return gymnasium.spaces.Box(-1, 1, (env.action_size,), np.float32)


def _box(spec: jax.ShapeDtypeStruct) -> gymnasium.spaces.Box:
    """Make the space of all arrays of this shape and dtype."""
    dtype = np.dtype(spec.dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return gymnasium.spaces.Box(limits.min, limits.max, spec.shape, dtype.type)
    if dtype.kind == "b":
        return gymnasium.spaces.Box(0, 1, spec.shape, dtype.type)
    return gymnasium.spaces.Box(-np.inf, np.inf, spec.shape, dtype.type)
