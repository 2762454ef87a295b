"""Flags that name files, such as a task and a scene. A run that moves with them finds them again."""

import os
from collections.abc import Callable
from pathlib import Path

from mjxsim import BUILT_IN_SCENES
from render.common.errors import UserError
from render.common.user_code import names_code
from train.config import Settings, is_pickled

_CLASS_FLAGS = ("task", "network")  # which may be "file.py:Class"


def class_name(task: str) -> str:
    """Return the class in "file.py:Class", or a built-in task's name."""
    return task.rpartition(":")[2]


def files(flags: Settings) -> dict[str, Path]:
    """List the files that the flags name, by flag. What is built in, or pickled in the run, has none."""
    found = {}
    for name in _CLASS_FLAGS:
        if names_code(flags.get(name, "")):
            found[name] = Path(flags[name].rpartition(":")[0])
    if _is_a_file(flags.get("scene", "")):
        found["scene"] = Path(flags["scene"])
    return found | {name: Path(flags[name]) for name in ("data", "init", "weights") if flags.get(name)}


def scenes_apart(flags: Settings) -> Settings:
    """Put the first of the flag `scene` there, and the rest in `other_scenes`. It may be a list, or as "A,B,C"."""
    scenes = flags.get("scene")
    if isinstance(scenes, str) and "," in scenes and not os.path.exists(scenes):
        scenes = [scene.strip() for scene in scenes.split(",")]
    if not isinstance(scenes, list | tuple):
        return flags if scenes is None else flags | {"other_scenes": ()}
    if not (scenes and all(scene and isinstance(scene, str | os.PathLike) for scene in scenes)):
        raise UserError(f"each of several scenes must be a file or a built-in name, not {flags['scene']!r}")
    first, *others = map(os.fspath, scenes)
    return flags | {"scene": first, "other_scenes": tuple(others)}


def absolute(flags: Settings) -> Settings:
    """Return the flags with absolute paths, so that the run can be opened from any folder."""
    return _map_files(flags, lambda file: file.parent.resolve() / file.name)


def brief(flags: Settings) -> Settings:
    """Return the flags with bare file names, for labels and for files that go to other people."""
    return _map_files(flags, lambda file: Path(file.name))


def moved(flags: Settings, old_folder: Path, new_folder: Path) -> Settings:
    """Return the flags of a run that has moved. A file that came along with it is preferred to the one left behind."""

    def follow(file: Path) -> Path:
        from_the_run = os.path.relpath(file, old_folder)
        came_along = Path(os.path.normpath(new_folder / from_the_run))
        return came_along if came_along.exists() else file

    return _map_files(flags, follow)


def require_present(flags: Settings, names: tuple[str, ...]) -> None:
    """Refuse if the file of any of these flags is missing."""
    for name, file in files(flags).items():
        if name in names and not file.exists():
            raise UserError(f"{file} is gone; say where it is now, with --{name}")
    for scene in flags.get("other_scenes", ()):
        require_present({"scene": scene}, names)


def _is_a_file(scene: str) -> bool:
    return bool(scene) and scene not in BUILT_IN_SCENES and not is_pickled(scene)


def _map_files(flags: Settings, change: Callable[[Path], Path]) -> Settings:
    changed: Settings = {name: str(change(file)) for name, file in files(flags).items()}
    if others := flags.get("other_scenes"):
        changed["other_scenes"] = tuple(str(change(Path(scene))) if _is_a_file(scene) else scene for scene in others)
    for name in changed.keys() & _CLASS_FLAGS:
        changed[name] += ":" + class_name(flags[name])
    return flags | changed
