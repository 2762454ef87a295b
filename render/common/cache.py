"""Arrays and compiled programs kept on disk, so that a second start does not build them again."""

import contextlib
import hashlib
import io
import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import jax
import numpy as np
import platformdirs
from jax._src import compilation_cache

from render.common.files import write_atomically

_LIMIT = 2 << 30  # bytes kept of each kind, of which no one file counts as more than half
_CHECKSUM_BYTES = 24

_MIN_COMPILE_SETTING = "jax_persistent_cache_min_compile_time_secs"
_JAX_DEFAULT = 1
_MIN_COMPILE_SECONDS = 0.1  # a start compiles many programs that take less than a second


def cache_folder() -> Path | None:
    """Return MJXSIM_CACHE, by default ~/.cache/mjxsim. An empty MJXSIM_CACHE turns caching off."""
    chosen = os.environ.get("MJXSIM_CACHE", platformdirs.user_cache_dir("mjxsim"))
    return Path(chosen) if chosen else None


def cached(kind: str, key: Iterable[bytes | memoryview], build: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Return the arrays that `build` makes. A cache that is damaged or cannot be written costs only time.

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
    store = Store(folder / kind)
    name = f"{digest.hexdigest()[:32]}.npz"
    stored = store.get(name)
    if stored is not None:
        return list(np.load(io.BytesIO(stored)).values())
    arrays = list(build())
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    store.put(name, buffer.getvalue())
    trim(folder / kind)
    return arrays


class Store:
    """Folder of files that each end in their checksum. One that is damaged counts as absent, and is written anew."""

    def __init__(self, folder: Path) -> None:
        self._path = folder  # JAX reads this name

    def get(self, name: str) -> bytes | None:
        path = self._path / name
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):  # The cache may be read-only.
            path.touch()
        data = stored[:-_CHECKSUM_BYTES]
        return data if stored[-_CHECKSUM_BYTES:] == _checksum(data) else None

    def put(self, name: str, data: bytes) -> None:
        with contextlib.suppress(OSError):
            self._path.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path / name, data + _checksum(data))


def _checksum(data: bytes) -> bytes:
    return f"{zlib.crc32(data):08x}{len(data):016x}".encode()


def trim(folder: Path) -> None:
    """Delete the files that have gone unused for longest, until those of this folder are within the limit."""
    with contextlib.suppress(OSError):  # Another process may be trimming too.
        files = {path: path.stat() for path in folder.iterdir()}
        total = 0
        for path in sorted(files, key=lambda path: -max(files[path].st_atime, files[path].st_mtime)):
            total += min(files[path].st_size, _LIMIT // 2)  # One large scan may be over the limit, and took minutes.
            if total > _LIMIT:
                path.unlink()


def cache_compiled_programs() -> None:
    """Keep JAX's compiled programs in mjxsim's cache, and trim those that earlier commands left.

    No setting that the user chose is changed. If they chose JAX's cache folder, nothing is, since it may hold the
    programs of other projects.
    """
    cache = cache_folder()
    if cache is None or jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache / "compiled"
    trim(folder)  # JAX's own limit would go through the whole folder for every program that it stores.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    _keep_programs_whole(folder)
    if _MIN_COMPILE_SETTING.upper() not in os.environ and jax.config.values[_MIN_COMPILE_SETTING] == _JAX_DEFAULT:
        jax.config.update(_MIN_COMPILE_SETTING, _MIN_COMPILE_SECONDS)


def _keep_programs_whole(folder: Path) -> None:
    """Replace JAX's store, which has no checksum and never rewrites a file that was cut short. No public call does."""
    own_store = compilation_cache.get_file_cache

    def store_for(path: str) -> object:
        return (Store(folder), path) if path == str(folder) else own_store(path)

    compilation_cache.get_file_cache = store_for  # type: ignore[assignment]
