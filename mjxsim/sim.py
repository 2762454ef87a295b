"""Many worlds of one scene: reset, step and render them together."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

import render
from mjxsim.arguments import one_key, reset_mask, shaped
from mjxsim.keyframes import keyframe_id
from mjxsim.physics import devices, features
from mjxsim.physics.constants import default_pose
from mjxsim.physics.engines import ENGINES
from mjxsim.physics.kinematics import refresh_poses
from mjxsim.physics.model import Model, Shared
from mjxsim.physics.randomize import Randomize, Randomizer
from mjxsim.physics.state import State, quarantine, scrub, select
from mjxsim.scene import Scene
from render import memory

_CAMERA_OPTIONS = inspect.getfullargspec(render.Renderer.__init__).kwonlyargs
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

    scene: Scene
    worlds: int
    substeps: int
    dt: float  # seconds per call of `step`
    model: mjx.Model  # before any randomising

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
        if physics not in ENGINES:
            raise ValueError(f"unknown physics {physics!r}: choose from {list(ENGINES)}")
        if not isinstance(scene, Scene):
            raise ValueError(f"a Sim takes a Scene, as from mjxsim.load_scene, not {type(scene).__name__}")
        mj, engine = scene.model, ENGINES[physics]
        key = keyframe_id(mj, keyframe)
        features.check_any_engine(mj)
        self.scene, self.worlds, self.substeps = scene, int(worlds), int(substeps)
        self.dt = float(mj.opt.timestep * substeps)
        model, blank, meshes = engine.put(mj)
        self.model, blank = _uncommitted((model, blank))
        self._shared = Shared(mj, self.model, blank, meshes, key)
        state_bytes = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(self._shared.start))
        memory.require(2 * self.worlds * state_bytes, f"stepping {self.worlds:,} worlds", "use fewer worlds")
        self._randomizer = Randomizer(self._shared, randomize, engine.inert(self._shared))
        self._advance = engine.stepper(self._shared, self.worlds, self._randomizer.names)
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
        worlds = self.worlds if state is None else len(state.diverged)
        given = {
            name: shaped(name, value, (worlds, size))
            for name, value, size in (("qpos", qpos, self.model.nq), ("qvel", qvel, self.model.nv))
            if value is not None
        }
        batched = devices.place((state, reset_mask(state, mask, worlds), given), worlds)
        return self._jit_reset(devices.place(one_key(key), worlds, shared=True), *batched)

    def step(self, state: State, ctrl: ArrayLike) -> State:
        """Advance every world by `dt` seconds, holding `ctrl` (worlds, nu)."""
        worlds = len(state.diverged)
        return self._jit_step(*devices.place((state, shaped("ctrl", ctrl, (worlds, self.model.nu))), worlds))

    def camera(self, name: str | int, **options: Any) -> render.Renderer:
        """A renderer for one of the scene's cameras; the options are `render.Renderer`'s."""
        if unknown := sorted(options.keys() - set(_CAMERA_OPTIONS)):
            raise ValueError(f"camera {name!r} has no option {unknown[0]!r}; use {', '.join(_CAMERA_OPTIONS)}")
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

    def _reset(self, key: jax.Array, old: State | None, mask: Any, given: dict[str, jax.Array]) -> State:
        def init(_: jax.Array, model: mjx.Model, data: mjx.Data, given: dict[str, jax.Array]) -> tuple[mjx.Data, None]:
            return data.replace(**given), None

        keys = jax.random.split(key, self.worlds if old is None else len(old.diverged))
        fresh, _ = devices.spread(functools.partial(self._start_here, init), keys, given)
        return fresh if old is None else devices.spread(select, mask, fresh, old)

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


def _uncommitted(tree: Any) -> Any:
    """MJX pins its arrays to the first device, which would clash with worlds that are spread over several."""
    return jax.tree.map(lambda x: jax.device_put(jax.device_get(x)), tree)
