"""Batched simulator: many worlds of one scene, which are reset, stepped and rendered together."""

import copy
import functools
import inspect
from typing import Any

import jax
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

from mjxsim.arguments import one_key, reset_mask, shaped
from mjxsim.keyframes import keyframe_id
from mjxsim.physics.randomize import Randomize
from mjxsim.physics.state import State, select
from mjxsim.physics.step import Physics
from mjxsim.scene import Scene
from render import Frame, Lidar, Look, Renderer
from render.common import devices, memory
from render.common.errors import UserError
from render.view.types import OPAQUE

_Overrides = dict[str, jax.Array]  # fields of the data that a reset sets, by name


@jax.tree_util.register_static
class Sim:
    """Batch of independent worlds. Its methods are pure, and work eagerly or under `jit`, `scan` and `shard_map`.

    Args:
        scene: What every world holds.
        worlds: How many there are.
        substeps: Physics steps, each of the scene's timestep, per call of `step`.
        keyframe: The name of the keyframe that worlds start from, or None for the model's defaults.
        physics: The engine: "mjx" (JAX, on any device), "warp" (MuJoCo Warp), "mujoco" (C MuJoCo, on the host) or
            "mjx-stock" (`mjx.step`, unchanged). "auto" takes one that is right and fast for the scene and the device.
        randomize: `(key, model) -> model` for one world, drawn at each reset.
        expected_steps: About how many steps all worlds will take together, if known. For a brief job on a CPU, "auto"
            then takes C MuJoCo, which needs no compiling.

    Attributes:
        scene: The scene that was given.
        worlds: How many worlds `reset` starts.
        substeps: Physics steps per call of `step`.
        dt: Seconds per call of `step`.
        model: The `mjx.Model` of one world, before any randomising.
        physics: The engine in use, which is never "auto".
    """

    scene: Scene
    worlds: int
    substeps: int
    dt: float
    model: mjx.Model
    physics: str

    def __init__(
        self,
        scene: Scene,
        worlds: int = 64,
        substeps: int = 50,
        keyframe: str | None = None,
        physics: str = "auto",
        randomize: Randomize | None = None,
        *,
        expected_steps: int | None = None,
    ) -> None:
        counts = {"worlds": worlds, "substeps": substeps}
        if expected_steps is not None:
            counts["expected_steps"] = expected_steps
        for name, count in counts.items():
            if not isinstance(count, int | np.integer) or count < 1:
                raise UserError(f"{name} must be a positive integer, got {count!r}")
        if not isinstance(scene, Scene):
            raise UserError(f"a Sim takes a Scene, as from mjxsim.load_scene, not {type(scene).__name__}")
        devices.require_unforked()
        self.scene = scene
        self.worlds = int(worlds)
        self.substeps = int(substeps)
        self.dt = float(scene.model.opt.timestep * substeps)
        keyframe_index = keyframe_id(scene.model, keyframe)
        self._physics = Physics(
            scene.model, self.worlds, self.substeps, keyframe_index, physics, randomize, expected_steps
        )
        self.model = self._physics.model
        self.physics = self._physics.engine
        self._keyframe = keyframe
        self._randomize = randomize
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
        """Start every world afresh, or only some.

        Args:
            key: One random key, for `randomize`.
            state: The worlds so far, if only some are to restart.
            mask: (worlds,) bool, those of `state` that restart.
            qpos: (worlds, nq) positions, in place of the keyframe's.
            qvel: (worlds, nv) velocities, in place of the keyframe's.

        Returns:
            The state, whose poses, contacts, forces and sensors all describe its `qpos` and `qvel`.
        """
        worlds = self.worlds if state is None else len(state.diverged)
        overrides = {}
        if qpos is not None:
            overrides["qpos"] = shaped("qpos", qpos, (worlds, self.model.nq))
        if qvel is not None:
            overrides["qvel"] = shaped("qvel", qvel, (worlds, self.model.nv))
        mask = reset_mask(state, mask, worlds)
        key = devices.place(one_key(key), worlds, shared=True)
        state, mask, overrides = devices.place((state, mask, overrides), worlds)
        return self._jit_reset(key, state, mask, overrides)

    def step(self, state: State, ctrl: ArrayLike) -> State:
        """Advance every world by `dt` seconds.

        Args:
            state: From `reset` or the last step.
            ctrl: (worlds, nu) controls of the actuators, which are held through the substeps.

        Returns:
            The new state, whose poses, contacts, forces and sensors all describe its `qpos` and `qvel`.
        """
        worlds = len(state.diverged)
        ctrl = shaped("ctrl", ctrl, (worlds, self.model.nu))
        state, ctrl = devices.place((state, ctrl), worlds)
        return self._jit_step(state, ctrl)

    def camera(self, name: str | int, **options: Any) -> Renderer:
        """Build a renderer for one of the scene's cameras.

        Args:
            name: The camera's name or id.
            **options: The keyword arguments of `render.Renderer`, such as `width` and `height` in pixels. With
                `rings`, they are those of `render.Lidar`, which is then mounted where the camera is.

        Returns:
            A renderer to keep, and to pass to `render`.
        """
        kind = Lidar if "rings" in options else Renderer
        known = inspect.getfullargspec(kind.__init__).kwonlyargs
        unknown = sorted(options.keys() - set(known))
        if unknown:
            raise UserError(f"camera {name!r} has no option {unknown[0]!r}; use {', '.join(known)}")
        renderer = kind(self._model_to_draw, self.scene.splats, camera=name, **options)
        what = f"{self.worlds:,} frames of {renderer.width}x{renderer.height}"
        memory.require(self.worlds * renderer._plan.frame_bytes, what, "use fewer worlds, pixels or samples")
        return devices.place(renderer, self.worlds, shared=True)

    def render(self, renderer: Renderer, state: State, look: Look | None = None) -> Frame:
        """Draw every world from one camera.

        Args:
            renderer: From `camera`.
            state: From `reset` or `step`.
            look: The appearance of each world's splats. Its arrays have a leading worlds axis.

        Returns:
            A frame whose arrays have a leading worlds axis, such as `rgb` (worlds, height, width, 3).
        """
        worlds = len(state.diverged)
        for leaf in jax.tree.leaves(look):
            if np.shape(leaf)[:1] != (worlds,):
                raise UserError(f"look must have a leading axis of {worlds} worlds, got shape {np.shape(leaf)}")
        renderer = devices.place(renderer, worlds, shared=True)
        state, look = devices.place((state, look), worlds)
        return self._jit_render(renderer, state, look)

    @functools.cached_property
    def _model_to_draw(self) -> mujoco.MjModel:
        """Copy the model with the alphas that `randomize` can give, since a renderer is built for its model's."""
        draws = self._physics.sample_draws("geom_rgba", "mat_rgba")
        model = copy.copy(self.scene.model) if draws else self.scene.model
        for name, colours in draws.items():
            drawn = colours[..., 3]
            alpha = getattr(model, name)[:, 3]
            alpha[(alpha == 0) & (drawn > 0).any(0)] = 1
            alpha[((drawn > 0) & (drawn < OPAQUE)).any(0)] = OPAQUE / 2
        return model

    def _with_worlds(self, worlds: int) -> "Sim":
        return Sim(self.scene, worlds, self.substeps, self._keyframe, self.physics, self._randomize)

    # The compiled halves of those methods. Each splits the worlds over the devices once.

    def _reset(self, key: jax.Array, old: State | None, mask: jax.Array | None, overrides: _Overrides) -> State:
        def reset_on_device(keys: jax.Array, old: State | None, mask: jax.Array, overrides: _Overrides) -> State:
            fresh, _ = self._physics.start(keys, _apply_overrides, overrides)
            fresh = self._physics.forward(fresh)
            return fresh if old is None else select(mask, fresh, old)

        worlds = self.worlds if old is None else len(old.diverged)
        return devices.spread(reset_on_device, jax.random.split(key, worlds), old, mask, overrides)

    def _step(self, state: State, ctrl: jax.Array) -> State:
        return devices.spread(self._physics.step, state, ctrl)

    def _render(self, renderer: Renderer, state: State, look: Look | None) -> Frame:
        def render_on_device(state: State, look: Look | None, renderer: Renderer) -> Frame:
            return self._physics.each_world(renderer, state, look)

        return devices.spread(render_on_device, state, look, shared=(renderer,))


def _apply_overrides(key: jax.Array, model: mjx.Model, data: mjx.Data, overrides: _Overrides) -> tuple[mjx.Data, None]:
    return data.replace(**overrides), None
