"""CUDA kernels' gate: whether they compile, load and draw their stored picture.

If they do not, the renderer falls back to `xla`, and every other row measures that.
"""

import warnings
from collections.abc import Iterator

import jax

from bench.measure import Row, status
from bench.workload import Workload
from render import backends
from render.backends.gpu import self_check


def run(work: Workload) -> Iterator[Row]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loaded = backends.choose("gpu") == "gpu"
    device = jax.devices()[0]
    on_gpu = jax.default_backend() == "gpu"
    if loaded and not on_gpu:  # `choose` checks a GPU, but not the emulator
        self_check.check(device)
    row: Row = {"config": {"device": device.device_kind if on_gpu else "emulator"}, "status": status(loaded)}
    if not loaded:
        row["reason"] = str(caught[-1].message)
    yield row
