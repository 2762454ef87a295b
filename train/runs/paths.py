"""The flags that name files: a task, a scene and a recording. A run that moves with them finds them again."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mjxsim import BUILT_IN_SCENES
from render.support.errors import UserError

Flags = dict[str, Any]


def class_name(task: str) -> str:
    """Or a built-in task's name."""
    return task.rpartition(":")[2]


def files(flags: Flags) -> dict[str, Path]:
    task, scene = flags.get("task", "").rpartition(":")[0], flags.get("scene")
    named = {
        "task": task.endswith(".py") and task,
        "scene": scene not in BUILT_IN_SCENES and scene,
        "data": flags.get("data"),
    }
    return {name: Path(file) for name, file in named.items() if file}


def _with_files(flags: Flags, change: Callable[[Path], Any]) -> Flags:
    endings = {"task": ":" + class_name(flags.get("task", ""))}
    return flags | {name: f"{change(file)}{endings.get(name, '')}" for name, file in files(flags).items()}


def absolute(flags: Flags) -> Flags:
    """So that the run can be opened from any folder."""
    return _with_files(flags, lambda file: file.parent.resolve() / file.name)


def brief(flags: Flags) -> Flags:
    """Without folders, for labels and for files that go to other people."""
    return _with_files(flags, lambda file: file.name)


def moved(flags: Flags, was: Path, now: Path) -> Flags:
    """For a run that was in another folder. A file that came along with it is preferred to the one left behind."""

    def follow(file: Path) -> Path:
        beside = Path(os.path.normpath(now / os.path.relpath(file, was)))
        return beside if beside.exists() else file

    return _with_files(flags, follow)


def require_present(flags: Flags, names: tuple[str, ...]) -> None:
    for name, file in files(flags).items():
        if name in names and not file.exists():
            raise UserError(f"{file} is gone; say where it is now, with --{name}")
