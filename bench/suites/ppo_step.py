"""One PPO gradient step beside a peer's: its time, and a gate on the losses and weights that it leads to.

Each side solves the problem in `bench.ppo` in five fresh processes, in alternating order. Where torch is not installed,
the gate is against the figures that were published for it.
"""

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
from bench.ppo.side import Record
from bench.workload import Workload

LOSS_GATE = 5e-5  # absolute
SUMSQ_GATE = 1e-4  # relative, of the sum of the squares of all weights
_PROCESSES = 5
_WORST_TENSORS = 5  # how many a row names


def run(work: Workload, peer: str = "torch") -> Iterator[Row]:
    """Time a step beside `peer`, which is "torch", "torch.compile" or "tinygrad"."""
    package = peer.partition(".")[0]
    if not importlib.util.find_spec(package):
        if peer == "torch":
            alone = _record("ours")
            row = {"config": {"peer": "published"}, "ours": _timing([alone]), "reason": "the gates alone"}
            yield row | gates(alone, None)
        raise Unavailable(f'{package} is not installed; pip install "mjxsim[peers]"')
    if peer == "tinygrad" and not shutil.which("clang"):
        raise Unavailable("tinygrad needs clang on the path")

    records: dict[str, list[Record]] = {"ours": [], peer: []}
    order = ["ours", peer]
    for _ in range(_PROCESSES):
        for side in order:
            records[side].append(_record(side))
        order.reverse()
    ours = records["ours"]
    theirs = records[peer]
    yield gates(ours[0], theirs[0]) | {
        "config": {"peer": peer},
        "ours": _timing(ours),
        "theirs": _timing(theirs),
        "speedup": paired_ratio(np.median(_timed_steps(theirs), axis=1), np.median(_timed_steps(ours), axis=1)),
        "losses": ours[0]["losses"].tolist(),
        "after_initial": _weight_differences(ours[0], theirs[0], "initial"),
        "after_final": _weight_differences(ours[0], theirs[0], "final"),
    }


def gates(ours: Record, theirs: Record | None) -> Row:
    """Measure the errors of the initial steps against the peer's, or with no peer against the published figures."""
    if theirs is None:
        expected_losses = np.array(problem.PUBLISHED_LOSSES)
        expected_sumsq = problem.PUBLISHED_SUMSQ
    else:
        expected_losses = theirs["losses"][: problem.INITIAL_STEPS]
        expected_sumsq = _sum_of_squares(theirs)
    loss_error = float(np.abs(ours["losses"][: problem.INITIAL_STEPS] - expected_losses).max())
    sumsq_error = abs(_sum_of_squares(ours) / expected_sumsq - 1)
    return {
        "loss_max_abs": loss_error,
        "parameter_sumsq_relative": sumsq_error,
        "status": status(loss_error <= LOSS_GATE and sumsq_error <= SUMSQ_GATE),
    }


def _record(side: str) -> Record:
    """Run one side in a fresh process, on the CPU."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "DEV": "CPU", "MUJOCO_GL": "disable"}  # DEV is tinygrad's
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "side.npz")
        command = [sys.executable, "-P", "-m", "bench.ppo.side", side, str(file)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if result.returncode:
            last_line = result.stderr.strip().rpartition("\n")[2]
            raise RuntimeError(f"{side} failed: {last_line}")
        return dict(np.load(file))


def _timed_steps(records: list[Record]) -> np.ndarray:
    """Return seconds, (processes, timed steps)."""
    return np.array([record["seconds"][-problem.TIMED_STEPS :] for record in records])


def _timing(records: list[Record]) -> Row:
    initial = np.median([record["seconds"][: problem.INITIAL_STEPS] for record in records], axis=0)
    return timing(_timed_steps(records).ravel()) | {"initial_ms": (1e3 * initial).tolist()}


def _weights(record: Record, when: str) -> problem.Weights:
    """Return the "initial" or "final" weights, in float64."""
    return {name.partition("/")[2]: x.astype(float) for name, x in record.items() if name.startswith(when)}


def _sum_of_squares(record: Record) -> float:
    return float(sum((x**2).sum() for x in _weights(record, "initial").values()))


def _weight_differences(ours: Record, theirs: Record, when: str) -> Row:
    their_weights = _weights(theirs, when)
    errors = {name: np.abs(x - their_weights[name]) for name, x in _weights(ours, when).items()}
    flat = np.concatenate([error.ravel() for error in errors.values()])
    worst_first = sorted(errors, key=lambda name: errors[name].max(), reverse=True)
    return {
        "max_abs": float(flat.max()),
        "rms": float(np.sqrt((flat**2).mean())),
        "worst_tensors": {name: float(errors[name].max()) for name in worst_first[:_WORST_TENSORS]},
    }
