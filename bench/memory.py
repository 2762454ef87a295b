"""Memory: how much a job has used, and whether it can fit at all."""

import jax

from bench.measure import Row
from render.common import memory
from train.loop.metrics import memory_mib

_STATE_BYTES = 32_768  # a few states of one world
_BATCHES_ALIVE = 2  # of images, at one time


def peak() -> Row:
    """Measure the most memory that this process has held, on the host and, if it has one, on its GPU."""
    row = {"peak_memory_mib": memory_mib()}
    device_stats = jax.local_devices()[0].memory_stats() or {}
    if device_stats.get("peak_bytes_in_use"):
        row["peak_device_memory_mib"] = device_stats["peak_bytes_in_use"] / 2**20
    return row


def require(worlds: int, width: int, height: int) -> None:
    """Raise `TooBig` unless this many worlds and their RGB images fit in memory."""
    image_bytes = 3 * width * height
    memory.require(worlds * (_STATE_BYTES + _BATCHES_ALIVE * image_bytes), "this row", "it is left out")
