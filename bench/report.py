"""The results: a dict with a list of rows for each section, saved as JSON."""

import collections
import importlib.metadata
import json
import platform
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from bench.measure import Row
from render.support.devices import usable_cores
from render.support.errors import UserError
from render.support.files import read_versioned

FORMAT = 1
FAILED = ("fail", "error", "timeout")
Results = dict[str, Any]
_KEYS = {"visual": "visual_gate", "physics": "physics_gate"}  # as GSim publishes them
_PACKAGES = ("mjxsim", "jax", "mujoco", "mujoco-warp", "torch", "torchrl", "gsplat", "tinygrad")
_PICTURE = ("width", "height", "mode", "lod", "shadows", "backend")


def start(scene: str) -> Results:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    hardware = {
        "cpu": model[1] if model else platform.processor(),
        "cores": usable_cores(),
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
    }
    packages = {d.name.replace("_", "-"): d.version for d in [*importlib.metadata.distributions()][::-1]}
    versions = {name: packages.get(name) for name in _PACKAGES} | {"python": platform.python_version()}
    about = {"scene": scene, "date": time.strftime("%Y-%m-%d"), "commit": _commit()}
    return {"format": FORMAT, **about, "hardware": hardware, "versions": versions}


def _commit() -> str | None:
    """That of the checkout, or of the git URL that pip installed from."""
    if (root := Path(__file__).parents[1]).joinpath(".git").exists():
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--exclude=*"]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError):
            return None
    origins = [d.read_text("direct_url.json") or "{}" for d in importlib.metadata.distributions(name="mjxsim")]
    return json.loads(origins[0]).get("vcs_info", {}).get("commit_id") if origins else None


def load(path: Path) -> Results:
    def checked(results: Results) -> Results:
        if not all({"config", "status"} <= row.keys() for _, row in rows(results)):
            raise UserError("a row has no config or status")
        return results

    return read_versioned(path, "bench result", FORMAT, checked)


def rows(results: Results) -> Iterator[tuple[str, Row]]:
    return ((section, row) for section, own in results.items() if isinstance(own, list) for row in own)


def section_of(module: str) -> str:
    return _KEYS.get(module, module)


def add(results: Results, module: str, new: list[Row]) -> None:
    """Add rows, and mark each of our speeds as qualified if both gates have passed with its settings."""
    if new:
        results.setdefault(section_of(module), []).extend(new)
    for row in (row for section in ("throughput", "peer", "frames") for row in results.get(section, [])):
        if row["config"].get("renderer", "mjxsim") != "mjxsim" or row.get("emulated"):
            continue
        settings = {name: row["config"].get(name) for name in _PICTURE}
        visual = [gate for gate in results.get("visual_gate", []) if gate["config"] == settings]
        physics = [gate for gate in results.get("physics_gate", []) if _engine(gate) == _engine(row)]
        row["qualified"] = bool(physics and visual) and all(r["status"] == "pass" for r in (row, *physics, *visual))


def _engine(row: Row) -> str:
    return row.get("config", {}).get("physics", "mjx")


def without_speeds(row: Row) -> Row:
    """For a row from the emulator, whose times and memory say nothing of a card's."""

    def is_speed(name: str, value: object) -> bool:
        is_timing = isinstance(value, dict) and "samples_ms" in value
        return is_timing or name == "speedup" or name.endswith(("_s", "_mib"))

    return {name: value for name, value in row.items() if not is_speed(name, value)} | {"emulated": True}


def tally(results: Results) -> str:
    counts = collections.Counter(row["status"] for _, row in rows(results))
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
