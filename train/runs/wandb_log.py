"""Logging to Weights & Biases, which is an extra."""

import contextlib
import uuid
from collections.abc import Callable, Iterator

from render.common.errors import UserError
from render.common.files import write_atomically
from train.runs import paths
from train.runs.logs import Row
from train.runs.stored import StoredRun

_ID = "wandb-id"


@contextlib.contextmanager
def logging_to(project: str, run: StoredRun) -> Iterator[Callable[[Row], None]]:
    """Yield a function that logs a row. A run that is resumed goes on in the same one at Weights & Biases."""
    import wandb

    id_file = run.folder / _ID
    if not id_file.exists():
        write_atomically(id_file, uuid.uuid4().hex.encode())
    try:
        remote = wandb.init(
            project=project,
            name=run.folder.resolve().name,
            id=id_file.read_text(encoding="utf-8"),
            resume="allow",
            dir=run.folder,
            config=paths.brief(run.config.flags),
        )
    except wandb.Error as error:
        raise UserError(f"--wandb {project}: {error}") from None
    with remote:
        # Its own step may never go back, and a run that is resumed after a kill repeats a few.
        remote.define_metric("*", step_metric="step")
        yield remote.log
