"""Run folder: config.json, identity.json, logs, checkpoints and videos."""

import dataclasses
import json
import warnings
from collections.abc import Sequence
from pathlib import Path

import mjxsim
from render.common.errors import UserError
from render.common.files import read_versioned, reading, write_atomically, write_json
from train.config import Config, is_pickled
from train.runs import paths
from train.runs.identity import differences, identity, source_digest
from train.runs.logs import read_rows

FORMAT = 3  # of config.json; checkpoints have their own. Earlier formats lack some flags, and mean their defaults.
_CONFIG = "config.json"
_IDENTITY = "identity.json"


@dataclasses.dataclass(frozen=True)
class StoredRun:
    """Files of a training run.

    Attributes:
        folder: Where it is stored.
        config: Its flags.
    """

    folder: Path
    config: Config

    @classmethod
    def create(cls, folder: Path, config: Config) -> "StoredRun":
        """Begin a run in a folder that exists."""
        run = cls(folder, config)
        run.write_config()
        return run

    @classmethod
    def open(cls, folder: Path) -> "StoredRun":
        """Read a run's flags, following any files that have moved along with it."""
        if not (folder / _CONFIG).is_file():
            raise UserError(f"{folder}: not a run folder, since it has no {_CONFIG}")
        stored = read_versioned(folder / _CONFIG, "run", FORMAT, dict)
        with reading(folder / _CONFIG, "run"):
            old_folder = Path(stored.pop("folder", folder.resolve()))
            return cls(folder, Config.of(**paths.moved(stored, old_folder, folder.resolve())))

    @property
    def checkpoints(self) -> Path:
        """Folder that holds a folder for each saved step."""
        return self.folder / "checkpoints"

    @property
    def is_claimed(self) -> bool:
        """Whether `claim` has recorded its scene and task."""
        return (self.folder / _IDENTITY).exists()

    def write_config(self) -> None:
        stored = {"format": FORMAT, "folder": str(self.folder.resolve()), **self.config.flags}
        write_json(self.folder / _CONFIG, stored)

    def changed(self, envs: Sequence[mjxsim.Env], config: Config | None = None) -> list[str]:
        """List which of "scene", "task" and "network" differ from when the run began. `config` defaults to its own.

        The environments are one for each of the run's scenes, in their order; or else each may be any of them.
        """
        if not self.is_claimed:
            return []
        path = self.folder / _IDENTITY
        try:
            stored = json.loads(path.read_bytes())
            scenes = [stored, *stored.get("other_scenes", ())]
            found: set[str] = set()
            for number, env in enumerate(envs):
                candidates = [scenes[number]] if len(envs) == len(scenes) else scenes
                fewest = min((differences(scene, env) for scene in candidates), key=len)
                found.update(fewest)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path}: damaged ({error}); delete it to go on without this check") from None
        changed = sorted(found)
        network_file = _files(config or self.config).get("network")
        if network_file and stored.get("network") not in (None, source_digest(network_file)):
            changed.append("network")
        return changed

    def may_have_changed(self, env: mjxsim.Env) -> bool:
        """Tell whether the scene or the task differs, or nothing is left to tell by."""
        return not self.is_claimed or bool({"scene", "task"} & set(self.changed([env])))

    def claim(self, envs: Sequence[mjxsim.Env]) -> None:
        """Record the scene, the task and the network, or refuse if they are not those of the run so far."""
        # Until a row is logged, the user may be mending a first mistake.
        if read_rows(self.folder):
            self.require_unchanged(self.changed(envs), "undo that, or start a new run")
        files = _files(self.config)
        network = {"network": source_digest(files["network"])} if "network" in files else {}
        first, *others = (identity(env, is_pickled(self.config.world.task)) for env in envs)
        write_json(self.folder / _IDENTITY, first | network | {"other_scenes": others})
        for name in files.keys() & {"task", "network"}:
            write_atomically(self.folder / f"{name}.py", files[name].read_bytes())

    def require_unchanged(self, changed: list[str], remedy: str) -> None:
        """Refuse, with this remedy, if anything has `changed`."""
        if not changed:
            return
        problem = f"the {' and the '.join(changed)} changed since this run began"
        for name in changed:
            if (self.folder / f"{name}.py").exists():
                problem += f" (its {name}.py is the {name} as it was)"
        raise UserError(f"{self.folder}: {problem}; {remedy}")

    def warn_of(self, changed: list[str], env: mjxsim.Env, config: Config) -> None:
        """Warn of a changed scene, task or network. `config` is what `env` was made from."""
        names = {
            "task": config.world.task,
            "scene": ",".join(world.scene or env.task.scene for world in config.world.each_scene),
            "network": config.network.network,
        }
        for what in changed:
            warnings.warn(f"the {what}, {names[what]}, is not as it was when {self.folder} was trained", stacklevel=1)


def _files(config: Config) -> dict[str, Path]:
    return paths.files(config.flags)
