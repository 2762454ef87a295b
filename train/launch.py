"""Opening the run folder for training: a new run or a resumed one, locked against other processes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from render.support.errors import UserError
from train.config import Config
from train.defaults import Settings, configure, resumed
from train.runs.folders import is_free, locked
from train.runs.logs import read_rows
from train.runs.run import Run, unused_folder


@contextlib.contextmanager
def open_run(out: Path | None, resume: bool, settings: Settings) -> Iterator[Run]:
    """The run to train, locked.

    Args:
        out: The run's folder; by default the first runs/TASK-N that is unused.
        resume: Carry on the run in `out`. With settings and an empty folder it starts one, so that a job that may be
            stopped can repeat one command line.
        settings: The fields of Config that the user gave.
    """
    folder = out or unused_folder(settings.get("task", Config.task))
    if not resume or (settings and is_free(folder)):
        with _new_run(folder, configure(settings)) as run:
            yield run
    else:
        stored = Run.open(folder).config
        with locked(folder):
            yield Run(folder, resumed(stored, settings))


@contextlib.contextmanager
def _new_run(folder: Path, config: Config) -> Iterator[Run]:
    """A run that is removed again if it fails before it has logged anything."""
    existed = folder.exists()
    _require_free(folder)  # before the lock, which would leave a file in a folder that is not ours
    with locked(folder):
        _require_free(folder)  # another process may have come first
        try:
            yield Run.create(folder, config)
        except Exception:
            if not read_rows(folder):
                for file in folder.iterdir():
                    file.unlink()
                if not existed:
                    folder.rmdir()
            raise


def _require_free(folder: Path) -> None:
    if not is_free(folder):
        raise UserError(f"--out {folder} is not empty, and a run is never overwritten; choose another, or add --resume")
