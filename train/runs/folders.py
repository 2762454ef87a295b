"""Output folders, which one command fills and none writes over: locking them, and writing JSON into them."""

import contextlib
import fcntl
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from render.support.errors import UserError
from render.support.files import write_atomically

_LOCK = ".lock"
_DRAFTS = ".*.tmp"  # what `write_atomically` leaves if it is killed


def is_free(folder: Path) -> bool:
    """Whether a folder is absent, or holds only what a command that was killed at once may leave."""
    if not folder.exists():
        return True
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return folder.is_dir() and all(path.name == _LOCK or path.match(_DRAFTS) for path in files)


def unused_folder(parent: str, name: str) -> Path:
    """The first PARENT/NAME-N that does not exist."""
    candidates = (Path(parent, f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in candidates if not folder.exists())


def write_json(path: Path, value: object) -> None:
    """Write JSON atomically, with arrays as lists."""

    def as_list(array: object) -> object:
        if not hasattr(array, "tolist"):
            raise UserError(f"{path}: cannot write a {type(array).__name__} as JSON")
        return array.tolist()

    text = json.dumps(value, indent=2, default=as_list) + "\n"
    write_atomically(path, text.encode())


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create a folder and keep other processes out of it. The lock ends with the process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _LOCK).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"{folder}: another process is writing in it; stop that one, or choose another --out"
            ) from None
        yield


def require_idle(folder: Path) -> None:
    """Refuse a folder that another process has locked. Nothing is created."""
    if (folder / _LOCK).exists():
        with locked(folder):
            pass
