"""Memory checks. What cannot fit is refused at once, since the system would kill the process for it without a word."""

import collections
import contextlib
import functools
import resource
import socket
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jax
import psutil

from render.common.errors import UserError

_GIB = 1 << 30
# What compiling adds to a process, in bytes.
_COMPILING_RESIDENT = _GIB
_COMPILING_MAPPED = 3 * _GIB // 2

_least_share: int | None = None  # bytes, once `share_among` has been told of a job's processes


class TooBig(UserError):
    """Load that cannot fit in memory."""


@functools.cache
def on_device() -> int | None:
    """Return the bytes that JAX may use on each accelerator; None on a CPU."""
    statistics = jax.local_devices()[0].memory_stats() or {}
    return statistics.get("bytes_limit")


def on_host() -> int:
    """Return the bytes that this process may use: its share of the machine, job or container, within its own limits."""
    return min([_least_share or min(shared_limits().values()), *mapping_limits()])


@functools.cache
def shared_limits(root: Path = Path("/")) -> dict[str, int]:
    """Read the machine's and the control groups' limits in bytes, by names that only their sharers agree on."""
    boot_id = root / "proc/sys/kernel/random/boot_id"  # Containers have host names of their own.
    machine = boot_id.read_text().strip() if boot_id.exists() else socket.gethostname()
    limits = {machine: psutil.virtual_memory().total}
    for file in _control_group_files(root):
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            # By inode, since every container calls its own group "/".
            limits[f"{machine}/{file.parent.stat().st_ino}"] = int(file.read_text())
    return {name: limit for name, limit in limits.items() if limit > 0}


def share_among(processes: Sequence[Mapping[str, int]]) -> None:
    """Count every process of a job, from now on, against the limits that it shares.

    Args:
        processes: The `shared_limits` of each. Their loads are alike, so the least share holds for all of them.
    """
    global _least_share
    sharers = collections.Counter(name for limits in processes for name in limits)
    _least_share = min(limit // sharers[name] for limits in processes for name, limit in limits.items())


def mapping_limits() -> list[int]:
    """Return resource limits in bytes, which count what is mapped whether or not it is ever touched."""
    limits = [_soft_limit(resource.RLIMIT_AS), _soft_limit(resource.RLIMIT_DATA)]
    return [limit for limit in limits if limit > 0]


def _soft_limit(kind: int) -> int:
    return resource.getrlimit(kind)[0]


def _control_group_files(root: Path) -> Iterator[Path]:
    """Yield where a container's or a batch job's limits may be. Slurm sets them on a group above the process's own."""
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
            yield root / "sys/fs/cgroup" / controllers / group / file


def overhead() -> int:
    """Estimate the bytes that this process holds and will take to compile, by the measure that the limit counts."""
    if on_device():
        return 0
    held = psutil.Process().memory_info()
    if _soft_limit(resource.RLIMIT_AS) == on_host():
        return held.vms + _COMPILING_MAPPED
    if _soft_limit(resource.RLIMIT_DATA) == on_host():
        return held.data + _COMPILING_MAPPED
    return held.rss - held.shared + _COMPILING_RESIDENT


def require(needed: float, what: str, remedy: str, limit: int | None = None) -> None:
    """Raise TooBig unless `needed` bytes fit.

    Args:
        needed: Bytes.
        what: The load, as the subject of the message.
        remedy: What the user can do about it.
        limit: Bytes; by default, those of all devices, in all processes, together.
    """
    if not limit:
        each_card = on_device()
        limit = each_card * jax.device_count() if each_card else on_host() * jax.process_count()
    if needed > limit:
        raise TooBig(f"{what} would need over {needed / _GIB:,.1f} GiB, and there are {limit / _GIB:,.1f}; {remedy}")
