"""Runs one job in a fresh process: `python -m bench.worker JOB ROWS`, where JOB is JSON and ROWS a file to fill."""

import ctypes.util
import importlib
import json
import os
import sys
from typing import Any


def main() -> None:
    job = json.loads(sys.argv[1])
    # These must be settled before JAX and MuJoCo are imported.
    if job["cores"] and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job["cores"]])
    if job["module"] in ("rl", "gsplat"):  # their peers run on the CPU
        os.environ["JAX_PLATFORMS"] = "cpu"
        os.environ["MUJOCO_GL"] = "disable"  # OSMesa's LLVM crashes the one that torch's CUDA build loads
    if ctypes.util.find_library("OSMesa"):
        os.environ.setdefault("MUJOCO_GL", "osmesa")
    elif ctypes.util.find_library("EGL_nvidia"):
        os.environ.setdefault("MUJOCO_GL", "egl")

    from bench.measure import Unavailable
    from bench.workload import Workload
    from render.support import cli
    from render.support.devices import usable_cores
    from render.support.memory import TooBig

    cli.cache_compiled_programs()
    suite, work = importlib.import_module(f"bench.suites.{job['module']}"), Workload(job["scene"], job["pictures"])

    def write(row: dict[str, Any]) -> None:
        pictures, work.saved = {"pictures": work.saved} if work.saved else {}, []
        with open(sys.argv[2], "a", encoding="utf-8") as rows:
            usual = {"config": job["options"], "cores": usable_cores(), "status": "measured"}
            print(json.dumps(usual | row | pictures), file=rows)

    try:
        for row in suite.run(work, **job["options"]):
            write(row)
    except Unavailable as reason:
        write({"status": "skipped", "reason": str(reason)})
    except (TooBig, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        write({"status": "too_big", "reason": str(error).partition("\n")[0] or "out of memory"})


if __name__ == "__main__":
    main()
