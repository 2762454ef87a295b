"""Many worlds of one scene: reset, step and render them together."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

import render
from mjxsim.physics import devices, features, native, step, stock, warp
from mjxsim.physics.constants import default_pose
from mjxsim.physics.kinematics import refresh_poses
from mjxsim.physics.model import Model, Shared
from mjxsim.physics.randomize import Randomize, Randomizer
from mjxsim.physics.state import State, quarantine, scrub, select
from render import memory

if TYPE_CHECKING:
    from mjxsim.scene import Scene

_ENGINES = {"mjx": features.put_mjx, "mujoco": native.put, "warp": warp.put}
_Init = Callable[[jax.Array, mjx.Model, mjx.Data], tuple[mjx.Data, Any]]


@jax.tree_util.register_static
class Sim:
    """A batch of independent worlds. Its methods are pure, and work eagerly or under `jit`, `scan` and `shard_map`.

    Args:
        scene: what every world holds.
        worlds: how many there are.
        substeps: physics steps, each of the scene's timestep, per call of `step`.
        keyframe: the name of the keyframe that worlds start from, or None for the model's defaults.
        physics: "mjx" (JAX, on any device), "warp" (MuJoCo Warp) or "mujoco" (C MuJoCo, on the host).
        randomize: `(key, model) -> model` for one world, drawn at each reset.
    """

    def __init__(
        self,
        scene: Scene,
        worlds: int = 64,
        substeps: int = 50,
        keyframe: str | None = None,
        physics: str = "mjx",
        randomize: Randomize | None = None,
    ) -> None:
        for name, count in (("worlds", worlds), ("substeps", substeps)):
            if not isinstance(count, int | np.integer) or count < 1:
                raise ValueError(f"{name} must be a positive integer, got {count!r}")
        if physics not in _ENGINES:
            raise ValueError(f"unknown physics {physics!r}: choose from {list(_ENGINES)}")
        mj = scene.model
        key = _keyframe_id(mj, keyframe)
        features.check_any_engine(mj)
        self.scene, self.worlds, self.substeps = scene, int(worlds), int(substeps)
        self.dt = float(mj.opt.timestep * substeps)
        model, blank, meshes = _ENGINES[physics](mj)
        self.model, blank = _uncommitted((model, blank))
        self._shared = Shared(mj, self.model, blank, meshes, key)
        state_bytes = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(self._shared.start))
        memory.require(2 * self.worlds * state_bytes, f"stepping {self.worlds:,} worlds", "use fewer worlds")
        self._randomizer = Randomizer(self._shared, randomize, physics)
        self._advance = stock.advance if step.uncovered(mj) else step.advance
        if physics == "mujoco":
            self._advance = native.Engine(self._shared, self.worlds).advance
        elif physics == "warp":
            self._advance = warp.Engine(self._shared, self._randomizer.names).advance
        self._jit_reset, self._jit_step = jax.jit(self._reset), jax.jit(self._step)
        self._jit_render = jax.jit(self._render)

    def reset(
        self,
        key: jax.Array,
        state: State | None = None,
        mask: ArrayLike | None = None,
        *,
        qpos: ArrayLike | None = None,
        qvel: ArrayLike | None = None,
    ) -> State:
        """Start every world afresh, or only those of `state` where `mask` (worlds,) is set.

        `qpos` (worlds, nq) and `qvel` (worlds, nv) replace the keyframe's.
        """
        if (state is None) != (mask is None):
            raise ValueError("reset takes state and mask together, or neither")
        worlds = self.worlds if state is None else len(state.diverged)
        key = _one_key(key)
        mask = _checked("mask", mask, (worlds,))
        qpos, qvel = _checked("qpos", qpos, (worlds, self.model.nq)), _checked("qvel", qvel, (worlds, self.model.nv))
        batched = devices.place((state, mask, qpos, qvel), worlds)
        return self._jit_reset(devices.place(key, worlds, shared=True), *batched)

    def step(self, state: State, ctrl: ArrayLike) -> State:
        """Advance every world by `dt` seconds, holding `ctrl` (worlds, nu)."""
        worlds = len(state.diverged)
        return self._jit_step(*devices.place((state, _checked("ctrl", ctrl, (worlds, self.model.nu))), worlds))

    def camera(self, name: str | int, **options: Any) -> render.Renderer:
        """A renderer for one of the scene's cameras; the options are `render.Renderer`'s."""
        renderer = render.Renderer(self.scene.model, self.scene.splats, camera=name, **options)
        what = f"{self.worlds:,} frames of {renderer._plan.width}x{renderer._plan.height}"
        memory.require(self.worlds * renderer._plan.frame_bytes, what, "use fewer worlds, pixels or samples")
        return devices.place(renderer, self.worlds, shared=True)

    def render(self, renderer: render.Renderer, state: State, look: render.Look | None = None) -> render.Frame:
        """Draw every world. The arrays of `look`, like those of the frame, have a leading worlds axis."""
        worlds = len(state.diverged)
        for leaf in jax.tree.leaves(look):
            if np.shape(leaf)[:1] != (worlds,):
                raise ValueError(f"look must have a leading axis of {worlds} worlds, got shape {np.shape(leaf)}")
        return self._jit_render(devices.place(renderer, worlds, shared=True), *devices.place((state, look), worlds))

    def _reset(self, key: jax.Array, old: State | None, mask: Any, qpos: Any, qvel: Any) -> State:
        def init(_: jax.Array, model: mjx.Model, data: mjx.Data, given: dict[str, jax.Array]) -> tuple[mjx.Data, None]:
            return data.replace(**given), None

        given = {name: value for name, value in (("qpos", qpos), ("qvel", qvel)) if value is not None}
        keys = jax.random.split(key, self.worlds if old is None else len(old.diverged))
        fresh, _ = devices.spread(functools.partial(self._start_here, init), keys, given)
        return fresh if old is None else self._select(mask, fresh, old)

    def _step(self, state: State, ctrl: jax.Array) -> State:
        def step_here(state: State, ctrl: jax.Array) -> State:
            data = state.data.replace(ctrl=ctrl.astype(state.data.ctrl.dtype))
            state = quarantine(self._shared, dataclasses.replace(state, data=data))
            with jax.default_matmul_precision("highest"):  # GPUs would round to TF32.
                return scrub(self._advance(self._shared, self.substeps, state), state)

        return devices.spread(step_here, state, ctrl)

    def _render(self, renderer: Any, state: State, look: Any) -> Any:
        return self._map(lambda model, data, look, draw: draw(model, data, look), state, look, shared=(renderer,))

    def _map(self, fn: Callable[..., Any], state: State, *batched: Any, shared: tuple[Any, ...] = ()) -> Any:
        """Map `fn(model, data, *items of batched, *shared)` over the worlds."""

        def map_here(state: State, batched: tuple[Any, ...], *shared: Any) -> Any:
            return self._shared.each_world(lambda *own: fn(*own, *shared), state._leaves, state.data, *batched)

        return devices.spread(map_here, state, batched, shared=tuple(shared))

    def _start(self, keys: jax.Array, init: _Init) -> tuple[State, Any]:
        """One fresh world per key, each passed through `init(key, model, data) -> (data, aux)`."""
        return devices.spread(functools.partial(self._start_here, init), keys)

    def _start_here(self, init: Callable[..., Any], keys: jax.Array, *batched: Any) -> tuple[State, Any]:
        shared = self._shared

        def begin(model: mjx.Model, _: jax.Array) -> mjx.Data:
            return default_pose(model, shared.start) if shared.keyframe is None else shared.start

        def initialise(model: mjx.Model, key: jax.Array, data: mjx.Data, *items: Any) -> tuple[mjx.Data, Any]:
            data, aux = init(key, model, data, *items)
            return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), data, shared.start), aux

        pairs = jax.vmap(jax.random.split)(keys)
        leaves = self._randomizer(pairs[:, 0])
        pose = jax.jit(lambda leaves, data: refresh_poses(Model(shared, leaves), data))  # Traced once for both uses.
        data = pose(leaves, shared.each_world(begin, leaves, keys))
        data, aux = shared.each_world(initialise, leaves, pairs[:, 1], data, *batched)
        unset = jnp.zeros(len(keys), bool)
        state = quarantine(shared, State(data, unset, unset, leaves, jnp.zeros_like(data.qpos)))
        return dataclasses.replace(state, data=pose(leaves, state.data)), aux

    def _select(self, mask: jax.Array, fresh: State, old: State) -> State:
        """`fresh` in the worlds where the mask is set, else `old`."""
        return devices.spread(select, mask, fresh, old)


def _keyframe_id(mj: mujoco.MjModel, name: str | None) -> int | None:
    names = [mj.key(i).name for i in range(mj.nkey)]
    if name is not None and name not in names:
        raise ValueError(f"unknown keyframe {name!r}: choose from {[*filter(None, names), None]}")
    return None if name is None else names.index(name)


def _uncommitted(tree: Any) -> Any:
    """MJX pins its arrays to the first device, which would clash with worlds that are spread over several."""
    return jax.tree.map(lambda x: jax.device_put(jax.device_get(x)), tree)


def _one_key(key: Any) -> jax.Array:
    dtype, shape = getattr(key, "dtype", type(key).__name__), np.shape(key)
    if dtype == np.uint32 and len(shape) == 1:
        return jax.random.wrap_key_data(key)
    if not isinstance(key, jax.Array) or not jnp.issubdtype(key.dtype, jax.dtypes.prng_key) or shape:
        raise ValueError(f"key must be one random key, such as jax.random.key(0), got {dtype} of shape {shape}")
    return key


def _checked(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    if value is None and name != "ctrl":
        return None
    value = value if isinstance(value, jax.Array | np.ndarray) or value is None else jnp.asarray(value)
    if np.shape(value) != shape:
        raise ValueError(f"{name} must have shape {shape}, got {np.shape(value)}")
    return value
