"""Training in several processes. All run the same program; the first alone reads and writes the run."""

import argparse
import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from render.support import cli
from render.support.errors import UserError

T = TypeVar("T")
_HEARTBEAT = 30  # seconds of silence after which a process counts as lost
_LOST = "a process of this job stopped or cannot be reached; start them all again, with --resume"
# JAX aborts a process whose coordinator is gone, and no Python runs then. This one outlives it to say why.
_MOURNER = (
    "import signal, sys; [signal.signal(s, signal.SIG_IGN) for s in (2, 15)]; sys.stdin.read() or sys.exit(sys.argv[1])"
)


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several processes", "Under srun, none of these is needed.")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--num-processes", type=cli.positive, help="how many there are")
    group.add_argument("--process-id", type=int, help="which this is, from 0")


@contextlib.contextmanager
def joined(coordinator: str | None, processes: int | None, process: int | None) -> Iterator[None]:
    """Join the other processes, if the flags or Slurm name any. Nothing may have used a device yet."""
    given = [flag is not None for flag in (coordinator, processes, process)]
    if not any(given) and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) == 1:
        yield
        return
    if any(given):
        if coordinator is None or processes is None or process is None:
            raise UserError("--coordinator, --num-processes and --process-id go together")
        if not coordinator.rpartition(":")[2].isdecimal() or ":" not in coordinator:
            raise UserError(f"--coordinator must be HOST:PORT, not {coordinator!r}")
        if not 0 <= process < processes:
            raise UserError(f"--process-id must be from 0 to {processes - 1}, not {process}")
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM, at which we save
    with subprocess.Popen([sys.executable, "-Ic", _MOURNER, f"error: {_LOST}"], stdin=subprocess.PIPE) as mourner:
        try:
            # JAX would listen on every interface, even for a job on one machine.
            local = coordinator if coordinator and coordinator.startswith(("127.", "localhost:")) else None
            jax.distributed.initialize(
                coordinator,
                processes,
                process,
                local_device_ids=[] if any(given) or _has_its_own_gpus() else None,
                cluster_detection_method="deactivate" if any(given) else "slurm",
                heartbeat_timeout_seconds=_HEARTBEAT,
                coordinator_bind_address=local,
            )
            with contextlib.redirect_stdout(sys.stdout if leads() else None):
                yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if any(word in str(error).lower() for word in ("gloo", "nccl", "coordination")):
                sys.stdout.flush()
                os._exit(1)  # a clean exit would wait for the process that is gone
            raise
        finally:
            mourner.communicate(b"ended")


def _has_its_own_gpus() -> bool:
    """Otherwise JAX gives a Slurm task only the GPU that has the task's number on its node."""
    alone = os.environ.get("SLURM_STEP_NUM_NODES") == os.environ["SLURM_STEP_NUM_TASKS"]
    return alone or "SLURM_GPUS_PER_TASK" in os.environ


def leads() -> bool:
    return jax.process_index() == 0


def lead(function: Callable[..., T], *arguments: Any) -> T:
    """Run in the first process, and give every process the result, or the error."""
    if jax.process_count() == 1:
        return function(*arguments)
    outcome: tuple[Any, Any] = (None, None)
    try:
        outcome = (function(*arguments) if leads() else None, None)
    except (ValueError, OSError) as error:
        outcome = (None, error)
    message = np.frombuffer(pickle.dumps(outcome), np.uint8)
    length = int(multihost_utils.broadcast_one_to_all(np.uint32(len(message))))
    message = multihost_utils.broadcast_one_to_all(message if leads() else np.zeros(length, np.uint8))
    result, raised = pickle.loads(message.astype(np.uint8).tobytes())
    if raised is not None:
        raise raised
    return result


def largest(*values: int) -> list[int]:
    """Each value's maximum over the processes, so that all decide alike."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(0).tolist()
