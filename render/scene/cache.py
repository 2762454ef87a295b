"""The disk cache for levels of detail."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from render.support import cache

_MIN_CACHED_BYTES = 1 << 16  # of input; under this, building is as quick as reading


def cached(kind: str, inputs: Sequence[np.ndarray], build: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
    """The arrays that `build` makes from `inputs`, read from disk if the same code has made them before."""
    if sum(array.nbytes for array in inputs) < _MIN_CACHED_BYTES:
        return list(build())
    return cache.cached("levels", _key(kind, inputs), build)


def _key(kind: str, inputs: Sequence[np.ndarray]) -> Iterator[bytes | memoryview]:
    yield _source_code()
    yield kind.encode()
    for array in inputs:
        yield f"{array.shape}{array.dtype}".encode()
        yield np.ascontiguousarray(array).data


@functools.cache
def _source_code() -> bytes:
    """The code that builds levels, so that any change to it starts a fresh cache."""
    scene = Path(__file__).parent
    maths = scene.with_name("maths")
    files = sorted([*scene.glob("*.py"), *maths.glob("*.py")])
    return b"".join(path.read_bytes() for path in files)
