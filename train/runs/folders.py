"""Folders that one command fills, and never writes over."""

import contextlib
import fcntl
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from render.support.errors import UserError
from render.support.files import write_atomically


def is_free(folder: Path) -> bool:
    """Whether it holds nothing but what a run that was killed at once may leave."""
    return not folder.exists() or (
        folder.is_dir() and all(p.name == ".lock" or p.match(".*.tmp") for p in folder.iterdir())
    )


def write_json(path: Path, value: Any) -> None:
    def plain(array: Any) -> Any:
        if not hasattr(array, "tolist"):
            raise UserError(f"{path}: cannot write a {type(array).__name__} as JSON")
        return array.tolist()

    write_atomically(path, (json.dumps(value, indent=2, default=plain) + "\n").encode())


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{folder}: another process is training in it; stop that one first") from None
        yield
