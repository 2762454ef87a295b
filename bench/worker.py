"""Process that runs one job: `python -m bench.worker JOB ROWS`.

JOB is JSON, as `jobs.execute` writes it. Each row is appended to the file ROWS as it comes, so a crash loses none.
JAX and MuJoCo read their settings when they are imported, so nothing here imports them until those are made.
"""

import ctypes.util
import importlib
import importlib.metadata
import json
import os
import sys
from pathlib import Path

_CPU_ONLY = ("rl", "gsplat")  # their peers run on the CPU


def main() -> None:
    job = json.loads(sys.argv[1])
    _configure_process(job["module"], job["cores"])
    if job["options"].get("physics") == "mjx-stock":
        _use_the_emitters_that_suit_mjx()
    _run(job["module"], job["options"], job["scene"], job["pictures"], Path(sys.argv[2]))


def _configure_process(module: str, cores: int) -> None:
    if cores and hasattr(os, "sched_setaffinity"):  # macOS cannot pin a process, with psutil or without
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    if module in _CPU_ONLY:
        os.environ["JAX_PLATFORMS"] = "cpu"
        os.environ["MUJOCO_GL"] = "disable"  # OSMesa's LLVM crashes the one that torch's CUDA build loads
    # MuJoCo's default OpenGL needs a screen, and it does not look for another by itself.
    if ctypes.util.find_library("OSMesa"):
        os.environ.setdefault("MUJOCO_GL", "osmesa")
    elif ctypes.util.find_library("EGL_nvidia"):
        os.environ.setdefault("MUJOCO_GL", "egl")


def _use_the_emitters_that_suit_mjx() -> None:
    """Choose JAX 0.10's older code generator for a CPU, since the default one makes `mjx.step` far slower."""
    if importlib.metadata.version("jaxlib").startswith("0.10."):  # XLA aborts at a flag that it no longer has
        os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_cpu_use_fusion_emitters=false"


def _run(module: str, options: dict[str, object], scene: str, pictures: str | None, rows_file: Path) -> None:
    from bench.measure import Row, Unavailable
    from bench.workload import Workload
    from render.common.cache import cache_compiled_programs
    from render.common.devices import usable_cores
    from render.common.memory import TooBig

    cache_compiled_programs()
    suite = importlib.import_module(f"bench.suites.{module}")
    work = Workload(scene, pictures)

    def write(row: Row) -> None:
        row = {"config": options, "cores": usable_cores(), "status": "measured"} | row
        if work.saved:
            row["pictures"] = work.saved
            work.saved = []
        with rows_file.open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)

    try:
        for row in suite.run(work, **options):
            write(row)
    except Unavailable as reason:
        write({"status": "skipped", "reason": str(reason)})
    except (TooBig, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):  # XLA's out of memory
            raise
        first_line = str(error).partition("\n")[0]
        write({"status": "too_big", "reason": first_line or "out of memory"})


if __name__ == "__main__":
    main()
