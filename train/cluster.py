"""Training in several processes. All run the same program; the first, the leader, alone reads and writes the run."""

import contextlib
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

import jax
import numpy as np
from jax.experimental import multihost_utils

from render.common import memory
from render.common.errors import UserError

T = TypeVar("T")

_HEARTBEAT_SECONDS = 30  # of silence, after which a process counts as lost
_LOST_PROCESS = "error: a process of this job stopped or cannot be reached; start them all again, with --resume"
_CONNECTION_WORDS = ("gloo", "nccl", "coordination")  # in the errors that JAX raises when a process is lost
_WATCHDOG = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not sys.stdin.read():
    sys.exit(sys.argv[1])
"""


@contextlib.contextmanager
def joined(coordinator: str | None, num_processes: int | None, process_id: int | None) -> Iterator[None]:
    """Join the other processes, if the flags or Slurm name any. Nothing may have used a device yet.

    Inside it, only the leader prints.
    """
    from_flags = any(flag is not None for flag in (coordinator, num_processes, process_id))
    if from_flags:
        _check_flags(coordinator, num_processes, process_id)
    alone = not from_flags and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) == 1
    if alone or jax.distributed.is_initialized():  # by the user, or by an earlier run of the same script
        _share_memory()
        yield
        return

    # JAX would listen on every interface, even for a job on one machine.
    on_loopback = coordinator is not None and coordinator.startswith(("127.", "localhost:"))
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM, at which we save
    with _explaining_a_lost_process():
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            local_device_ids=None if from_flags or os.environ.get("JAX_LOCAL_DEVICE_IDS") else _gpus_of_task(),
            cluster_detection_method="deactivate" if from_flags else "slurm",
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            coordinator_bind_address=coordinator if on_loopback else None,
        )
        _share_memory()
        with contextlib.redirect_stdout(sys.stdout if leads() else None):
            yield


def _check_flags(coordinator: str | None, num_processes: int | None, process_id: int | None) -> None:
    if coordinator is None or num_processes is None or process_id is None:
        raise UserError("--coordinator, --num-processes and --process-id go together")
    _, colon, port = coordinator.rpartition(":")
    if not colon or not port.isdecimal():
        raise UserError(f"--coordinator must be HOST:PORT, not {coordinator!r}")
    if not 0 <= process_id < num_processes:
        raise UserError(f"--process-id must be from 0 to {num_processes - 1}, not {process_id}")


@contextlib.contextmanager
def _explaining_a_lost_process() -> Iterator[None]:
    """Print one line, in place of a traceback, if another process of the job is lost.

    JAX aborts a process whose coordinator is gone, and no Python runs then. So a watchdog process prints the line, if
    its input closes with nothing written to it.
    """
    with subprocess.Popen([sys.executable, "-Ic", _WATCHDOG, _LOST_PROCESS], stdin=subprocess.PIPE) as watchdog:
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if any(word in str(error).lower() for word in _CONNECTION_WORDS):
                sys.stdout.flush()
                os._exit(1)  # a clean exit would wait for the process that is gone
            raise
        finally:
            watchdog.communicate(b"ended")


def _gpus_of_task() -> list[int]:
    """List this Slurm task's GPUs, numbered among those that it sees. To JAX, an empty list means all of them.

    JAX itself would take the one numbered SLURM_LOCALID, which a task that sees only its own cards does not have.
    """
    if os.environ.get("SLURM_STEP_NUM_NODES") == os.environ["SLURM_STEP_NUM_TASKS"]:
        return []
    asked = os.environ.get("SLURM_GPUS_PER_TASK", "")  # such as "2" or "a100:2"
    each = int(asked.rpartition(":")[2] or 1)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    # Slurm binds the cards that are asked for by task, but not with --gpu-bind=none, and it has other ways to bind.
    sees_only_its_own = len(visible.split(",")) < each * _tasks_on_this_node() if visible else bool(asked)
    if sees_only_its_own:
        return []
    first = each * int(os.environ["SLURM_LOCALID"])
    return list(range(first, first + each))


def _tasks_on_this_node() -> int:
    """Count this node's tasks. Slurm lists two on each of three nodes and one on a fourth as "2(x3),1"."""
    listing = os.environ.get("SLURM_STEP_TASKS_PER_NODE", os.environ["SLURM_STEP_NUM_TASKS"])
    by_node = []
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", listing):
        by_node += [int(tasks)] * int(nodes or 1)
    return by_node[int(os.environ.get("SLURM_NODEID", 0))]


def _share_memory() -> None:
    """Tell the memory checks which processes are on one machine, or under one limit."""
    if jax.process_count() > 1:
        memory.share_among(_gather(memory.shared_limits()))


def leads() -> bool:
    """Tell whether this process is the leader."""
    return jax.process_index() == 0


def lead(function: Callable[..., T], *arguments: object) -> T:
    """Call `function` in the leader alone, and give every process its result, or its ValueError or OSError."""
    if jax.process_count() == 1:
        return function(*arguments)
    result = None
    error = None
    if leads():
        try:
            result = function(*arguments)
        except (ValueError, OSError) as raised:
            error = raised
    result, leaders_error = _broadcast((result, error))
    if leaders_error is not None:
        raise error or leaders_error  # the copy has lost its traceback
    return cast(T, result)


def _broadcast(value: T) -> T:
    """Copy a copy of the leader's `value`, which must pickle."""
    message = np.frombuffer(pickle.dumps(value), np.uint8)
    length = int(multihost_utils.broadcast_one_to_all(np.uint32(len(message))))
    received = multihost_utils.broadcast_one_to_all(message if leads() else np.zeros(length, np.uint8))
    return pickle.loads(received.astype(np.uint8).tobytes())


def _gather(value: T) -> list[T]:
    """Gather a copy of each process's `value`, which must pickle."""
    message = pickle.dumps(value)
    (longest,) = largest(len(message))
    padded = np.frombuffer(message.ljust(longest), np.uint8)  # pickle reads no further than its own end
    return [pickle.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def largest(*values: int) -> list[int]:
    """Return each value's maximum over the processes, so that all decide alike."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(0).tolist()
