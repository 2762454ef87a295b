"""The description of a world that exports and datasets carry to other machines, and building that world again.

It is data. It holds no path of the machine that wrote it, and nothing that it names is ever run or unpickled.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import mjxsim
from render.support.errors import UserError
from render.support.user_code import names_a_class
from train.config import Config, is_pickled
from train.defaults import checked_settings, configure_task, for_playing
from train.loops.build import HasChanged, make_env
from train.runs import paths

_HERE = "$HERE/"  # in an option, before a path from the folder that holds the description


class World(NamedTuple):
    """The flags that decide the episodes. Each is as in `Config`."""

    task: str
    option: Sequence[str]
    scene: str
    physics: str = "auto"

    @classmethod
    def of(cls, config: Config) -> "World":
        return cls(config.task, config.option, config.scene, config.physics)

    def stored_in(self, folder: Path) -> "World":
        """With paths from that folder, and a bare name for a task's file."""
        options = []
        for option in self.option:
            name, _, value = option.partition("=")
            options.append(f"{name}={_HERE}{_relative(Path(value), folder)}" if os.path.isabs(value) else option)
        scene = _relative(Path(self.scene), folder) if self._names_a_scene_file() else self.scene
        return self._replace(task=paths.brief({"task": self.task})["task"], option=options, scene=scene)

    def found_in(self, folder: Path) -> "World":
        """The reverse of `stored_in`."""
        here = folder.resolve()
        options = []
        for option in self.option:
            name, is_a_path, path = option.partition(f"={_HERE}")
            options.append(f"{name}={os.path.normpath(here / path)}" if is_a_path else option)
        scene = os.path.normpath(here / self.scene) if self._names_a_scene_file() else self.scene
        return self._replace(option=options, scene=scene)

    def build(
        self,
        label: str,
        task: str | mjxsim.Task | None,
        flags: Mapping[str, Any],
        has_changed: HasChanged | None = None,
    ) -> tuple[Config, mjxsim.Env]:
        """An environment of one world.

        Args:
            label: What a message calls the holder of this description.
            task: The user's task, in place of this one. It is needed for any that is not built in.
            flags: The user's `scene` and `physics` in place of these, and `option` over them.
            has_changed: As for `make_env`.
        """
        given = {name: value for name, value in flags.items() if value is not None}
        if task is None and (names_a_class(self.task) or is_pickled(self.task)):
            raise UserError(
                f"{label} is data, and runs no code; give its task, {paths.class_name(self.task)}, with --task"
            )
        if "scene" not in given:
            self._require_scene(label)
        inherited = () if isinstance(task, mjxsim.Task) else self.option
        option = (*inherited, *checked_settings({"option": given.get("option", ())})["option"])
        chosen = {"scene": self.scene or None, "physics": self.physics} | given | {"option": option}
        config, objects = configure_task(task or self.task, chosen)
        config = dataclasses.replace(for_playing(config, 1, seed=0), frame_stack=1)
        return config, make_env(config, objects, None if "physics" in given else has_changed)

    def _require_scene(self, label: str) -> None:
        if is_pickled(self.scene):
            raise UserError(f"the scene of {label} was an object; give it again, with --scene")
        if self._names_a_scene_file() and not (os.path.isabs(self.scene) and os.path.isfile(self.scene)):
            raise UserError(f"the scene of {label}, {self.scene}, is not here; say where it is, with --scene")

    def _names_a_scene_file(self) -> bool:
        return "scene" in paths.files({"scene": self.scene})


def _relative(file: Path, folder: Path) -> str:
    """Only the file's name, if the way to it would spell out the user's home or a path from the root."""
    file = file.parent.resolve() / file.name
    shared = Path(os.path.commonpath([file, folder.resolve()]))
    is_far = shared == shared.parent or shared in Path.home().resolve().parents
    return file.name if is_far else Path(os.path.relpath(file, folder.resolve())).as_posix()
