"""`python -m bench`."""

import json
import os
import tempfile
import time
from pathlib import Path

import jax

import mjxsim
import render
from bench import catalogue, compare, jobs, page, report, tables
from render.support import cli
from render.support.errors import UserError
from render.support.files import write_atomically

_APART = ("gpu", "rl", "footprint")  # suites that --full leaves out


def main(arguments: list[str]) -> int:
    known = list(catalogue.suites([]))
    parser = cli.Parser("mjxsim bench", "Check the gates and measure speed. Exits 1 when a gate fails.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(known))
    parser.add_argument("--full", action="store_true", help=f"run every suite but {', '.join(_APART)}")
    parser.add_argument("--scene", help="an MJCF file or a built-in name (default: tabletop; for gpu, the kitchen)")
    parser.add_argument("--splats", action="append", default=[], help="a splat file for `detail`; may be repeated")
    parser.add_argument("--json", type=cli.output_file, help="the figures; the report goes beside it, as .html")
    parser.add_argument("--pictures", help="a folder for the pictures that were compared")
    parser.add_argument("--compare", type=Path, metavar="OLD.json", help="print the change from an earlier run")
    options = parser.parse_intermixed_args(arguments)
    names = options.suites + [name for name in known if options.full and name not in _APART]
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or one process takes most of a GPU's memory
    on_card = jax.default_backend() == "gpu"
    chosen = catalogue.chosen(names or ["default"], options.splats, on_card)
    scene = options.scene or (_kitchen_or_tabletop() if names == ["gpu"] else "tabletop")
    old = options.compare and report.load(options.compare)
    if options.json and (options.json.suffix == ".html" or (old and _same(options.json, options.compare))):
        raise UserError(f"--json {options.json} would be the report, or the file to compare with; choose another name")
    emulated = catalogue.chosen(["gpu"], [], on_card) if "gpu" in names and not on_card else []
    if emulated:
        print("JAX sees no GPU, so `gpu` runs at a tiny size in the emulator, and reports no speed.")
        print('If there is a card, check nvidia-smi, and install with: pip install "mjxsim[cuda]"')
    mjxsim.load_scene(scene)  # so that a wrong file is one error, and not one for each job
    for file in options.splats:
        render.load_splats(file)
    path = options.json or Path(time.strftime("runs/bench-%Y%m%d-%H%M%S.json"))
    with tempfile.TemporaryDirectory() as spare:
        for folder in (path.parent, pictures := Path(options.pictures or spare)):
            folder.mkdir(parents=True, exist_ok=True)
        results = _measure(chosen, emulated, scene, path, pictures)
    tables.show(tables.of(results) + ([compare.table(old, results)] if old else []))
    print(f"{report.tally(results)}; wrote {path} and {path.with_suffix('.html')}")
    return int(any(row["status"] in report.FAILED for _, row in report.rows(results)))


def _kitchen_or_tabletop() -> str:
    """The kitchen is not ours to ship. It is among the real inputs that the tests read."""
    data = Path(os.environ.get("MJXSIM_DATA", Path(__file__).parents[2] / "shared" / "data"))
    kitchen = data / "kitchen" / "scene.xml"
    if kitchen.is_file():
        return os.path.relpath(kitchen)
    print("MJXSIM_DATA holds no kitchen, so the scene is tabletop; --scene names another.")
    return "tabletop"


def _same(a: Path, b: Path) -> bool:
    return a.exists() and a.samefile(b)


def _measure(
    chosen: list[jobs.Job], emulated: list[jobs.Job], scene: str, path: Path, pictures: Path
) -> report.Results:
    results, began = report.start(scene), time.monotonic()
    print(f"{len(chosen)} jobs in {scene}", flush=True)
    try:
        for done, (job, rows) in enumerate(jobs.each(chosen, lambda j: jobs.execute(j, scene, str(pictures))), 1):
            rows = list(map(report.without_speeds, rows)) if job in emulated else rows
            report.add(results, job.module, rows)
            results["elapsed_s"] = elapsed = time.monotonic() - began
            write_atomically(path, json.dumps(results, indent=1).encode())
            for row in rows:
                line = tables.line(report.section_of(job.module), row)
                print(f"[{done}/{len(chosen)}, {elapsed:.0f} s] {line}", flush=True)
    finally:
        write_atomically(path.with_suffix(".html"), page.html(results, pictures).encode())
    return results
