"""Results of a run, as they are saved in JSON: facts about the machine, and a list of rows for each section.

Every row has a `config`, the settings that tell it from the section's other rows, and a `status`: "pass" or "fail" for
a gate, "measured" for a plain figure, or else "skipped", "too_big", "error" or "timeout", with a `reason`.
"""

import collections
import importlib.metadata
import json
import platform
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

import jax
import msgspec

from bench.measure import Row, is_timing
from render.common.devices import usable_cores
from render.common.errors import UserError as UserError
from render.common.files import read_versioned, reading

FORMAT = 1
FAILED = ("fail", "error", "timeout")
Results = dict[str, Any]  # JSON

_RENAMED_SECTIONS = {"visual": "visual_gate", "physics": "physics_gate"}  # as GSim publishes them
_SPEED_SECTIONS = ("throughput", "peer", "frames")
_PICTURE_SETTINGS = ("width", "height", "mode", "lod", "shadows", "backend")
_PACKAGES = ("mjxsim", "jax", "mujoco", "warp-lang", "torch", "torchrl", "gsplat", "tinygrad")


def start(scene: str) -> Results:
    """Make results with no rows yet."""
    return {
        "format": FORMAT,
        "scene": scene,
        "date": time.strftime("%Y-%m-%d"),
        "commit": _commit(),
        "hardware": {
            "cpu": _cpu_model(),
            "cores": usable_cores(),
            "device": jax.devices()[0].device_kind,
            "devices": jax.device_count(),
        },
        "versions": {name: _version(name) for name in _PACKAGES} | {"python": platform.python_version()},
    }


def load(path: Path) -> Results:
    """Read saved results, or raise `UserError` if the file holds none."""
    results = read_versioned(path, "bench result", FORMAT, dict)
    with reading(path, "bench result"):
        msgspec.convert([row for _, row in rows(results)], list[_StoredRow])
    return results


class _StoredRow(TypedDict):
    config: dict[str, Any]
    status: str


def rows(results: Results) -> Iterator[tuple[str, Row]]:
    """Yield every row, with the name of its section."""
    for section, value in results.items():
        if isinstance(value, list):
            for row in value:
                yield section, row


def section_of(module: str) -> str:
    """Return the section that holds the rows of a module in `bench.suites`."""
    return _RENAMED_SECTIONS.get(module, module)


def add(results: Results, module: str, new: list[Row]) -> None:
    """Add a job's rows, and bring the `qualified` flag of each of our speeds up to date."""
    if new:
        results.setdefault(section_of(module), []).extend(new)
    for section in _SPEED_SECTIONS:
        for row in results.get(section, []):
            is_ours = row["config"].get("renderer", "mjxsim") == "mjxsim"
            if is_ours and not row.get("emulated"):
                row["qualified"] = _is_qualified(row, results)


def without_speeds(row: Row) -> Row:
    """Return a row from the emulator without its times and memory, which say nothing of a GPU's."""

    def is_speed(name: str, value: object) -> bool:
        return is_timing(value) or name == "speedup" or name.endswith(("_s", "_mib"))

    return {name: value for name, value in row.items() if not is_speed(name, value)} | {"emulated": True}


def tally(results: Results) -> str:
    """Count the count of each status, such as "1 fail, 7 pass"."""
    counts = collections.Counter(row["status"] for _, row in rows(results))
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


def _is_qualified(speed: Row, results: Results) -> bool:
    """Say whether a speed counts: the visual and physics gates must both have run with its settings, and passed."""
    settings = {name: speed["config"].get(name) for name in _PICTURE_SETTINGS}
    visual = [gate for gate in results.get("visual_gate", []) if gate["config"] == settings]
    physics = [gate for gate in results.get("physics_gate", []) if _engine(gate) == _engine(speed)]
    if not visual or not physics:
        return False
    return all(row["status"] == "pass" for row in (speed, *physics, *visual))


def _engine(row: Row) -> str:
    return row.get("config", {}).get("physics", "mjx")


def _cpu_model() -> str:
    # On Linux `platform` gives only the architecture, and psutil has no name for the CPU at all.
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return match[1] if match else platform.processor()


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _commit() -> str | None:
    """Read the commit of the checkout, or of the git URL that pip installed from."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists():
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--exclude=*"]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError):
            return None
    try:
        origin = importlib.metadata.distribution("mjxsim").read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        return None
    return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
