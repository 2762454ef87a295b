"""Many worlds of one scene: reset, step and render them together."""

import inspect
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

from mjxsim.arguments import one_key, reset_mask, shaped
from mjxsim.keyframes import keyframe_id
from mjxsim.physics.randomize import Randomize
from mjxsim.physics.state import State, select
from mjxsim.physics.worlds import Physics
from mjxsim.scene import Scene
from render import Frame, Look, Renderer
from render.support import devices, memory
from render.support.errors import UserError

_CAMERA_OPTIONS = inspect.getfullargspec(Renderer.__init__).kwonlyargs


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
                raise UserError(f"{name} must be a positive integer, got {count!r}")
        if not isinstance(scene, Scene):
            raise UserError(f"a Sim takes a Scene, as from mjxsim.load_scene, not {type(scene).__name__}")
        self.scene = scene
        self.worlds = int(worlds)
        self.substeps = int(substeps)
        self.dt = float(scene.model.opt.timestep * substeps)
        start = keyframe_id(scene.model, keyframe)
        self._physics = Physics(scene.model, self.worlds, self.substeps, start, physics, randomize)
        self.model = self._physics.model
        self._jit_reset = jax.jit(self._reset)
        self._jit_step = jax.jit(self._step)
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

    def camera(self, name: str | int, **options: Any) -> Renderer:
        """A renderer for one of the scene's cameras; the options are `render.Renderer`'s."""
        if unknown := sorted(options.keys() - set(_CAMERA_OPTIONS)):
            raise UserError(f"camera {name!r} has no option {unknown[0]!r}; use {', '.join(_CAMERA_OPTIONS)}")
        renderer = Renderer(self.scene.model, self.scene.splats, camera=name, **options)
        what = f"{self.worlds:,} frames of {renderer.width}x{renderer.height}"
        memory.require(self.worlds * renderer._plan.frame_bytes, what, "use fewer worlds, pixels or samples")
        return devices.place(renderer, self.worlds, shared=True)

    def render(self, renderer: Renderer, state: State, look: Look | None = None) -> Frame:
        """Draw every world. The arrays of `look`, like those of the frame, have a leading worlds axis."""
        worlds = len(state.diverged)
        for leaf in jax.tree.leaves(look):
            if np.shape(leaf)[:1] != (worlds,):
                raise UserError(f"look must have a leading axis of {worlds} worlds, got shape {np.shape(leaf)}")
        return self._jit_render(devices.place(renderer, worlds, shared=True), *devices.place((state, look), worlds))

    # The compiled halves of those methods. Each splits the worlds over the devices once.

    def _reset(self, key: jax.Array, old: State | None, mask: jax.Array | None, given: dict[str, jax.Array]) -> State:
        def set_given(
            _: jax.Array, model: mjx.Model, data: mjx.Data, own: dict[str, jax.Array]
        ) -> tuple[mjx.Data, None]:
            return data.replace(**own), None

        def reset_here(keys: jax.Array, old: State | None, mask: jax.Array, given: dict[str, jax.Array]) -> State:
            fresh, _ = self._physics.start(keys, set_given, given)
            return fresh if old is None else select(mask, fresh, old)

        keys = jax.random.split(key, self.worlds if old is None else len(old.diverged))
        return devices.spread(reset_here, keys, old, mask, given)

    def _step(self, state: State, ctrl: jax.Array) -> State:
        return devices.spread(self._physics.step, state, ctrl)

    def _render(self, renderer: Renderer, state: State, look: Look | None) -> Frame:
        def render_here(state: State, look: Look | None, renderer: Renderer) -> Frame:
            return self._physics.each_world(renderer, state, look)

        return devices.spread(render_here, state, look, shared=(renderer,))
