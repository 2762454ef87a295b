"""Memory checks. What cannot fit is refused at once, since the system would kill the process for it without a word."""

import contextlib
import functools
import resource
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil

from render.support.errors import UserError

_GIB = 1 << 30
# What compiling adds to a process, in bytes.
_COMPILING_RESIDENT = _GIB
_COMPILING_MAPPED = 3 * _GIB // 2


class TooBig(UserError):
    """A load that cannot fit in memory."""


@functools.cache
def on_device() -> int | None:
    """The bytes that JAX may use on each accelerator; None on a CPU."""
    statistics = jax.local_devices()[0].memory_stats() or {}
    return statistics.get("bytes_limit")


@functools.cache
def on_host() -> int:
    """The bytes that this process may use: the least of the machine's, the job's and the container's limits."""
    limits = [psutil.virtual_memory().total, *mapping_limits(), *control_group_limits(Path("/"))]
    return min(limit for limit in limits if limit > 0)


def mapping_limits() -> list[int]:
    """Resource limits in bytes, which count what is mapped whether or not it is ever touched."""
    limits = [_soft_limit(resource.RLIMIT_AS), _soft_limit(resource.RLIMIT_DATA)]
    return [limit for limit in limits if limit > 0]


def _soft_limit(kind: int) -> int:
    return resource.getrlimit(kind)[0]


def control_group_limits(root: Path) -> Iterator[int]:
    """A container's or a batch job's limits in bytes. Slurm sets them on a group above the process's own."""
    listing = root / "proc/self/cgroup"
    if not listing.exists():
        return
    for line in listing.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            file = "memory.max"  # version 2
        elif "memory" in controllers.split(","):
            file = "memory.limit_in_bytes"  # version 1
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                yield int((root / "sys/fs/cgroup" / controllers / group / file).read_text())


def overhead() -> int:
    """The bytes that all processes hold already and will take to compile, by the measure that the limit counts."""
    if on_device():
        return 0
    held = psutil.Process().memory_info()
    if _soft_limit(resource.RLIMIT_AS) == on_host():
        each = held.vms + _COMPILING_MAPPED
    elif _soft_limit(resource.RLIMIT_DATA) == on_host():
        each = held.data + _COMPILING_MAPPED
    else:
        each = held.rss - held.shared + _COMPILING_RESIDENT
    return each * jax.process_count()


def require(needed: float, what: str, remedy: str, limit: int | None = None) -> None:
    """Raise TooBig unless `needed` bytes fit.

    Args:
        needed: Bytes.
        what: The load, as the subject of the message.
        remedy: What the user can do about it.
        limit: Bytes; by default, those of all devices together.
    """
    if not limit:
        each_card = on_device()
        limit = each_card * jax.device_count() if each_card else on_host() * jax.process_count()
    if needed > limit:
        raise TooBig(f"{what} would need over {needed / _GIB:,.1f} GiB, and there are {limit / _GIB:,.1f}; {remedy}")
