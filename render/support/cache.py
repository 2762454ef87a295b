"""Arrays kept on disk, so that a second start does not build them again."""

import contextlib
import hashlib
import io
import os
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import platformdirs

from render.support.files import write_atomically

_LIMIT = 2 << 30  # bytes kept of each kind; the files unused for longest go first


def cache_folder() -> Path | None:
    """MJXSIM_CACHE, by default ~/.cache/mjxsim. An empty MJXSIM_CACHE turns caching off."""
    chosen = os.environ.get("MJXSIM_CACHE", platformdirs.user_cache_dir("mjxsim"))
    return Path(chosen) if chosen else None


def cached(kind: str, key: Iterable[bytes | memoryview], build: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
    """The arrays that `build` makes. A cache that is damaged or cannot be written costs only time.

    Args:
        kind: The cache's subfolder.
        key: Everything that the arrays depend on, the code that builds them included.
        build: Makes the arrays.
    """
    folder = cache_folder()
    if folder is None:
        return list(build())
    digest = hashlib.sha256()
    for part in key:
        digest.update(part)
    path = folder / kind / f"{digest.hexdigest()[:32]}.npz"
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        arrays = list(stored.values())
        path.touch()
        return arrays
    arrays = list(build())
    with contextlib.suppress(OSError):
        buffer = io.BytesIO()
        np.savez(buffer, *arrays)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, buffer.getbuffer())
        trim(path.parent)
    return arrays


def trim(folder: Path) -> None:
    """Delete the files that have gone unused for longest, until those of this folder are within the limit."""
    with contextlib.suppress(OSError):  # Another process may be trimming too.
        files = {path: path.stat() for path in folder.iterdir()}
        total = 0
        for path in sorted(files, key=lambda path: -max(files[path].st_atime, files[path].st_mtime)):
            total += files[path].st_size
            if total > _LIMIT:
                path.unlink()
