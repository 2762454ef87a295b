"""Atomic writes, and JSON that names the version of its format."""

import json
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from render.support.errors import UserError

T = TypeVar("T")


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one, and never half of it."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def read_versioned(path: Path, kind: str, version: int, build: Callable[[dict[str, Any]], T]) -> T:
    """`build(the other entries)` of a JSON object whose "format" is `version`."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        found = stored.pop("format")
        if found == version:
            return build(stored)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path}: damaged, or not of a {kind} ({error})") from None
    raise UserError(f"{path}: {kind} format {found}, and this mjxsim reads format {version}; upgrade mjxsim")
