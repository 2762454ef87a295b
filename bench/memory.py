"""How much memory a row took, and whether it can fit at all."""

import jax

from bench.measure import Row
from render.support import memory
from train.loops.meters import memory_mib

_STATE_BYTES = 32_768  # a few states of one world


def peak() -> Row:
    on_device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return {"peak_memory_mib": memory_mib()} | ({"peak_device_memory_mib": on_device / 2**20} if on_device else {})


def require(worlds: int, width: int, height: int) -> None:
    """A row keeps two batches of pictures alive."""
    memory.require(worlds * (_STATE_BYTES + 2 * 3 * width * height), "this row", "it is left out")
