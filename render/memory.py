"""Refusing at once what cannot fit, since the system would kill the process for it without a word."""

import contextlib
import functools
import os
import resource
from pathlib import Path

import jax


class TooBig(ValueError):
    pass


@functools.cache
def on_device() -> int | None:
    """The bytes that JAX may use on each accelerator; None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


@functools.cache
def on_host() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    with contextlib.suppress(OSError, ValueError):  # a container's or a batch job's
        group = Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip()
        limits.append(int(Path("/sys/fs/cgroup", group, "memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)


def require(needed: float, what: str, remedy: str, limit: int | None = None) -> None:
    """The limit is by default that of all devices together."""
    limit = limit or (on_device() or 0) * jax.device_count() or on_host() * jax.process_count()
    if needed > limit:
        raise TooBig(f"{what} would need over {needed / 2**30:,.1f} GiB, and there are {limit / 2**30:,.1f}; {remedy}")
