"""Task in many worlds, with episodes that restart by themselves.

make.py           building an `Env` from a task and a scene
episodes.py       the stages of a step
state.py          `EnvState`, and the names under which it is stored
task_checks.py    checks of what a task's methods return
first_state.py    which forces and sensors a task reads before its first step
realism.py        applying `Task.real`
other_cameras.py  showing a task's policy other cameras
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
from jax.typing import ArrayLike

import render
from mjxsim.arguments import count_keys, key_for_each, reset_mask, shaped
from mjxsim.env import episodes
from mjxsim.env.episodes import EnvSpec, Step
from mjxsim.env.first_state import fields_read_first
from mjxsim.env.other_cameras import seen_through
from mjxsim.env.state import EnvState, Obs
from mjxsim.sim import Sim
from mjxsim.task import Task
from render.common import devices

T = TypeVar("T")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Env:
    """Made by `mjxsim.make`. A pytree with pure methods: pass it to jitted functions as an argument."""

    _cameras: dict[str, render.Renderer]
    _spec: EnvSpec = dataclasses.field(metadata={"static": True})

    @property
    def sim(self) -> Sim:
        """Worlds' physics."""
        return self._spec.sim

    @property
    def task(self) -> Task:
        """Env's own copy of the task, after `Task.prepare`."""
        return self._spec.task

    @property
    def cameras(self) -> dict[str, render.Renderer]:
        """Renderer of each of the task's cameras, by name."""
        return dict(self._cameras)

    @property
    def dt(self) -> float:
        """Seconds per step."""
        return self.sim.dt

    @property
    def action_size(self) -> int:
        """Entries of one world's action."""
        return self.task.action_size

    @property
    def frame_stack(self) -> int:
        """How many frames each camera's entry of an observation holds."""
        return self._spec.frame_stack

    @property
    def auto_reset(self) -> bool:
        """Whether the step that ends an episode starts the next."""
        return self._spec.auto_reset

    @property
    def observation_spec(self) -> dict[str, jax.ShapeDtypeStruct]:
        """Shape and dtype of each entry of one world's observation."""
        obs = jax.eval_shape(Env.reset, self, jax.eval_shape(jax.random.key, 0))[1]
        return {name: jax.ShapeDtypeStruct(value.shape[1:], value.dtype) for name, value in obs.items()}

    def reset(
        self, key: jax.Array, state: EnvState | None = None, mask: ArrayLike | None = None
    ) -> tuple[EnvState, Obs]:
        """Start an episode in every world, or only in some.

        Args:
            key: One random key, or one for each of any number of worlds. A world's own key gives the same episode
                in any batch.
            state: The worlds so far, if only some are to restart.
            mask: (worlds,) bool, those of `state` that restart.

        Returns:
            The state, and the observation: a dict of arrays (worlds, ...).
        """
        worlds = count_keys(key, self.sim.worlds) if state is None else len(state.steps)
        keys = key_for_each(key, worlds)
        return self._run(episodes.reset, keys, state, reset_mask(state, mask, worlds), with_cameras=True)

    def step(self, state: EnvState, action: ArrayLike) -> tuple[EnvState, Step]:
        """Advance every world by `dt` seconds. It is `act` and then `observe`, as one program.

        Args:
            state: From `reset` or the last step.
            action: (worlds, action_size), which is clipped to [-1, 1].
        """
        return self._run(episodes.step, state, self._checked(state, action), with_cameras=True)

    def act(self, state: EnvState, action: ArrayLike) -> tuple[EnvState, Step]:
        """Take the first half of `step`: control, physics and reward. Give both results to `observe` next.

        Args:
            state: From `reset` or the last step.
            action: (worlds, action_size), which is clipped to [-1, 1].

        Returns:
            The state before any restart, and a Step whose `obs` is empty.
        """
        return self._run(episodes.act, state, self._checked(state, action))

    def observe(
        self, state: EnvState, step: Step, restart: ArrayLike | None = None, key: jax.Array | None = None
    ) -> tuple[EnvState, Step]:
        """Take the second half of `step`: restart episodes, render, and fill in the observation.

        Args:
            state: From `act`.
            step: From `act`.
            restart: (worlds,) bool, the worlds that start a new episode. By default they are those whose episode has
                ended, or without `auto_reset` those that diverged.
            key: For the new episodes, as in `reset`. By default each world draws from its own.
        """
        worlds = len(state.steps)
        mask = None if restart is None else shaped("restart", restart, (worlds,))
        keys = None if key is None else key_for_each(key, worlds)
        return self._run(episodes.finish_step, state, step, mask, keys, with_cameras=True)

    def expert(self, state: EnvState) -> jax.Array:
        """Return the actions (worlds, action_size) of `Task.expert`, clipped to [-1, 1].

        Args:
            state: From `reset` or the last step.
        """
        return self._run(episodes.expert_actions, state)

    def replace(
        self,
        *,
        cameras: Mapping[str, render.Renderer] | None = None,
        final_obs: bool | None = None,
        worlds: int | None = None,
        lean: bool | None = None,
    ) -> "Env":
        """Return the same task and physics, whose states it takes, observed in another way.

        Args:
            cameras: Renderers in place of `cameras`. They must include those whose frames the task reads by name.
            final_obs: As for `make`.
            worlds: Likewise. It compiles anew, but shares the scene and the cameras.
            lean: Of the contacts, forces and sensors of an episode's first state, leave at zero those that the task
                never reads there. That compiles faster, and changes no observation, reward or action.
        """
        spec = self._spec if final_obs is None else dataclasses.replace(self._spec, final_obs=final_obs)
        renderers = self._cameras if cameras is None else dict(cameras)
        if worlds is not None and worlds != self.sim.worlds:
            spec = dataclasses.replace(spec, sim=self.sim._with_worlds(worlds))
            # By way of the host, since another number of worlds may be spread over other devices.
            renderers = devices.place(jax.device_put(jax.device_get(renderers)), worlds, shared=True)
        if lean is False:
            spec = dataclasses.replace(spec, first_fields=None)
        elif lean and spec.first_fields is None:
            spec = dataclasses.replace(spec, first_fields=())
            state, _ = jax.eval_shape(Env.reset, Env(renderers, spec), jax.eval_shape(jax.random.key, 0))
            if names := fields_read_first(spec, renderers, state):
                spec = dataclasses.replace(spec, first_fields=names)
        return Env(renderers, spec)

    def seen_through(self, cameras: Mapping[str, Mapping[str, Any]]) -> "Env":
        """Return the same episodes, in which the observation's pictures are those of other cameras.

        A camera of the task's own still passes through its `observe`, and keeps its `every`.

        Args:
            cameras: By the name of any of the scene's cameras, the options of its renderer.
        """
        task = seen_through(self.task, cameras)
        renderers = dict(self._cameras)
        for name in cameras:
            if task.cameras[name] != self.task.cameras.get(name):
                options = {option: value for option, value in task.cameras[name].items() if option != "every"}
                renderers[name] = self.sim.camera(name, **options)
        return Env(renderers, dataclasses.replace(self._spec, task=task))

    def _checked(self, state: EnvState, action: ArrayLike) -> jax.Array:
        return shaped("action", action, (len(state.steps), self.action_size))

    def _run(self, stage: Callable[..., T], *batched: object, with_cameras: bool = False) -> T:
        devices.require_unforked()
        worlds = len(jax.tree.leaves(batched)[0])
        shared = (self._cameras,) if with_cameras else ()
        return _on_devices(stage, self._spec, devices.place(batched, worlds), shared)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _on_devices(stage: Callable[..., T], spec: EnvSpec, batched: tuple[object, ...], shared: tuple[object, ...]) -> T:
    """Split an Env's worlds over the devices. Nothing else does."""
    return devices.spread(functools.partial(stage, spec), *batched, shared=shared)
