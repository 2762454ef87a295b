"""Observing a stored episode again, as its task would show it to a policy."""

import operator
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import mjxsim
import render
from render.common.errors import UserError
from render.common.names import plain_name
from render.frame import is_colour_picture
from render.maths.tracing import arguments_read
from train.datasets.recorder import STATE_FIELDS
from train.loop.episode_renderer import EpisodeRenderer
from train.loop.episodes import MEMORY_PREFIX, MODEL_PREFIX, Arrays, Episode
from train.loop.health import require_room
from train.networks import Obs, actor_inputs
from train.replay.transitions import OBS_PREFIX

_DATA_PREFIX = "physics/data/"  # of `EnvState.to_arrays`

Frames = dict[str, render.Frame]


class Observer:
    """Works out again, from stored states, the pictures of an observation and all else that depends on a camera.

    Args:
        env: Its task and scene are used.
        cameras: As for `Env.seen_through`.
        seed: Seeds whatever the task's `observe` draws at random.

    Attributes:
        shapes: Of those entries, by name.
    """

    def __init__(self, env: mjxsim.Env, cameras: Mapping[str, Mapping[str, Any]], seed: int) -> None:
        delays = env.task.describe().get("delays") if env.task.real else None
        if delays and (delays["cameras"] or getattr(env.task.real, "camera_effects", True)):
            raise UserError(
                "pictures with camera_delay or camera_effects cannot be drawn again from stored states; "
                "record the task's expert in the new scene or cameras"
            )
        env = env.replace(worlds=1).seen_through(cameras)
        # Episodes bring their own looks, and the task's may name scans that this scene lacks. The task is a copy.
        env.task.look = lambda key: render.Look()  # type: ignore[method-assign]
        self._env = env = env.replace(lean=True)
        self._rng = np.random.default_rng(seed)
        self._stage = stage = EpisodeRenderer(env.sim.scene)
        key = np.zeros(2, np.uint32)
        arrays = jax.eval_shape(lambda env: {name: x[0] for name, x in env.reset(key)[0].to_arrays().items()}, env)
        frames = jax.eval_shape(
            lambda cameras: {name: draw(stage.model, stage.data) for name, draw in cameras.items()}, env.cameras
        )

        def read_by(names: list[str]) -> tuple[dict[str, bool], dict[str, bool]]:
            def entries(arrays: Arrays, frames: Frames) -> Obs:
                return {name: entry for name, entry in _observe(env, key, arrays, frames).items() if name in names}

            of_state, of_frames = arguments_read(entries, arrays, frames)
            return of_state, {name: any(jax.tree.leaves(frame)) for name, frame in of_frames.items()}

        spec = jax.eval_shape(_observe, env, key, arrays, frames)
        self.shapes = {
            name: entry.shape
            for name, entry in spec.items()
            if is_colour_picture(entry) or any(read_by([name])[1].values())
        }
        of_state, of_frames = read_by(list(self.shapes))
        self._needed = {name: arrays[name] for name, is_read in of_state.items() if is_read}
        self._cameras = [name for name, is_read in of_frames.items() if is_read]
        self._blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), frames)

    def __call__(self, episode: Episode, shown: Episode | None = None) -> Episode:
        """Give the episode those entries as they are in `shown`, which is the same episode as this scene has it."""
        shown = shown or episode
        self._stage.begin(shown.conditions)
        frames = dict(self._blank)
        observed = []
        for time in range(episode.length):
            self._stage.pose(shown.steps, time)
            for name in self._cameras:
                if time % self._env.task.cameras[name].get("every", 1) == 0:
                    frames[name] = self._stage.frame(self._env.cameras[name])
                    require_room(overflow=frames[name].overflow)
            key = self._rng.integers(2**32, size=2, dtype=np.uint32)
            obs = _observe(self._env, key, self._state(shown.steps, time), frames)
            observed.append(jax.device_get({name: obs[name] for name in self.shapes}))

        stale = {OBS_PREFIX + plain_name(name) for name in self.shapes}
        stale |= {
            name for name, array in episode.steps.items() if name.startswith(OBS_PREFIX) and is_colour_picture(array[0])
        }
        kept = {name: array for name, array in episode.steps.items() if name not in stale}
        fresh = {OBS_PREFIX + name: np.stack([obs[name] for obs in observed]) for name in self.shapes}
        return episode._replace(steps=kept | fresh)

    def _state(self, steps: Arrays, time: int) -> Arrays:
        """Return what the task reads of the state that was last posed."""
        model = self._stage.model
        data = self._stage.data
        if any(name.startswith(_DATA_PREFIX) for name in self._needed):
            for name in STATE_FIELDS:
                field = getattr(data, name)
                stored = steps[f"sim/{name}"][time]
                if stored.size == field.size:  # Another scene may have other actuators.
                    field[:] = stored.reshape(field.shape)
            data.time = time * self._env.dt
            mujoco.mj_forward(model, data)

        state = {}
        for name, like in self._needed.items():
            if name.startswith(_DATA_PREFIX):
                value = getattr(data, name.removeprefix(_DATA_PREFIX))
            elif name.startswith(MODEL_PREFIX):
                value = operator.attrgetter(name.removeprefix(MODEL_PREFIX))(model)
            elif name.startswith(MEMORY_PREFIX) and name in steps and steps[name][time].shape == like.shape:
                value = steps[name][time]
            else:
                raise UserError(f"the task's pictures depend on {name}, which these episodes lack; record them afresh")
            state[name] = np.array(value, like.dtype).reshape(like.shape)
        return state


@jax.jit
def _observe(env: mjxsim.Env, key: jax.Array, arrays: Arrays, frames: Frames) -> Obs:
    """Return what the actor sees of one world, given those of its arrays that matter, by their stored names."""
    blank, _ = env.reset(key)
    state = blank.with_arrays(blank.to_arrays() | {name: array[None] for name, array in arrays.items()})
    data, memory = jax.tree.map(lambda x: x[0], (state.sim.data, state.memory))
    drawn = {name.removeprefix(MODEL_PREFIX): x for name, x in arrays.items() if name.startswith(MODEL_PREFIX)}
    obs = env.task.observe(jax.random.wrap_key_data(key), env.sim.model.tree_replace(drawn), data, memory, frames)
    return {name: jnp.asarray(entry) for name, entry in actor_inputs(obs).items()}
