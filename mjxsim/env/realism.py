"""Applying `Task.real`: to the scene and the task when an Env is made, and then to each step."""

import copy
import dataclasses
import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

import render
from mjxsim.real import camera, servos
from mjxsim.real.delays import Delays, Past, whole_substeps
from mjxsim.real.joint_targets import with_real_joints
from mjxsim.real_settings import Real
from mjxsim.scene import Scene
from mjxsim.task import Task
from mjxsim.tasks import variation
from render.common.errors import UserError

Frames = dict[str, render.Frame]
_OWN_DRAWS = 1 << 22  # folded into a key, so that the task draws what it would without `real`


def settled(real: Real, model: mujoco.MjModel) -> Real:
    """Decide the settings that depend on whether the robot has position servos."""
    has_servos = servos.readings(model) is not None
    if not has_servos and (real.joint_targets or real.measured_only):
        raise UserError("joint_targets and measured_only need a robot whose actuators are all position servos")
    if not has_servos and None in (real.joint_targets, real.measured_only):
        warnings.warn("not every actuator is a position servo, so the task keeps its actions and proprio", stacklevel=1)
    targets, measured = (has_servos if part is None else part for part in (real.joint_targets, real.measured_only))
    return dataclasses.replace(real, joint_targets=targets, measured_only=measured, rate=real._rate(targets))


def retime(real: Real, task: Task, scene: Scene) -> Scene:
    """Set the task's `substeps` for the rate, and give the scene a timestep that fits it and no delays of its own."""
    timestep = scene.model.opt.timestep
    if real.rate:
        task.substeps = whole_substeps(1 / real.rate, timestep)
        timestep = 1 / (real.rate * task.substeps)
    has_delays = scene.model.actuator_delay.any()
    if not has_delays and math.isclose(timestep, scene.model.opt.timestep):
        return scene

    def edit(spec: mujoco.MjSpec) -> None:
        spec.option.timestep = timestep
        if has_delays:
            servos.take_out_delays(spec)

    return scene._edited(edit)


class Realism:
    """What `Real` adds to an Env.

    Args:
        real: From `settled`.
        task: After `Task.prepare`.
        model: The scene's model.

    Attributes:
        task: The task to run in its place.
        delays: Steps the physics, and poses it for the cameras.
        randomizes: Whether that task's `randomize` must be called, whatever its class.
    """

    def __init__(self, real: Real, task: Task, model: mujoco.MjModel) -> None:
        self._real = real
        self._own_task = task
        self._model = model
        self._filmed = list(task.cameras) if real.camera_effects else []
        self.delays = Delays(real, model, task.substeps, task.cameras)
        self.randomizes = real.vary_servos or bool(self._filmed)

        changed: Any = copy.copy(task)
        if real.joint_targets or real.measured_only:
            changed = with_real_joints(
                task, model, real.joint_speed, bool(real.joint_targets), bool(real.measured_only)
            )
        describe = changed.describe
        changed.describe = lambda: describe() | {"delays": self.delays.describe()}
        changed.randomize = self._randomize
        changed._as_written = task
        self.task: Task = changed

    def _randomize(self, key: jax.Array, model: mjx.Model) -> mjx.Model:
        model = self._own_task.randomize(key, model)
        servo_key, mounting_key = jax.random.split(jax.random.fold_in(key, _OWN_DRAWS))
        if self._real.vary_servos and self._model.nu:
            model = servos.vary(servo_key, model, self._model)
        if self._filmed:
            cameras = np.array([self._model.camera(name).id for name in self._filmed])
            turn_key, shift_key = jax.random.split(mounting_key)
            model = model.replace(
                **variation.vary_mounting(turn_key, shift_key, model.cam_pos, model.cam_quat, cameras)
            )
        return model

    def begin(self, keys: jax.Array, sim: Any) -> Past:
        """Draw what each episode keeps."""

        def own_keys(number: int) -> jax.Array:
            return jax.vmap(lambda key: jax.random.fold_in(key, _OWN_DRAWS + number))(keys)

        past = self.delays.begin(own_keys(0), sim)
        for number, name in enumerate(self._filmed, 1):
            past[f"{name}:traits"] = jax.vmap(camera.draw_traits)(own_keys(number))
            past[f"{name}:exposure"] = jnp.zeros(len(keys), jnp.float32)
        return past

    def film(self, past: Past, keys: jax.Array, frames: Frames, is_first: jax.Array, dt: float) -> tuple[Past, Frames]:
        """Pass the frames through each episode's cameras, `dt` seconds after the last."""
        past = dict(past)
        frames = dict(frames)
        for number, name in enumerate(self._filmed):
            if name in frames and camera.has_colour(frames[name]):
                noise_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, _OWN_DRAWS + number)
                each_world = jax.vmap(camera.film, (0, 0, 0, 0, 0, None))
                frames[name], past[f"{name}:exposure"] = each_world(
                    noise_keys, past[f"{name}:traits"], past[f"{name}:exposure"], frames[name], is_first, dt
                )
        return past, frames
