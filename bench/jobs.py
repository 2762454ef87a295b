"""Jobs, and running each in a fresh process, so that none inherits another's memory, threads or crash."""

import dataclasses
import itertools
import json
import math
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.measure import Row
from bench.report import FAILED
from render.common import memory
from render.common.devices import usable_cores

TIME_LIMIT = 1800.0  # seconds
UNTIMED = (
    *("visual", "physics", "isolation", "residency", "detail", "antialiasing", "footprint", "kernels"),
    *("robot_pictures", "warm_up"),
)
_GPU_BYTES_PER_JOB = 3 * 2**30
_JOBS_AT_ONCE_ON_CPU = 4
_JAX_FOOTNOTE = ("---", "For simplicity")  # how the lines begin that JAX prints after a traceback
_OUT_OF_TIME = {"status": "skipped", "reason": "--minutes ran out"}

Options = dict[str, Any]  # keyword arguments, which travel as JSON


@dataclasses.dataclass(frozen=True)
class Job:
    """One call of a measurement.

    Attributes:
        module: The name of a module in `bench.suites`.
        options: Keyword arguments for that module's `run`.
        cores: How many cores the process may use, or 0 for all.
    """

    module: str
    options: Options = dataclasses.field(default_factory=dict)
    cores: int = 0


def execute(
    job: Job,
    scene: str,
    pictures: str | None,
    limit: float = TIME_LIMIT,
    deadline: float = math.inf,
    log: Path | None = None,
) -> list[Row]:
    """Run a job in a process of its own.

    Args:
        job: What to run.
        scene: An MJCF file or a built-in scene's name.
        pictures: A folder for the images that the job compares, or None to save none.
        limit: Seconds after which the process is killed.
        deadline: The `time.monotonic()` at which the whole run ends. A job that it cuts short is skipped, and no fault.
        log: Where to keep what the process printed, if anything went wrong.

    Returns:
        The job's rows. If it crashes or runs too long, the rows so far and one that says why.
    """
    time_left = deadline - time.monotonic()
    if time_left <= 0:
        return [{"config": job.options} | _OUT_OF_TIME]
    request = json.dumps(dataclasses.asdict(job) | {"scene": scene, "pictures": pictures})
    with tempfile.TemporaryDirectory() as folder:
        rows_file = Path(folder, "rows.jsonl")
        rows_file.touch()
        command = [sys.executable, "-P", "-m", "bench.worker", request, str(rows_file)]
        failure = _run_worker(command, Path(folder, "log"), min(limit, time_left))
        lines = rows_file.read_text(encoding="utf-8").splitlines(keepends=True)
        rows = [json.loads(line) for line in lines if line.endswith("\n")]  # a killed worker may leave half a line
        if failure:
            is_cut_short = failure["status"] == "timeout" and time_left < limit
            rows.append({"config": job.options} | (_OUT_OF_TIME if is_cut_short else failure))
        failed = [row for row in rows if row["status"] in FAILED]
        if log and (failure or failed):
            log.parent.mkdir(exist_ok=True)
            shutil.copyfile(Path(folder, "log"), log)
            for row in failed or rows[-1:]:
                row["log_file"] = f"{log.parent.name}/{log.name}"
    return rows


def run_all(jobs: list[Job], run: Callable[[Job], list[Row]]) -> Iterator[tuple[Job, list[Row]]]:
    """Yield each job with its rows, in order. Untimed neighbours run a few at once; a timed job runs alone."""
    for is_untimed, neighbours in itertools.groupby(jobs, lambda job: job.module in UNTIMED):
        pool = ThreadPoolExecutor(_jobs_at_once() if is_untimed else 1)
        try:
            started = [(job, pool.submit(run, job)) for job in neighbours]
            # Warming up takes longest and has no rows, so it is waited for last.
            for job, future in sorted(started, key=lambda pair: pair[0].module == "warm_up"):
                yield job, future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _run_worker(command: list[str], log_file: Path, limit: float) -> Row | None:
    """Return the status and reason of the worker's failure, or None if it ended well."""
    # A file and not a pipe, which the worker's own children could hold open after it is killed.
    with log_file.open("wb") as log:
        try:
            code = subprocess.run(command, stdout=log, stderr=log, timeout=limit, check=False).returncode
        except subprocess.TimeoutExpired:
            return {"status": "timeout", "reason": f"still running after {limit:g} s"}
    if code == 0:
        return None
    if code == -signal.SIGKILL:
        return {"status": "error", "reason": "killed, most likely for want of memory"}
    lines = log_file.read_text(errors="replace").splitlines()
    lines = [line for line in lines if line.strip() and not line.startswith(_JAX_FOOTNOTE)]
    return {"status": "error", "reason": f"exit status {code}: {lines[-1] if lines else ''}"}


def _jobs_at_once() -> int:
    gpu_bytes = memory.on_device()
    most = max(gpu_bytes // _GPU_BYTES_PER_JOB, 1) if gpu_bytes else _JOBS_AT_ONCE_ON_CPU
    return min(usable_cores(), most)
