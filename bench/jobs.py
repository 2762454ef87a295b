"""Running jobs, each in a fresh process."""

import dataclasses
import itertools
import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.measure import Row
from render.support import memory
from render.support.devices import usable_cores

TIME_LIMIT = 1800.0  # seconds
_UNTIMED = ("visual", "physics", "isolation", "residency", "detail", "antialiasing", "footprint", "kernels", "warm_up")
_CARD_BYTES_A_JOB = 3 << 30


@dataclasses.dataclass(frozen=True)
class Job:
    module: str
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    cores: int = 0  # 0 for all


def execute(job: Job, scene: str, pictures: str | None, limit: float = TIME_LIMIT) -> list[Row]:
    """The job's rows. If it crashes or runs too long, the rows so far and one that says why."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "rows.jsonl")).touch()
        text = json.dumps(dataclasses.asdict(job) | {"scene": scene, "pictures": pictures})
        command = [sys.executable, "-P", "-m", "bench.worker", text, str(file)]
        with Path(folder, "said").open("w+", errors="replace") as said:
            try:
                code = subprocess.run(command, stdout=said, stderr=said, timeout=limit, check=False).returncode
                said.seek(0)
                ending = _ending(code, said.read())
            except subprocess.TimeoutExpired:
                ending = {"status": "timeout", "reason": f"still running after {limit:g} s"}
        rows = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines(True) if line.endswith("\n")]
    return rows + [{"config": job.options} | ending] * bool(ending)


def _ending(code: int, said: str) -> Row:
    if code == -signal.SIGKILL:
        return {"status": "error", "reason": "killed, most likely for want of memory"}
    lines = [line for line in said.splitlines() if line.strip() and not line.startswith(("---", "For simplicity"))]
    return {"status": "error", "reason": f"exit status {code}: {''.join(lines[-1:])}"} if code else {}


def each(jobs: list[Job], run: Callable[[Job], list[Row]]) -> Iterator[tuple[Job, list[Row]]]:
    """Jobs that time nothing go first, a few at once. Any other has the machine to itself."""
    untimed = [job for job in jobs if job.module in _UNTIMED]
    pool = ThreadPoolExecutor(_jobs_at_once())
    try:
        started = [(job, pool.submit(run, job)) for job in untimed]
        # Warming up takes longest and has no rows, so no row waits for it.
        for job, rows in sorted(started, key=lambda pair: pair[0].module == "warm_up"):
            yield job, rows.result()
    finally:
        pool.shutdown(cancel_futures=True)
    for job in itertools.filterfalse(untimed.__contains__, jobs):
        yield job, run(job)


def _jobs_at_once() -> int:
    on_card = memory.on_device()
    most = max(on_card // _CARD_BYTES_A_JOB, 1) if on_card else 4
    return min(usable_cores(), most)
