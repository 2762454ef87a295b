"""How much memory a row took, and whether it can fit at all."""

import contextlib
import os
from pathlib import Path

import jax

from bench.measure import Row
from train.meters import memory_mib

_STATE_BYTES = 32_768  # a few states of one world


def peak() -> Row:
    on_device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return {"peak_memory_mib": memory_mib()} | ({"peak_device_memory_mib": on_device / 2**20} if on_device else {})


def _limit() -> int:
    if on_device := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return on_device * jax.local_device_count()
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):  # a container may have less
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def require(worlds: int, width: int, height: int) -> None:
    """Refuse a row before the system has to kill something for it. Two batches of pictures are alive at once."""
    if (needed := worlds * (_STATE_BYTES + 2 * 3 * width * height)) > (limit := _limit()):
        raise MemoryError(f"needs over {needed / 2**30:.1f} GiB, and there are {limit / 2**30:.1f}")
