"""Spreading worlds over devices, those of other processes and CPU cores included."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from render.support.errors import UserError

_SPLIT, _WHOLE = PartitionSpec("worlds"), PartitionSpec()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def use_every_core() -> None:
    """Ask JAX for one CPU device per usable core, unless it has started or the user chose a count."""
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if chosen or jax.config.jax_num_cpu_devices >= 0:  # type: ignore[attr-defined]
        return
    with contextlib.suppress(RuntimeError):  # JAX refuses once its backends exist.
        jax.config.update("jax_num_cpu_devices", usable_cores())


def mesh_for(worlds: int) -> Mesh | None:
    """As many devices as divide the worlds evenly; None for one, or under a mesh of the caller's."""
    devices = jax.devices()
    count = max(n for n in range(1, len(devices) + 1) if worlds % n == 0)
    if not jax.sharding.get_abstract_mesh().empty:
        return None
    if count < len(devices) and jax.process_count() > 1:
        raise UserError(f"worlds must be a multiple of the {len(devices)} devices of all processes, not {worlds}")
    if count == 1:
        return None
    return Mesh(np.array(devices[:count]), ("worlds",))


def divides(count: int, worlds: int) -> bool:
    """Whether `count` rows split evenly over the devices that hold these worlds."""
    return (mesh := mesh_for(worlds)) is None or count % mesh.size == 0


def spread(fn: Callable[..., Any], *batched: Any, shared: tuple[Any, ...] = ()) -> Any:
    """Call `fn(*batched, *shared)` on each device's share of the leading axis of `batched`."""
    mesh = mesh_for(len(jax.tree.leaves(batched)[0]))
    if mesh is None:
        return fn(*batched, *shared)
    specs = (_SPLIT,) * len(batched) + (_WHOLE,) * len(shared)
    return jax.jit(jax.shard_map(fn, mesh=mesh, in_specs=specs, out_specs=_SPLIT, check_vma=False))(*batched, *shared)


def place(tree: Any, worlds: int, *, shared: bool = False) -> Any:
    """Put concrete arrays where `spread` wants them, so that jit neither moves them nor compiles per placement."""
    mesh = mesh_for(worlds)
    if mesh is None:
        return tree
    sharding = NamedSharding(mesh, _WHOLE if shared else _SPLIT)
    return jax.tree.map(lambda x: put(x, sharding), tree)


def put(x: Any, sharding: jax.sharding.Sharding) -> Any:
    """jax.device_put, also for a whole array that every process holds."""
    if isinstance(x, jax.core.Tracer) or not isinstance(x, jax.Array | np.ndarray):
        return x
    if getattr(x, "sharding", None) == sharding:
        return x
    if sharding.is_fully_addressable or not getattr(x, "is_fully_addressable", True):
        return jax.device_put(x, sharding)
    if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(put(jax.random.key_data(x), sharding))
    return jax.make_array_from_callback(x.shape, sharding, np.asarray(x).__getitem__)


def fetch(tree: Any) -> Any:
    """Whole NumPy arrays. Where worlds span processes, all of them must call this together."""
    leaves, structure = jax.tree.flatten(tree)
    apart = {i: x for i, x in enumerate(leaves) if isinstance(x, jax.Array) and not x.is_fully_addressable and x.size}
    whole = _gatherer(tuple(jax.devices()))(apart) if apart else {}
    empty = {i: np.zeros(x.shape, x.dtype) for i, x in enumerate(leaves) if isinstance(x, jax.Array) and not x.size}
    return jax.tree.unflatten(structure, jax.device_get(list((dict(enumerate(leaves)) | whole | empty).values())))


@functools.cache
def _gatherer(devices: tuple[Any, ...]) -> Callable[[Any], Any]:
    return jax.jit(lambda tree: tree, out_shardings=NamedSharding(Mesh(np.array(devices), ("worlds",)), _WHOLE))
