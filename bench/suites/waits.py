"""Waits: each command and main call from Python, in a fresh process, with an empty cache and then again."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import mjxsim
import render
from bench.measure import Row
from bench.waits.calls import CALLS
from bench.waits.lines import LINES, Line
from bench.workload import Workload, splats_in_world
from mjxsim.keyframes import home_keyframe, posed

_SCAN_ALONE = """<mujoco><worldbody><site name="room"/></worldbody>
<custom><text name="room:splat" data="scan.ply"/></custom></mujoco>"""
_PIECE = 0.4  # metres a side
_LARGEST_PARTS = 4
_AS_THE_SCRIPT = ("-c", "from render.common.commands import main; main()")  # `python -m mjxsim` imports JAX first.


def run(work: Workload, group: str) -> Iterator[Row]:
    """Time the lines of one of the groups in `LINES`, or with "python" the calls."""
    scene = work.source if work.source in mjxsim.BUILT_IN_SCENES else os.path.abspath(work.source)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if group == "python":
            for call in CALLS:
                yield {"config": {"wait": call}} | _cold_and_warm(folder, ["call", call, scene], Line(call))
            return
        meanings = {"SCENE": [scene]} | (_write_inputs(work, folder) if group == "scans" else {})
        for line in LINES[group]:
            words = [part for word in line.words.split() for part in meanings.get(word, [word])]
            yield {"config": {"wait": line.words.partition(" --out")[0]}} | _cold_and_warm(folder, words, line)


def _write_inputs(work: Workload, folder: Path) -> dict[str, list[str]]:
    """Write the files that the group "scans" reads. Returns the words that its capitals stand for."""
    splats = splats_in_world(work.scene)
    render.save_splats(folder / "scan.ply", splats)
    (folder / "scan.xml").write_text(_SCAN_ALONE, encoding="utf-8")
    camera = work.camera("front")
    renderer = render.Renderer(work.model, work.scene.splats, camera, width=640, height=480)
    photo = renderer(work.model, posed(work.model, home_keyframe(work.model))).rgb
    Image.fromarray(np.asarray(photo)).save(folder / "photo.png")
    centre = splats.means[np.linalg.norm(splats.means - np.median(splats.means, 0), axis=1).argmin()]
    box = [*(centre - _PIECE / 2), *(centre + _PIECE / 2)]
    return {"SCAN": ["scan.ply"], "CAMERA": [str(camera)], "BOX": list(map(str, box))}


def _cold_and_warm(folder: Path, words: list[str], line: Line) -> Row:
    shutil.rmtree(folder / "cache", ignore_errors=True)
    environment = os.environ | {"MJXSIM_CACHE": str(folder / "cache")}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    row: Row = {}
    for turn in ("cold", "warm"):
        out = line.keep if line.keep and turn == "warm" else f"out-{time.monotonic_ns()}"
        own_words = [word.replace("OUT", out) if word.startswith("OUT") else word for word in words]
        program = _AS_THE_SCRIPT if line.status else ("-m", "bench.waits.stopwatch", "times.json")
        began = time.perf_counter()
        command = [sys.executable, "-P", *program, *own_words]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - began
        if done.returncode != line.status:
            return row | {"status": "error", "reason": done.stderr.strip().rpartition("\n")[2]}
        figures = {} if line.status else json.loads((folder / "times.json").read_bytes())
        seconds -= figures.pop("after_s", 0)
        row |= {f"{turn}_s": seconds, f"{turn}_parts": _largest(figures.pop("spent", {}), seconds)} | figures
    return row


def _largest(spent: dict[str, float], total: float) -> str:
    """Name the largest parts of a wait, by the first words of what the user is told."""
    parts = {"the rest": total - sum(spent.values())}
    for what, seconds in spent.items():
        kind = what.split()[0] if what.startswith(("tracing", "compiling", "drawing", "building levels")) else what
        parts[kind] = parts.get(kind, 0) + seconds
    largest = sorted(parts, key=lambda kind: -parts[kind])[:_LARGEST_PARTS]
    return ", ".join(f"{kind} {parts[kind]:.1f}" for kind in largest if parts[kind] >= total / 20)
