"""The wait for `mjxsim train` from an empty cache: to the end of its first iteration, and until it has learned."""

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
_USERS_MISTAKE = 2  # the exit status of a command that refuses its input


class ReachOnKernels(mjxsim.tasks.Reach):
    """`reach` through the CUDA kernels, even where they must be emulated."""

    def prepare(self, scene: mjxsim.Scene) -> None:
        super().prepare(scene)
        self.cameras = {name: options | {"backend": "gpu"} for name, options in self.cameras.items()}


def run(work: Workload, worlds: int = 0, iterations: int = 0) -> Iterator[Row]:
    """With `iterations`, it stops after that many and need not have learned. Otherwise the flags are the defaults."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, "-P", "-m", "train", "--scene", work.source, "--out", str(folder / "run")]
        command += ["--task", f"{__file__}:ReachOnKernels", *(["--worlds", str(worlds)] if worlds else [])]
        environment = os.environ | {"MJXSIM_CACHE": str(folder / "cache")}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        with (
            (folder / "said").open("w+", errors="replace") as said,
            subprocess.Popen(command, env=environment, stdout=said, stderr=said) as training,
        ):
            try:
                row = _watch(training, folder / "run", iterations)
            finally:
                training.kill()
            said.seek(0)
            last_words = "".join(said.read().strip().splitlines()[-1:])
    if training.returncode == _USERS_MISTAKE and not row:
        raise Unavailable(f"reach does not run in this scene ({last_words})")
    passed = "learned_s" in row or 0 < iterations <= row.get("iterations", 0)
    yield {"config": {"task": "reach"}} | row | {"status": status(passed)} | ({} if passed else {"reason": last_words})


def _watch(training: subprocess.Popen[bytes], run: Path, iterations: int) -> Row:
    began = time.monotonic()
    row: Row = {}
    while training.poll() is None:
        time.sleep(0.1)
        logged = read_rows(run)
        if not logged:
            continue
        row.setdefault("first_iteration_s", time.monotonic() - began)
        row |= {"iterations": len(logged), "steps": logged[-1]["step"]}
        if any(one.get("rollout/success_rate", 0) >= _LEARNED for one in logged):
            return row | {"learned_s": time.monotonic() - began}
        if 0 < iterations <= len(logged):
            break
    return row
