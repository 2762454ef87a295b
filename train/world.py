"""Worlds: building the Env that a `WorldConfig` describes, and carrying that description to other machines.

In an export or a dataset it is data. It holds no path of the machine that wrote it, and nothing that it names is ever
run or unpickled.
"""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

import mjxsim
from render.common.errors import UserError
from render.common.progress import waiting
from render.common.user_code import names_code
from render.options import chosen_cameras
from train.config import WorldConfig, checked_settings, is_pickled
from train.defaults import configure_task
from train.runs import paths
from train.runs.objects import Objects

_HERE = "$HERE/"  # in an option, before a path from the folder that holds the description
_STEPS_OF_A_SCORE = 10_000  # roughly; recording and redrawing take as few

HasChanged = Callable[[mjxsim.Env], bool]


def make_env(
    world: WorldConfig,
    objects: Objects,
    worlds: int = 1,
    frame_stack: int = 1,
    has_changed: HasChanged | None = None,
    expected_steps: int = _STEPS_OF_A_SCORE,
) -> mjxsim.Env:
    """Build a world's environment.

    Args:
        world: The task, its options, the scene and the engine.
        objects: The task and the scene, if `world` only stands for them.
        worlds: As for `mjxsim.make`.
        frame_stack: Likewise.
        has_changed: Given if the engine is a stored one, and not the user's choice. It says whether the scene or the
            task differs from the one that the engine was for, in which case "auto" chooses again.
        expected_steps: As for `mjxsim.make`.
    """
    if "task" in objects and world.option:
        raise UserError("--option is for a task that is given by name; this one was given as an object")
    task = objects["task"] if "task" in objects else mjxsim.tasks.make_task(world.task, world.option)
    scene = objects.get("scene", world.scene or None)

    def on_engine(physics: str) -> mjxsim.Env:
        with waiting("loading the scene"):
            return mjxsim.make(task, worlds, scene, frame_stack, physics=physics, expected_steps=expected_steps)

    if has_changed is None or world.physics in ("auto", "mujoco"):  # C MuJoCo is right in any scene.
        return on_engine(world.physics)
    if world.physics != "warp" or jax.default_backend() == "gpu":
        with contextlib.suppress(UserError):  # If the engine was not the cause, this is raised again below.
            env = on_engine(world.physics)
            if not has_changed(env):
                return env
    return on_engine("auto")


def stored_in(world: WorldConfig, folder: Path) -> WorldConfig:
    """Rewrite a world with paths from that folder, and a bare name for a task's file."""
    options = []
    for option in world.option:
        name, _, value = option.partition("=")
        options.append(f"{name}={_HERE}{_relative(Path(value), folder)}" if os.path.isabs(value) else option)
    scene = _relative(Path(world.scene), folder) if _names_a_scene_file(world) else world.scene
    return WorldConfig(paths.brief(vars(world))["task"], scene, tuple(options), world.physics)


def found_in(world: WorldConfig, folder: Path) -> WorldConfig:
    """Undo `stored_in`."""
    here = folder.resolve()
    options = []
    for option in world.option:
        name, is_a_path, path = option.partition(f"={_HERE}")
        options.append(f"{name}={os.path.normpath(here / path)}" if is_a_path else option)
    scene = os.path.normpath(here / world.scene) if _names_a_scene_file(world) else world.scene
    return dataclasses.replace(world, option=tuple(options), scene=scene)


def rebuild(
    stored: WorldConfig,
    label: str,
    task: str | mjxsim.Task | None,
    flags: Mapping[str, Any],
    has_changed: HasChanged | None = None,
) -> tuple[WorldConfig, mjxsim.Env]:
    """Build one world from an export's or a dataset's description.

    Args:
        stored: The description, after `found_in`.
        label: What a message calls its holder.
        task: The user's task, in place of the stored one. It is needed for any that is not built in.
        flags: The user's `scene` and `physics` in place of the stored ones, and `option` over them.
        has_changed: As for `make_env`.
    """
    given = {name: value for name, value in flags.items() if value is not None}
    if task is None and (names_code(stored.task) or is_pickled(stored.task)):
        raise UserError(
            f"{label} is data, and runs no code; give its task, {paths.class_name(stored.task)}, with --task"
        )
    if "scene" not in given and is_pickled(stored.scene):
        raise UserError(f"the scene of {label} was an object; give it again, with --scene")
    is_here = os.path.isabs(stored.scene) and os.path.isfile(stored.scene)
    if "scene" not in given and _names_a_scene_file(stored) and not is_here:
        raise UserError(f"the scene of {label}, {stored.scene}, is not here; say where it is, with --scene")

    inherited = () if isinstance(task, mjxsim.Task) else stored.option
    option = (*inherited, *checked_settings({"option": given.get("option", ())})["option"])
    chosen = {"scene": stored.scene or None, "physics": stored.physics} | given | {"option": option}
    config, objects = configure_task(task or stored.task, chosen)
    return config.world, make_env(config.world, objects, has_changed=None if "physics" in given else has_changed)


def _names_a_scene_file(world: WorldConfig) -> bool:
    return "scene" in paths.files({"scene": world.scene})


def _relative(file: Path, folder: Path) -> str:
    """Give the way to a file, or only its name if that would spell out the user's home or a path from the root."""
    file = file.parent.resolve() / file.name
    shared = Path(os.path.commonpath([file, folder.resolve()]))
    is_far = shared == shared.parent or shared in Path.home().resolve().parents
    return file.name if is_far else Path(os.path.relpath(file, folder.resolve())).as_posix()


class Cameras(NamedTuple):
    """Cameras that a user chose for a dataset or a policy, and their size. See `chosen_cameras`."""

    names: Sequence[str] = ()
    size: Sequence[int] | None = None

    def options(self, env: mjxsim.Env) -> dict[str, dict[str, Any]]:
        return chosen_cameras(env.sim.scene.model, env.task.cameras, self.names, self.size)

    def of(self, env: mjxsim.Env) -> mjxsim.Env:
        """Give the environment whose observations have these pictures."""
        return env.seen_through(self.options(env)) if self.names or self.size else env


def prompt_for(env: mjxsim.Env, given: str | None) -> str:
    prompt = given or env.task.instruction or type(env.task).__name__
    try:
        prompt.encode()
    except UnicodeEncodeError:
        raise UserError(f"--prompt {prompt!r} is not UTF-8") from None
    return prompt
