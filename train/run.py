"""The run folder: config.json, identity.json, logs, checkpoints and videos."""

import dataclasses
import itertools
import json
import warnings
from pathlib import Path
from typing import Any

import jax

import mjxsim
from render.files import read_versioned, write_atomically
from train import checkpoints, paths
from train.config import Config
from train.folders import write_json
from train.identity import differences, identity
from train.logs import read_rows
from train.loop import Loop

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
            raise ValueError(f"{folder}: not a run folder, since it has no config.json")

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
            raise ValueError(f"{path}: damaged ({error}); delete it to go on without this check") from None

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
            raise ValueError(
                f"{self.folder}: the {' and the '.join(changed)} changed since this run began{copy}; {remedy}"
            )

    def policy(self, env: mjxsim.Env, loop: Loop) -> tuple[int, Any]:
        """The newest step that was saved, and its parameters."""
        if (saved := checkpoints.load(self.checkpoints)) is None:
            raise ValueError(f"{self.folder}: the run has no usable checkpoint yet")
        obs = {name: jax.ShapeDtypeStruct((1, *s.shape), s.dtype) for name, s in env.observation_spec.items()}
        like = jax.eval_shape(loop.init, jax.random.key(0), obs).params
        return saved[0], loop.replicate(checkpoints.matched(like, saved[1], self.folder))

    def warn_if_changed(self, env: mjxsim.Env, config: Config) -> list[str]:
        """`config` is what `env` was made from. Returns what changed."""
        for what in (changed := self.changed(env)):
            name = getattr(config, what) or env._task.scene
            warnings.warn(f"the {what}, {name}, is not as it was when {self.folder} was trained", stacklevel=1)
        return changed
