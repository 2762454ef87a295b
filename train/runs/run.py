"""The run folder: config.json, identity.json, logs, checkpoints and videos."""

import dataclasses
import itertools
import json
import warnings
from pathlib import Path
from typing import Any

import mjxsim
from render.support.errors import UserError
from render.support.files import read_versioned, write_atomically
from train.config import Config
from train.runs import paths
from train.runs.folders import write_json
from train.runs.identity import differences, identity
from train.runs.logs import read_rows

FORMAT = 1
_TASK_COPY = "task.py"


def unused_folder(task: str) -> Path:
    names = (Path("runs", f"{paths.class_name(task)}-{n}") for n in itertools.count(1))
    return next(path for path in names if not path.exists())


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    config: Config

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @classmethod
    def create(cls, folder: Path, config: Config) -> "Run":
        (run := cls(folder, config)).write_config()
        return run

    def write_config(self) -> None:
        stored = {"format": FORMAT, "folder": str(self.folder.resolve()), **dataclasses.asdict(self.config)}
        write_json(self.folder / "config.json", stored)

    @classmethod
    def open(cls, folder: Path) -> "Run":
        if not (path := folder / "config.json").is_file():
            raise UserError(f"{folder}: not a run folder, since it has no config.json")

        def config(stored: Any) -> Config:
            was = Path(stored.pop("folder", folder.resolve()))
            stored["option"] = tuple(stored["option"])
            return Config(**paths.moved(stored, was, folder.resolve()))

        return cls(folder, read_versioned(path, "run", FORMAT, config))

    def changed(self, env: mjxsim.Env) -> list[str]:
        """Which of "scene" and "task" differ from when the run began."""
        if not (path := self.folder / "identity.json").exists():
            return []
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            return differences(stored, env)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path}: damaged ({error}); delete it to go on without this check") from None

    def claim(self, env: mjxsim.Env) -> None:
        """Record the scene and the task, or refuse if they are not those of the run so far."""
        logged = bool(read_rows(self.folder))  # until then, the user may be mending a first mistake
        if logged:
            self.require_unchanged(self.changed(env), "undo that, or start a new run")
        if not (path := self.folder / "identity.json").exists() or not logged:
            write_json(path, identity(env))
            if file := paths.files(dataclasses.asdict(self.config)).get("task"):
                write_atomically(self.folder / _TASK_COPY, file.read_bytes())

    def require_unchanged(self, changed: list[str], remedy: str) -> None:
        if changed:
            kept = "task" in changed and (self.folder / _TASK_COPY).exists()
            copy = f" (its {_TASK_COPY} is the task as it was)" * kept
            raise UserError(
                f"{self.folder}: the {' and the '.join(changed)} changed since this run began{copy}; {remedy}"
            )

    def warn_if_changed(self, env: mjxsim.Env, config: Config) -> list[str]:
        """`config` is what `env` was made from. Returns what changed."""
        for what in (changed := self.changed(env)):
            name = getattr(config, what) or env.task.scene
            warnings.warn(f"the {what}, {name}, is not as it was when {self.folder} was trained", stacklevel=1)
        return changed
