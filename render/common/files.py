"""Safe files: no command writes over its input or an earlier result, and none leaves half a file."""

import contextlib
import itertools
import json
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec

from render.common.errors import UserError

T = TypeVar("T")

_LOCK = ".lock"
DRAFTS = ".*.tmp"  # the names of what `drafted` leaves if it is killed


@contextlib.contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Yield a place for a file or a folder, which moves to `path` only if the block ends without an error."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        if draft.is_dir() and path.is_dir():  # The folder itself stays, since a shell may stand in it.
            require_free(path)
            for entry in list(draft.iterdir()):
                entry.replace(path / entry.name)
        else:
            draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    with drafted(path) as draft:
        draft.write_bytes(data)


def write_json(path: Path, value: object) -> None:
    """Write JSON atomically, with arrays as lists."""

    def as_list(array: object) -> object:
        if not hasattr(array, "tolist"):
            raise UserError(f"{path}: cannot write a {type(array).__name__} as JSON")
        return array.tolist()

    text = json.dumps(value, indent=2, default=as_list) + "\n"
    write_atomically(path, text.encode())


@contextlib.contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Turn an error in the block, which reads a file of this kind, into a UserError that names the file."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{path}: damaged, or not of a {kind} ({error})") from None


def read_versioned(path: Path, kind: str, version: int, layout: type[T]) -> T:
    """Read a JSON object whose "format" is from 1 to `version`. msgspec checks its other entries against `layout`."""
    with reading(path, kind):
        stored = json.loads(path.read_bytes())
        found = stored.pop("format")
        if found in range(1, version + 1):
            return msgspec.convert(stored, layout)
    raise UserError(f"{path}: {kind} format {found}, and this mjxsim reads formats up to {version}; upgrade mjxsim")


def check_output(path: Path, suffixes: tuple[str, ...], *inputs: Path | None) -> None:
    """Refuse an --out that cannot be written, is of the wrong kind, or is one of the inputs under any name."""
    _check_writable("--out", path)
    if path.suffix.lower() not in suffixes:
        raise UserError(f"--out {path}: the name must end in {' or '.join(suffixes)}")
    if any(same_file(path, source) for source in inputs if source is not None):
        raise UserError(f"--out {path} is the input, or a part of it, which is never written over; choose another name")


def check_replaceable(path: Path, mark: str, kind: str) -> None:
    """Refuse a --json that cannot be written, or that holds anything but earlier results, which have the key `mark`."""
    _check_writable("--json", path)
    content = path.read_bytes() if path.is_file() else b""
    if content and f'"{mark}"'.encode() not in content:
        raise UserError(f"--json {path} holds something other than {kind}, which is never written over; choose another")


def _check_writable(flag: str, path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"{flag} {path} must be a file in a folder that exists")


def same_file(first: Path, second: Path) -> bool:
    """Tell whether both exist and are one file, even through a link."""
    return first.exists() and second.exists() and first.samefile(second)


def is_free(folder: Path) -> bool:
    """Tell whether a folder is absent, or holds only what a command that was killed at once may leave."""
    if not folder.exists():
        return True
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return folder.is_dir() and all(path.name == _LOCK or path.match(DRAFTS) for path in files)


def require_free(folder: Path, remedy: str = "choose another") -> None:
    """Refuse an --out in which something could be written over."""
    if (folder / _LOCK).exists() and not is_free(folder):
        with locked(folder):  # If another process is at work there, that is the better message.
            pass
    if not is_free(folder):
        raise UserError(f"--out {folder} is not empty, and what it holds is never overwritten; {remedy}")


def unused_folder(parent: str, name: str) -> Path:
    """Find the first PARENT/NAME-N that does not exist."""
    candidates = (Path(parent, f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in candidates if not folder.exists())


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create a folder and keep other processes out of it. The lock ends with the process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"{folder}: another process is writing in it; stop that one, or choose another --out") from None
    with lock:
        yield
