"""`mjxsim bench`: run suites, and write their results as JSON and as a page."""

import math
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import jax
from cyclopts import Parameter

import mjxsim
import render
from bench import catalogue, jobs, report
from bench.measure import Row
from bench.menagerie import scenes
from bench.report import comparison, page, robots_summary, tables
from render.common.errors import UserError
from render.common.files import check_replaceable, same_file, write_atomically, write_json
from render.common.flags import PositiveFloat

_SUITES = tuple(catalogue.suites([]))
_NOT_IN_FULL = ("gpu", "rl", "footprint", "robots", "waits")


def bench(
    *suites: Annotated[str, Parameter(help=f"Any of {', '.join(_SUITES)}. If none is given, default.")],
    full: Annotated[bool, Parameter(help=f"Run every suite but {', '.join(_NOT_IN_FULL)}.")] = False,
    scene: str | None = None,
    splats: Sequence[str] = (),
    json: Path | None = None,
    pictures: Path | None = None,
    compare: Path | None = None,
    menagerie: Path | None = None,
    minutes: PositiveFloat | None = None,
) -> int:
    """Check the gates and measure speed. Exits 1 when a gate fails.

    Args:
        scene: An MJCF file or a built-in name. If unset, tabletop; for gpu, the kitchen.
        splats: A splat file for the suite `detail`.
        json: The file for the figures. The report goes beside it, as .html. If unset, runs/bench-TIME.json.
        pictures: A folder for the pictures that were compared.
        compare: The JSON of an earlier run, from which the change is printed.
        menagerie: A checkout of MuJoCo Menagerie, for the suite `robots`.
        minutes: Stop after this long, and list the jobs that are left as skipped.
    """
    deadline = time.monotonic() + 60 * (minutes or math.inf)
    if full:
        suites += tuple(suite for suite in _SUITES if suite not in _NOT_IN_FULL)

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or one process takes most of a GPU's memory
    on_gpu = jax.default_backend() == "gpu"
    chosen = catalogue.select(list(suites or ["default"]), list(splats), on_gpu, _robots(suites, menagerie))
    scene = scene or (_kitchen_or_tabletop() if suites == ("gpu",) else "tabletop")
    earlier = report.load(compare) if compare else None
    path = _results_path(json, compare)

    emulated = []
    if "gpu" in suites and not on_gpu:
        emulated = catalogue.select(["gpu"], [], on_gpu)
        print("JAX sees no GPU, so `gpu` runs at a tiny size in the emulator, and reports no speed.")
        print('If there is a card, check nvidia-smi, and install with: pip install "mjxsim[cuda]"')

    # So that a wrong file is one error, and not one for each job.
    mjxsim.load_scene(scene)
    for file in splats:
        render.load_splats(file)

    with tempfile.TemporaryDirectory() as scratch:
        pictures = pictures or Path(scratch)
        path.parent.mkdir(parents=True, exist_ok=True)
        pictures.mkdir(parents=True, exist_ok=True)
        results = _measure(chosen, emulated, scene, path, pictures, deadline)

    shown = tables.from_results(results)
    if "robots" in results:
        shown.append(robots_summary.table(results))
    if earlier:
        shown = [*shown, comparison.table(earlier, results)]
    tables.show(shown)
    print(f"{report.tally(results)}; wrote {path} and {path.with_suffix('.html')}")
    for log in sorted({row["log_file"] for _, row in report.rows(results) if "log_file" in row}):
        print(f"what a job printed is in {path.parent / log}")
    failed = any(row["status"] in report.FAILED for _, row in report.rows(results))
    return 1 if failed else 0


def _robots(suites: Sequence[str], folder: Path | None) -> list[jobs.Options]:
    if ("robots" in suites) != (folder is not None):
        raise UserError("the suite robots and --menagerie DIR go together")
    return [{"robot": robot, "folder": str(folder)} for robot in scenes(folder)] if folder else []


def _results_path(chosen: Path | None, earlier: Path | None) -> Path:
    if chosen is None:
        return Path(time.strftime("runs/bench-%Y%m%d-%H%M%S.json"))
    check_replaceable(chosen, "hardware", "a bench's results")
    if chosen.suffix == ".html" or (earlier and same_file(chosen, earlier)):
        raise UserError(f"--json {chosen} would be the report, or the file to compare with; choose another name")
    return chosen


def _kitchen_or_tabletop() -> str:
    """Choose the default scene of the suite `gpu`. The kitchen is not ours to ship, so it may be absent."""
    data = Path(os.environ.get("MJXSIM_DATA", Path(__file__).parents[2] / "shared" / "data"))
    kitchen = data / "kitchen" / "scene.xml"
    if kitchen.is_file():
        return os.path.relpath(kitchen)
    print("MJXSIM_DATA holds no kitchen, so the scene is tabletop; --scene names another.")
    return "tabletop"


def _measure(
    chosen: list[jobs.Job], emulated: list[jobs.Job], scene: str, path: Path, pictures: Path, deadline: float
) -> report.Results:
    """Run the jobs. The results are written after each, so that a run which is stopped keeps what it measured."""
    results = report.start(scene)
    began = time.monotonic()
    print(f"{len(chosen)} jobs in {scene}", flush=True)

    def run(job: jobs.Job) -> list[Row]:
        log = path.with_name(f"{path.stem}-logs") / f"{chosen.index(job) + 1}-{job.module}.log"
        return jobs.execute(job, scene, str(pictures), deadline=deadline, log=log)

    try:
        for count, (job, rows) in enumerate(jobs.run_all(chosen, run), start=1):
            if job in emulated:
                rows = [report.without_speeds(row) for row in rows]
            if job.module == "warm_up":  # It measures nothing, so only its faults count.
                rows = [row for row in rows if row["status"] in report.FAILED]
            report.add(results, job.module, rows)
            elapsed = time.monotonic() - began
            results["elapsed_s"] = elapsed
            write_json(path, results)
            for row in rows:
                line = tables.line(report.section_of(job.module), row)
                print(f"[{count}/{len(chosen)}, {elapsed:.0f} s] {line}", flush=True)
    finally:
        write_atomically(path.with_suffix(".html"), page.html(results, pictures).encode())
    return results
