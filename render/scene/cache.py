"""Levels of detail in the cache on disk."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from render.support import cache

_SMALL = 1 << 16  # bytes of input under which building is as quick as reading


def cached(kind: str, inputs: Sequence[np.ndarray], build: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
    """The arrays that `build` makes from `inputs`."""
    if sum(array.nbytes for array in inputs) < _SMALL:
        return list(build())
    return cache.cached("levels", _key(kind, inputs), build)


def _key(kind: str, inputs: Sequence[np.ndarray]) -> Iterator[bytes | memoryview]:
    yield _source()
    yield kind.encode()
    for array in inputs:
        yield f"{array.shape}{array.dtype}".encode()
        yield np.ascontiguousarray(array).data


@functools.cache
def _source() -> bytes:
    """The code that builds levels, so that any change to it starts a fresh cache."""
    here = Path(__file__).parent
    return b"".join(path.read_bytes() for path in [*sorted(here.glob("*.py")), here.parent / "maths" / "constants.py"])
