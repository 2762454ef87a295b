"""Refusing at once what cannot fit, since the system would kill the process for it without a word."""

import contextlib
import functools
import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

import jax

from render.support.errors import UserError

_COMPILING = {"RssAnon": 1 << 30, "VmData": 3 << 29, "VmSize": 3 << 29}  # bytes, by the measure that a limit counts


class TooBig(UserError):
    pass


@functools.cache
def on_device() -> int | None:
    """The bytes that JAX may use on each accelerator; None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


@functools.cache
def on_host() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += mapping_limits()
    return min(limit for limit in [*limits, *control_group_limits(Path("/"))] if limit > 0)


def mapping_limits() -> list[int]:
    """Resource limits, which count what is mapped whether or not it is ever touched."""
    return [limit for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA) if (limit := resource.getrlimit(kind)[0]) > 0]


def control_group_limits(root: Path) -> Iterator[int]:
    """A container's or a batch job's. Slurm sets them on a group above the process's own."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            file = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
            for level in (own := Path(group.lstrip("/")), *own.parents):
                with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                    yield int((root / "sys/fs/cgroup" / controllers / level / file).read_text())


def overhead() -> int:
    """What the processes hold already, and will take to compile, of the memory that `require` counts."""
    if on_device():
        return 0
    counts = {resource.RLIMIT_AS: "VmSize", resource.RLIMIT_DATA: "VmData"}
    field = next((name for kind, name in counts.items() if resource.getrlimit(kind)[0] == on_host()), "RssAnon")
    status = Path("/proc/self/status")
    held = re.search(rf"{field}:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return ((int(held[1]) << 10 if held else 0) + _COMPILING[field]) * jax.process_count()


def require(needed: float, what: str, remedy: str, limit: int | None = None) -> None:
    """The limit is by default that of all devices together."""
    limit = limit or (on_device() or 0) * jax.device_count() or on_host() * jax.process_count()
    if needed > limit:
        raise TooBig(f"{what} would need over {needed / 2**30:,.1f} GiB, and there are {limit / 2**30:,.1f}; {remedy}")
