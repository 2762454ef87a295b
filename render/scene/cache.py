"""Disk cache for levels of detail."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from render.common import cache

_MIN_CACHED_BYTES = 1 << 16  # of input; under this, building is as quick as reading


def cached(kind: str, inputs: Sequence[np.ndarray], build: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Return the arrays that `build` makes from `inputs`, read from disk if the same code has made them before."""
    if sum(array.nbytes for array in inputs) < _MIN_CACHED_BYTES:
        return list(build())
    return cache.cached("levels", _key(kind, inputs), build)


def _key(kind: str, inputs: Sequence[np.ndarray]) -> Iterator[bytes | memoryview]:
    scene = Path(__file__).parent
    yield kind.encode()
    for array in [code_in(scene, scene.with_name("maths")), *inputs]:
        yield f"{array.shape}{array.dtype}".encode()
        yield np.ascontiguousarray(array).data


@functools.cache
def code_in(*paths: Path) -> np.ndarray:
    """Read files and folders' modules as bytes. As an input, they start a fresh cache at any change to that code."""
    files = [file for path in paths for file in (sorted(path.glob("*.py")) if path.is_dir() else [path])]
    return np.frombuffer(b"".join(file.read_bytes() for file in files), np.uint8)
