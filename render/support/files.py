"""Atomic writes, and JSON that names the version of its format."""

import contextlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from render.support.errors import UserError

T = TypeVar("T")


@contextlib.contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if the block ends without an error."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    """A reader sees the old file or the new one, and never half of it."""
    with drafted(path) as draft:
        draft.write_bytes(data)


def read_versioned(path: Path, kind: str, version: int, build: Callable[[dict[str, Any]], T]) -> T:
    """`build(the other entries)` of a JSON object whose "format" is from 1 to `version`."""
    try:
        stored = json.loads(path.read_bytes())
        found = stored.pop("format")
        if found in range(1, version + 1):
            return build(stored)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path}: damaged, or not of a {kind} ({error})") from None
    raise UserError(f"{path}: {kind} format {found}, and this mjxsim reads formats up to {version}; upgrade mjxsim")
