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
from render import cli
from render.files import write_atomically

_APART = ("gpu", "rl", "footprint")  # suites that --full leaves out


def main(arguments: list[str]) -> int:
    known = list(catalogue.suites([]))
    parser = cli.Parser("mjxsim bench", "Check the gates and measure speed. Exits 1 when a gate fails.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(known))
    parser.add_argument("--full", action="store_true", help=f"run every suite but {', '.join(_APART)}")
    parser.add_argument("--scene", default="tabletop", help="an MJCF file or a built-in name")
    parser.add_argument("--splats", action="append", default=[], help="a splat file for `detail`; may be repeated")
    parser.add_argument("--json", type=cli.output_file, help="the figures; the report goes beside it, as .html")
    parser.add_argument("--pictures", help="a folder for the pictures that were compared")
    parser.add_argument("--compare", type=Path, metavar="OLD.json", help="print the change from an earlier run")
    options = parser.parse_intermixed_args(arguments)
    names = options.suites + [name for name in known if options.full and name not in _APART]
    chosen = catalogue.chosen(names or ["default"], options.splats)
    old = options.compare and report.load(options.compare)
    if options.json and (options.json.suffix == ".html" or (old and _same(options.json, options.compare))):
        raise ValueError(f"--json {options.json} would be the report, or the file to compare with; choose another name")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or one process takes most of a GPU's memory
    if "gpu" in names and jax.default_backend() != "gpu":
        raise ValueError('JAX sees no GPU; check nvidia-smi, and install with: pip install "mjxsim[cuda]"')
    mjxsim.load_scene(options.scene)  # so that a wrong file is one error, and not one for each job
    for file in options.splats:
        render.load_splats(file)
    path = options.json or Path(time.strftime("runs/bench-%Y%m%d-%H%M%S.json"))
    with tempfile.TemporaryDirectory() as spare:
        for folder in (path.parent, pictures := Path(options.pictures or spare)):
            folder.mkdir(parents=True, exist_ok=True)
        results = _measure(chosen, options.scene, path, pictures)
    tables.show(tables.of(results) + ([compare.table(old, results)] if old else []))
    print(f"{report.tally(results)}; wrote {path} and {path.with_suffix('.html')}")
    return int(any(row["status"] in report.FAILED for _, row in report.rows(results)))


def _same(a: Path, b: Path) -> bool:
    return a.exists() and a.samefile(b)


def _measure(chosen: list[jobs.Job], scene: str, path: Path, pictures: Path) -> report.Results:
    results, began = report.start(scene), time.monotonic()
    print(f"{len(chosen)} jobs in {scene}", flush=True)
    try:
        for done, (job, rows) in enumerate(jobs.each(chosen, lambda j: jobs.execute(j, scene, str(pictures))), 1):
            report.add(results, job.module, rows)
            results["elapsed_s"] = elapsed = time.monotonic() - began
            write_atomically(path, json.dumps(results, indent=1).encode())
            for row in rows:
                line = f"{row['status']:9}{job.module} {tables.settings(row)}  {row.get('reason', '')}"
                print(f"[{done}/{len(chosen)}, {elapsed:.0f} s] {line}".rstrip(), flush=True)
    finally:
        write_atomically(path.with_suffix(".html"), page.html(results, pictures).encode())
    return results
