"""Sharding worlds over devices: GPUs, CPU cores, and those of other processes."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from render.common.errors import UserError

T = TypeVar("T")
_AXIS = "worlds"
_SPLIT = PartitionSpec(_AXIS)
_WHOLE = PartitionSpec()
_LARGE_BYTES = 1 << 16
_caller_places = jax.make_user_context(False)  # part of the key of jit's cache, as a global would not be


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def use_every_core() -> None:
    """Ask JAX for one CPU device per usable core, unless it has started or the user chose a count."""
    chosen_by_flag = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if chosen_by_flag or jax.config.jax_num_cpu_devices >= 0:  # type: ignore[attr-defined]
        return
    with contextlib.suppress(RuntimeError):  # JAX refuses once its backends exist.
        jax.config.update("jax_num_cpu_devices", usable_cores())


@functools.cache
def _first_process() -> int:
    return os.getpid()


def require_unforked() -> None:
    """Refuse to go on in a fork of a process that has made worlds. It would wait for JAX's threads for ever."""
    if _first_process() != os.getpid():
        raise UserError(
            "this process was forked after JAX had started, and would hang; step many worlds in one process, "
            'or start processes with the context "spawn"'
        )


def placed_by_caller() -> contextlib.AbstractContextManager[object]:
    """Open a context in which worlds stay on the device where the caller runs them."""
    return _caller_places(True)


def mesh_for(worlds: int) -> Mesh | None:
    """Take as many devices as divide the worlds evenly; None for one, or where the caller has a mesh or places them."""
    if _caller_places.value or not jax.sharding.get_abstract_mesh().empty:
        return None
    devices = jax.devices()
    count = max(n for n in range(1, len(devices) + 1) if worlds % n == 0)
    if count < len(devices) and jax.process_count() > 1:
        raise UserError(f"worlds must be a multiple of the {len(devices)} devices of all processes, not {worlds}")
    if count == 1:
        return None
    return Mesh(np.array(devices[:count]), (_AXIS,))


def divides(count: int, worlds: int) -> bool:
    """Tell whether `count` rows split evenly over the devices that hold these worlds."""
    mesh = mesh_for(worlds)
    return mesh is None or count % mesh.size == 0


def spread(function: Callable[..., T], *batched: object, shared: tuple[object, ...] = ()) -> T:
    """Call `function(*batched, *shared)` on each device's share of the leading axis of `batched`."""
    mesh = mesh_for(len(jax.tree.leaves(batched)[0]))
    if mesh is None:
        return function(*batched, *shared)
    specs = (_SPLIT,) * len(batched) + (_WHOLE,) * len(shared)
    sharded = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_SPLIT, check_vma=False)
    return jax.jit(sharded)(*batched, *shared)


def place(tree: T, worlds: int, *, shared: bool = False) -> T:
    """Put concrete arrays where `spread` wants them, so that jit neither moves them nor compiles per placement."""
    mesh = mesh_for(worlds)
    if mesh is None:
        return tree
    sharding = NamedSharding(mesh, _WHOLE if shared else _SPLIT)
    return jax.tree.map(lambda leaf: put(leaf, sharding), tree)


def put(leaf: Any, sharding: jax.sharding.Sharding) -> Any:
    """Do jax.device_put, also for a whole array that every process holds. Only a concrete array is moved."""
    if isinstance(leaf, jax.core.Tracer) or not isinstance(leaf, jax.Array | np.ndarray):
        return leaf
    if isinstance(leaf, jax.Array) and leaf.sharding == sharding:
        return leaf
    if _can_be_shared(leaf, sharding):
        leaf = jax.device_get(leaf)  # a view, which JAX hands to every device where it would copy the array
    if sharding.is_fully_addressable or _spans_processes(leaf):
        return jax.device_put(leaf, sharding)
    if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(put(jax.random.key_data(leaf), sharding))
    return jax.make_array_from_callback(leaf.shape, sharding, np.asarray(leaf).__getitem__)


def fetch(tree: T) -> T:
    """Fetch whole NumPy arrays. Where worlds span processes, all of them must call this together."""
    leaves, structure = jax.tree.flatten(tree)
    leaves = [np.zeros(x.shape, x.dtype) if isinstance(x, jax.Array) and x.size == 0 else x for x in leaves]
    scattered = {index: leaf for index, leaf in enumerate(leaves) if _spans_processes(leaf)}
    if scattered:
        for index, whole in _all_gather(tuple(jax.devices()))(scattered).items():
            leaves[index] = whole
    return jax.tree.unflatten(structure, jax.device_get(leaves))


def _can_be_shared(leaf: jax.Array | np.ndarray, sharding: jax.sharding.Sharding) -> bool:
    """Tell whether this is a large array, such as a scan, that CPU devices can all read from one place."""
    if not isinstance(leaf, jax.Array) or jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key) or leaf.weak_type:
        return False
    on_cpus = jax.default_backend() == "cpu"
    return on_cpus and sharding.is_fully_replicated and len(leaf.devices()) == 1 and leaf.nbytes >= _LARGE_BYTES


def _spans_processes(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and not leaf.is_fully_addressable


@functools.cache
def _all_gather(devices: tuple[jax.Device, ...]) -> Callable[[dict[int, jax.Array]], dict[int, jax.Array]]:
    everywhere = NamedSharding(Mesh(np.array(devices), (_AXIS,)), _WHOLE)
    return jax.jit(lambda arrays: arrays, out_shardings=everywhere)
