"""The flags that name files: a task, a scene and a recording. A run that moves with them finds them again."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mjxsim import BUILT_IN_SCENES
from render.support.errors import UserError

Flags = dict[str, Any]  # some or all of Config's fields, by name


def class_name(task: str) -> str:
    """The class in "file.py:Class", or a built-in task's name."""
    return task.rpartition(":")[2]


def files(flags: Flags) -> dict[str, Path]:
    """The files that the flags name, under "task", "scene" and "data". Built-in tasks and scenes have none."""
    found = {}
    task_file = flags.get("task", "").rpartition(":")[0]
    if task_file.endswith(".py"):
        found["task"] = Path(task_file)
    if flags.get("scene") and flags["scene"] not in BUILT_IN_SCENES:
        found["scene"] = Path(flags["scene"])
    if flags.get("data"):
        found["data"] = Path(flags["data"])
    return found


def absolute(flags: Flags) -> Flags:
    """The flags with absolute paths, so that the run can be opened from any folder."""
    return _map_files(flags, lambda file: file.parent.resolve() / file.name)


def brief(flags: Flags) -> Flags:
    """The flags with bare file names, for labels and for files that go to other people."""
    return _map_files(flags, lambda file: Path(file.name))


def moved(flags: Flags, old_folder: Path, new_folder: Path) -> Flags:
    """The flags of a run that has moved. A file that came along with it is preferred to the one left behind."""

    def follow(file: Path) -> Path:
        from_the_run = os.path.relpath(file, old_folder)
        came_along = Path(os.path.normpath(new_folder / from_the_run))
        return came_along if came_along.exists() else file

    return _map_files(flags, follow)


def require_present(flags: Flags, names: tuple[str, ...]) -> None:
    """Refuse if the file of any of these flags is missing."""
    for name, file in files(flags).items():
        if name in names and not file.exists():
            raise UserError(f"{file} is gone; say where it is now, with --{name}")


def _map_files(flags: Flags, change: Callable[[Path], Path]) -> Flags:
    changed = {name: str(change(file)) for name, file in files(flags).items()}
    if "task" in changed:
        changed["task"] += ":" + class_name(flags["task"])
    return flags | changed
