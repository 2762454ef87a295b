"""One PPO step beside a peer's: five fresh processes a side, in alternating order, on one core."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.measure import Row, Unavailable, paired_ratio, status, timing
from bench.ppo import problem
from bench.workload import Workload

LOSS_GATE, SUMSQ_GATE = 5e-5, 1e-4
_PROCESSES = 5
Record = dict[str, np.ndarray]


def _tensors(record: Record, when: str) -> Record:
    return {name.partition("/")[2]: x.astype(float) for name, x in record.items() if name.startswith(when)}


def _sumsq(record: Record) -> float:
    return float(sum((x**2).sum() for x in _tensors(record, "initial").values()))


def gates(ours: Record, theirs: Record | None) -> Row:
    """Against the peer, or with none against the published figures."""
    losses, sumsq = (problem.PUBLISHED_LOSSES, problem.PUBLISHED_SUMSQ)
    if theirs is not None:
        losses, sumsq = theirs["losses"][: problem.INITIAL], _sumsq(theirs)  # type: ignore[assignment]
    loss, relative = float(np.abs(ours["losses"][: problem.INITIAL] - losses).max()), abs(_sumsq(ours) / sumsq - 1)
    row = {"loss_max_abs": loss, "parameter_sumsq_relative": relative}
    return row | {"status": status(loss <= LOSS_GATE and relative <= SUMSQ_GATE)}


def _differences(ours: Record, theirs: Record, when: str) -> Row:
    errors = {name: np.abs(x - _tensors(theirs, when)[name]) for name, x in _tensors(ours, when).items()}
    flat, worst = np.concatenate([x.ravel() for x in errors.values()]), {n: float(x.max()) for n, x in errors.items()}
    five = dict(sorted(worst.items(), key=lambda item: -item[1])[:5])
    return {"max_abs": float(flat.max()), "rms": float(np.sqrt((flat**2).mean())), "worst_tensors": five}


def _record(side: str) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "bench.ppo.side", side, file := str(Path(folder, "side.npz"))]
        on_the_cpu = os.environ | {"JAX_PLATFORMS": "cpu", "DEV": "CPU", "MUJOCO_GL": "disable"}
        if (result := subprocess.run(command, env=on_the_cpu, capture_output=True, text=True, check=False)).returncode:
            raise RuntimeError(f"{side} failed: {''.join(result.stderr.strip().splitlines()[-1:])}")
        return dict(np.load(file))


def _timed(records: list[Record]) -> Row:
    samples = np.concatenate([record["seconds"][-problem.SAMPLES :] for record in records])
    initial = np.median([record["seconds"][: problem.INITIAL] for record in records], 0)
    return timing(samples.tolist()) | {"initial_ms": (1e3 * initial).tolist()}


def run(work: Workload, peer: str = "torch") -> Iterator[Row]:
    missing = not importlib.util.find_spec(package := peer.partition(".")[0])
    if missing and peer == "torch":
        ours = _record("ours")
        yield {"config": {"peer": "published"}, "ours": _timed([ours]), "reason": "the gates alone"} | gates(ours, None)
    if missing:
        raise Unavailable(f'{package} is not installed; pip install "mjxsim[peers]"')
    if peer == "tinygrad" and not shutil.which("clang"):
        raise Unavailable("tinygrad needs clang on the path")
    records: dict[str, list[Record]] = {"ours": [], peer: []}
    for turn in range(_PROCESSES):
        for side in ("ours", peer)[:: (-1) ** turn]:
            records[side].append(_record(side))
    ours, theirs = records["ours"][0], records[peer][0]
    fast, slow = ([float(np.median(r["seconds"][-problem.SAMPLES :])) for r in own] for own in records.values())
    yield gates(ours, theirs) | {
        "config": {"peer": peer},
        "ours": _timed(records["ours"]),
        "theirs": _timed(records[peer]),
        "speedup": paired_ratio(slow, fast),
        "losses": ours["losses"].tolist(),
        **{f"after_{when}": _differences(ours, theirs, when) for when in ("initial", "final")},
    }
