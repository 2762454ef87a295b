"""Building an Env from a task and a scene."""

import copy
import os
import sys
from pathlib import Path

from mjxsim.env import Env
from mjxsim.episodes import EnvSpec
from mjxsim.scene import Scene, load_scene
from mjxsim.sim import Sim
from mjxsim.task import Task
from mjxsim.tasks.finding import find_task
from render.options import whole_number
from render.support.errors import UserError


def make(
    task: str | Task,
    worlds: int = 64,
    scene: str | os.PathLike[str] | Scene | None = None,
    frame_stack: int = 1,
    action_delay: tuple[int, int] = (0, 0),
    auto_reset: bool = True,
    *,
    final_obs: bool = False,
    physics: str = "mjx",
) -> Env:
    """Run a task in many worlds.

    Args:
        task: A Task, a built-in task's name, or "file.py:Class".
        scene: Replaces the task's scene.
        frame_stack: How many frames each camera's entry holds, along its channel axis, the oldest first.
        action_delay: Each episode applies actions late by a number of steps drawn from this inclusive range.
        auto_reset: Start a new episode in the step that ends one.
        final_obs: Also give the observation before that reset, at the cost of a second render.
        physics: As for Sim.
    """
    task = find_task(task)() if isinstance(task, str) else copy.copy(task)
    if not isinstance(task, Task):
        raise UserError(f"task must be a name or an instance of mjxsim.Task, not {task!r}")
    frame_stack = whole_number("frame_stack", frame_stack, 64)
    delay = tuple(action_delay) if isinstance(action_delay, tuple | list) else ()
    if len(delay) != 2 or not all(isinstance(steps, int) for steps in delay) or not 0 <= delay[0] <= delay[1]:
        raise UserError(f"action_delay must be (fewest, most) whole steps from 0, not {action_delay!r}")
    loaded = scene if isinstance(scene, Scene) else load_scene(_own_scene(task) if scene is None else scene)
    task.prepare(loaded)
    for name in ("action_size", "max_steps"):
        whole_number(f"{type(task).__name__}.{name}", getattr(task, name, None), 2**31 - 1)
    randomize = None if type(task).randomize is Task.randomize else task.randomize
    sim = Sim(loaded, worlds, task.substeps, task.keyframe, physics, randomize)
    if not isinstance(task.cameras, dict) or not all(isinstance(own, dict) for own in task.cameras.values()):
        raise UserError(f'{type(task).__name__}.cameras must be like {{"wrist": {{"width": 64, "height": 64}}}}')
    renderers = {name: sim.camera(name, **options) for name, options in task.cameras.items()}
    return Env(renderers, EnvSpec(task, sim, frame_stack, (delay[0], delay[1]), bool(auto_reset), bool(final_obs)))


def _own_scene(task: Task) -> str | Path:
    """A relative path is looked for beside the task's file first."""
    file = getattr(sys.modules.get(type(task).__module__), "__file__", None)
    return beside if file and (beside := Path(file).parent / task.scene).is_file() else task.scene
