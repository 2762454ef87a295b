"""Training time from an empty cache: the wait for `mjxsim train`'s first iteration, and until it has learned `reach`.

The command runs in a process of its own, and its log is polled. The row passes if it learns.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import mjxsim
from bench.measure import Row, Unavailable, status
from bench.workload import Workload
from train.runs.logs import read_rows

_LEARNED = 0.9  # the share of an iteration's episodes that succeed
_USER_ERROR = 2  # the exit status of a command that refuses its input
_POLL_SECONDS = 0.1


class ReachOnKernels(mjxsim.tasks.Reach):
    """`reach` through the CUDA kernels, even where they must be emulated."""

    def prepare(self, scene: mjxsim.Scene) -> None:
        super().prepare(scene)
        self.cameras = {name: options | {"backend": "gpu"} for name, options in self.cameras.items()}


def run(work: Workload, worlds: int = 0, iterations: int = 0) -> Iterator[Row]:
    """Train with the default flags.

    Args:
        work: The scene.
        worlds: The number of worlds, or 0 for the trainer's default.
        iterations: If not 0, training stops after this many, and passes without having learned.
    """
    with tempfile.TemporaryDirectory() as folder:
        run_folder = Path(folder, "run")
        output_file = Path(folder, "output")
        command = [sys.executable, "-P", "-m", "train", "--scene", work.source, "--out", str(run_folder)]
        command += ["--task", f"{__file__}:ReachOnKernels", "--video-every", "0"]
        if worlds:
            command += ["--worlds", str(worlds)]
        environment = os.environ | {"MJXSIM_CACHE": str(Path(folder, "cache"))}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        with (
            output_file.open("wb") as output,
            subprocess.Popen(command, env=environment, stdout=output, stderr=output) as training,
        ):
            try:
                progress = _watch(training, run_folder, iterations)
            finally:
                training.kill()
        last_line = output_file.read_text(errors="replace").strip().rpartition("\n")[2]

    if training.returncode == _USER_ERROR and not progress:
        raise Unavailable(f"reach does not run in this scene ({last_line})")
    passed = "learned_s" in progress or 0 < iterations <= progress.get("iterations", 0)
    row = {"config": {"task": "reach"}, **progress, "status": status(passed)}
    if not passed:
        row["reason"] = last_line
    yield row


def _watch(training: subprocess.Popen[bytes], run_folder: Path, iterations: int) -> Row:
    """Follow the run's log until it has learned, has done `iterations`, or ends."""
    began = time.monotonic()
    progress: Row = {}
    while training.poll() is None:
        time.sleep(_POLL_SECONDS)
        log = read_rows(run_folder)
        if not log:
            continue
        progress.setdefault("first_iteration_s", time.monotonic() - began)
        progress["iterations"] = len(log)
        progress["steps"] = log[-1]["step"]
        if any(metrics.get("rollout/success_rate", 0) >= _LEARNED for metrics in log):
            progress["learned_s"] = time.monotonic() - began
            break
        if 0 < iterations <= len(log):
            break
    return progress
