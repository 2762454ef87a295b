"""Opening the run folder for training: a new run or a resumed one, locked against other processes."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from render.common.errors import UserError
from render.common.files import is_free, locked, require_free, unused_folder
from train.config import Config, Settings
from train.defaults import configure, inherited, resumed
from train.runs import objects, paths
from train.runs.logs import read_rows
from train.runs.stored import StoredRun


@contextlib.contextmanager
def opened(out: Path | None, resume: bool, settings: Settings, given: objects.Objects) -> Iterator[StoredRun]:
    """Yield the run to train, locked.

    Args:
        out: The run's folder; by default the first runs/TASK-N that is unused.
        resume: Carry on the run in `out`. With settings and an empty folder it starts one, so that a job that may be
            stopped can repeat one command line.
        settings: The fields of Config that the user gave.
        given: The objects that some of those stand for.
    """
    if out is not None and resume and not (settings and is_free(out)):
        stored = StoredRun.open(out).config
        with locked(out):
            config = resumed(stored, settings)
            if not read_rows(out):  # the user may be mending a first mistake
                objects.save(out, given)
            yield StoredRun(out, config)
        return

    scene_file = objects.scene_file_of(given["task"]) if "task" in given else ""
    if scene_file:
        settings = {"scene": scene_file} | settings
    if settings.get("init"):
        earlier = StoredRun.open(Path(settings["init"]))
        settings = inherited(earlier.config, settings) | settings
        given = objects.load(earlier.folder, settings, given)
    config = configure(settings, given)
    with _new_run(out or unused_folder("runs", paths.class_name(config.world.task)), config) as run:
        objects.save(run.folder, given)
        yield run


@contextlib.contextmanager
def _new_run(folder: Path, config: Config) -> Iterator[StoredRun]:
    """Yield a run that is removed again if it fails before it has logged anything."""
    existed = folder.exists()
    remedy = "choose another, or add --resume"
    require_free(folder, remedy)  # before the lock, which would leave a file in a folder that is not ours
    with locked(folder):
        if not is_free(folder):
            raise UserError(f"another process has begun a run in --out {folder}; {remedy}")
        try:
            yield StoredRun.create(folder, config)
        except Exception:
            if not read_rows(folder):
                _empty(folder)
                if not existed:
                    folder.rmdir()
            raise


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
