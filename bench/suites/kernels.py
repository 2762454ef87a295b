"""Whether the CUDA kernels compile, load and draw their stored picture. If not, every other row is of `xla`."""

import warnings
from collections.abc import Iterator

import jax

from bench.measure import Row, status
from bench.workload import Workload
from render import backends
from render.backends.gpu import self_check


def run(work: Workload) -> Iterator[Row]:
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        loaded = backends.choose("gpu") == "gpu"
    on_card = jax.default_backend() == "gpu"
    if loaded and not on_card:  # a card has been checked already
        self_check.check(jax.devices()[0])
    row: Row = {"config": {"device": jax.devices()[0].device_kind if on_card else "emulator"}, "status": status(loaded)}
    yield row if loaded else row | {"reason": str(said[-1].message)}
