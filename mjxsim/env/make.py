"""`make`, which builds an Env from a task and a scene."""

import copy
import dataclasses
import os
import sys
from pathlib import Path

import jax
import jax.numpy as jnp

from mjxsim.env import Env
from mjxsim.env.episodes import EnvSpec
from mjxsim.env.realism import Realism, retime, settled
from mjxsim.physics.engines.containers import NeedsMjx
from mjxsim.physics.model import unproven_features
from mjxsim.real_settings import Real, settings_of
from mjxsim.scene import Scene, load_scene
from mjxsim.sim import Sim
from mjxsim.task import Task
from mjxsim.tasks.registry import find_task
from render.common import devices
from render.common.errors import UserError
from render.options import whole_number

_MAX_FRAME_STACK = 64
_MAX_INT32 = 2**31 - 1


def make(
    task: str | Task,
    worlds: int = 64,
    scene: str | os.PathLike[str] | Scene | None = None,
    frame_stack: int = 1,
    action_delay: tuple[int, int] = (0, 0),
    auto_reset: bool = True,
    *,
    final_obs: bool = False,
    physics: str = "auto",
    real: bool | Real | None = None,
    expected_steps: int | None = None,
) -> Env:
    """Build an environment that runs a task in many worlds.

    Args:
        task: A `Task`, which is copied; a built-in task's name; or "file.py:Class".
        worlds: How many worlds run side by side.
        scene: A `Scene`, an MJCF file or a built-in scene's name, in place of the task's scene.
        frame_stack: How many frames each camera's entry holds, along its channel axis, the oldest first.
        action_delay: (fewest, most) steps. Each episode applies its actions late by a number drawn from this inclusive
            range.
        auto_reset: Whether the step that ends an episode starts the next.
        final_obs: Whether `Step.final_obs` gives the observation before that reset, at the cost of a second render in
            steps that end an episode.
        physics: The engine: "auto", "mjx", "warp", "mujoco" or "mjx-stock", as for `Sim`.
        real: In place of the task's `real`: whether, or how, episodes are like a real robot's.
        expected_steps: As for `Sim`.

    Returns:
        The environment. It compiles on first use.
    """
    devices.require_unforked()
    task = find_task(task)() if isinstance(task, str) else task
    if not isinstance(task, Task):
        raise UserError(f"task must be a name or an instance of mjxsim.Task, not {task!r}")
    task = copy.copy(task._as_written or task)
    if real is not None:
        task.real = real
    frame_stack = whole_number("frame_stack", frame_stack, _MAX_FRAME_STACK)
    action_delay = _checked_delay(action_delay)

    if scene is None:
        scene = _scene_of(task)
    if not isinstance(scene, Scene):
        scene = load_scene(scene)
    scene = task._complete_scene(scene)
    if type(task).edit_scene is not Task.edit_scene:
        scene = scene._edited(task.edit_scene)
    settings = settings_of(task.real)
    if settings:
        settings = settled(settings, scene.model)
        scene = retime(settings, task, scene)
    task.prepare(scene)
    _check_attributes(task)

    randomizes = type(task).randomize is not Task.randomize
    realism = None
    if settings:
        realism = Realism(settings, task, scene.model)
        task = realism.task
        randomizes |= realism.randomizes
    randomize = task.randomize if randomizes else None
    sim = Sim(scene, worlds, task.substeps, task.keyframe, physics, randomize, expected_steps=expected_steps)
    renderers = {}
    skipping = {}
    for name, given in task.cameras.items():
        options = dict(given)
        every = whole_number(f"every, of camera {name!r},", options.pop("every", 1), _MAX_INT32)
        renderers[name] = sim.camera(name, **options)
        if every > 1:
            skipping[name] = every
    spec = EnvSpec(
        task=task,
        sim=sim,
        frame_stack=frame_stack,
        action_delay=action_delay,
        auto_reset=bool(auto_reset),
        final_obs=bool(final_obs),
        every=skipping,
        realism=realism,
    )
    env = Env(renderers, spec)
    if physics == "auto" and sim.physics != "mjx" and _calls_mjx_stages(env):
        if unproven := unproven_features.unproven(scene.model):
            raise UserError(
                f"{type(task).__name__} calls MJX's own stages, which differ from C MuJoCo on {unproven[0].phrase}; "
                'read the data that a step gives instead, or accept that with physics="mjx"'
            )
        sim = Sim(scene, worlds, substeps=task.substeps, keyframe=task.keyframe, physics="mjx", randomize=randomize)
        return Env(renderers, dataclasses.replace(spec, sim=sim))
    return env


def _calls_mjx_stages(env: Env) -> bool:
    """Tell whether the task calls the likes of `mjx.forward`, which the other engines' data has no room for."""
    if type(env.task).__module__.startswith("mjxsim.tasks."):
        return False

    def play(env: Env, key: jax.Array) -> None:
        state, _ = env.reset(key)
        env.act(state, jnp.zeros((env.sim.worlds, env.action_size)))

    without_forces = Env(env.cameras, dataclasses.replace(env._spec, first_fields=()))  # It is quicker to trace.
    try:
        jax.eval_shape(play, without_forces, jax.eval_shape(jax.random.key, 0))
    except Exception as error:  # Any other fault of the task's is raised again when it is used.
        return isinstance(error, NeedsMjx)
    return False


def _checked_delay(action_delay: tuple[int, int]) -> tuple[int, int]:
    if isinstance(action_delay, tuple | list) and len(action_delay) == 2:
        fewest, most = action_delay
        if isinstance(fewest, int) and isinstance(most, int) and 0 <= fewest <= most:
            return fewest, most
    raise UserError(f"action_delay must be (fewest, most) whole steps from 0, not {action_delay!r}")


def _scene_of(task: Task) -> str | Path:
    """Find the task's scene. A relative path is looked for beside the task's file first."""
    task_file = getattr(sys.modules.get(type(task).__module__), "__file__", None)
    if task_file:
        beside = Path(task_file).parent / task.scene
        if beside.is_file():
            return beside
    return task.scene


def _check_attributes(task: Task) -> None:
    task_name = type(task).__name__
    for attribute in ("action_size", "max_steps"):
        whole_number(f"{task_name}.{attribute}", getattr(task, attribute, None), _MAX_INT32)
    if not isinstance(task.cameras, dict) or not all(isinstance(options, dict) for options in task.cameras.values()):
        raise UserError(f'{task_name}.cameras must be like {{"wrist": {{"width": 64, "height": 64}}}}')
