"""`mjxsim bench`: run suites, and write their results as JSON and as a page."""

import dataclasses
import json
import math
import os
import tempfile
import time
from pathlib import Path
from typing import Annotated

import jax
from tyro.conf import Positional, UseAppendAction, arg

import mjxsim
import render
from bench import catalogue, compare, jobs, menagerie, page, report, robots_summary, tables
from bench.measure import Row
from render.support.errors import UserError
from render.support.files import write_atomically
from render.support.flags import Finite, check_replaceable, parse_flags, same_file

_SUITES = tuple(catalogue.suites([]))
_NOT_IN_FULL = ("gpu", "rl", "footprint", "robots")


@dataclasses.dataclass(frozen=True)
class BenchFlags:
    """Check the gates and measure speed. Exits 1 when a gate fails."""

    suites: Annotated[
        Positional[tuple[str, ...]],
        arg(metavar="[SUITE ...]", help=f"Any of {', '.join(_SUITES)}.", help_behavior_hint="(default: default)"),
    ] = ()
    full: Annotated[bool, arg(help=f"Run every suite but {', '.join(_NOT_IN_FULL)}.")] = False
    scene: str | None = None
    """An MJCF file or a built-in name. If unset, tabletop; for gpu, the kitchen."""
    splats: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="PATH")] = ()
    """A splat file for the suite `detail`."""
    json: Path | None = None
    """The file for the figures. The report goes beside it, as .html. If unset, runs/bench-TIME.json."""
    pictures: Path | None = None
    """A folder for the pictures that were compared."""
    compare: Annotated[Path | None, arg(metavar="OLD.json")] = None
    """Print the change from an earlier run."""
    menagerie: Annotated[Path | None, arg(metavar="DIR")] = None
    """A checkout of MuJoCo Menagerie, for the suite `robots`."""
    minutes: Finite | None = None
    """Stop after this long, and list the jobs that are left as skipped."""


def main(arguments: list[str]) -> int:
    flags = parse_flags(BenchFlags, "mjxsim bench", arguments, intermixed="suites")
    if flags.minutes is not None and flags.minutes <= 0:
        raise UserError(f"--minutes must be above 0, not {flags.minutes:g}")
    deadline = time.monotonic() + 60 * (flags.minutes or math.inf)
    suites = list(flags.suites)
    if flags.full:
        suites += [suite for suite in _SUITES if suite not in _NOT_IN_FULL]

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or one process takes most of a GPU's memory
    on_gpu = jax.default_backend() == "gpu"
    chosen = catalogue.select(suites or ["default"], list(flags.splats), on_gpu, _robots(flags))
    scene = flags.scene or (_kitchen_or_tabletop() if suites == ["gpu"] else "tabletop")
    earlier = report.load(flags.compare) if flags.compare else None
    path = _results_path(flags)
    emulated = []
    if "gpu" in suites and not on_gpu:
        emulated = catalogue.select(["gpu"], [], on_gpu)
        print("JAX sees no GPU, so `gpu` runs at a tiny size in the emulator, and reports no speed.")
        print('If there is a card, check nvidia-smi, and install with: pip install "mjxsim[cuda]"')

    # So that a wrong file is one error, and not one for each job.
    mjxsim.load_scene(scene)
    for file in flags.splats:
        render.load_splats(file)

    with tempfile.TemporaryDirectory() as scratch:
        pictures = flags.pictures or Path(scratch)
        path.parent.mkdir(parents=True, exist_ok=True)
        pictures.mkdir(parents=True, exist_ok=True)
        results = _measure(chosen, emulated, scene, path, pictures, deadline)

    shown = tables.from_results(results)
    if "robots" in results:
        shown.append(robots_summary.table(results))
    if earlier:
        shown = [*shown, compare.table(earlier, results)]
    tables.show(shown)
    print(f"{report.tally(results)}; wrote {path} and {path.with_suffix('.html')}")
    for log in sorted({row["log"] for _, row in report.rows(results) if "log" in row}):
        print(f"what a job printed is in {path.parent / log}")
    failed = any(row["status"] in report.FAILED for _, row in report.rows(results))
    return 1 if failed else 0


def _robots(flags: BenchFlags) -> list[jobs.Options]:
    if ("robots" in flags.suites) != (flags.menagerie is not None):
        raise UserError("the suite robots and --menagerie DIR go together")
    if flags.menagerie is None:
        return []
    return [{"robot": robot, "folder": str(flags.menagerie)} for robot in menagerie.scenes(flags.menagerie)]


def _results_path(flags: BenchFlags) -> Path:
    if flags.json is None:
        return Path(time.strftime("runs/bench-%Y%m%d-%H%M%S.json"))
    check_replaceable(flags.json, "hardware", "a bench's results")
    if flags.json.suffix == ".html" or (flags.compare and same_file(flags.json, flags.compare)):
        raise UserError(f"--json {flags.json} would be the report, or the file to compare with; choose another name")
    return flags.json


def _kitchen_or_tabletop() -> str:
    """The default scene of the suite `gpu`. The kitchen is not ours to ship, so it may be absent."""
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
            write_atomically(path, json.dumps(results, indent=1).encode())
            for row in rows:
                line = tables.line(report.section_of(job.module), row)
                print(f"[{count}/{len(chosen)}, {elapsed:.0f} s] {line}", flush=True)
    finally:
        write_atomically(path.with_suffix(".html"), page.html(results, pictures).encode())
    return results
