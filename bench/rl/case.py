"""Case of the TorchRL comparison, and how it is measured: agreement first, then each side's time, in turns."""

import dataclasses
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from bench.measure import SAMPLES, Row, paired_ratio, status, timing

TOLERANCE = 1e-4
_SAMPLE_SECONDS = 0.02  # a sample repeats a quick call for about this long
_LEAST_SCALE = 0.01  # errors in an array of smaller entries are relative to this
_LEAST_REMAINDER = 0.1  # of a time, after its baseline is subtracted; less would be within the noise

Call = Callable[[], object]


class Baselines(NamedTuple):
    """Calls whose times are subtracted from each side's."""

    ours: Call
    theirs: Call


@dataclasses.dataclass
class Case:
    """One operation, on both sides.

    Attributes:
        name: The row's name.
        error: How far our result is from TorchRL's.
        ours: Our call, which waits for its result.
        eager: TorchRL's ways to do it. The fastest counts.
        compiled: TorchRL's call under `torch.compile`.
        baselines: Work that the calls include but that is not to be counted.
        operations: How many operations one call does.
    """

    name: str
    error: float
    ours: Call
    eager: list[Call]
    compiled: Call | None = None
    baselines: Baselines | None = None
    operations: int = 1


def measure(case: Case) -> Row:
    """Measure a case. Its `speedup` is against the faster of eager and compiled TorchRL."""
    row: Row = {"config": {"name": case.name}, "error": case.error, "status": status(case.error <= TOLERANCE)}
    if row["status"] != "pass":
        return row | {"reason": "the two sides disagree, so neither was timed"}

    samplers = {"ours": _sampler(case.ours)}
    for index, call in enumerate(case.eager):
        samplers[f"eager {index}"] = _sampler(call)
    if case.baselines:
        samplers["our baseline"] = _sampler(case.baselines.ours)
        samplers["their baseline"] = _sampler(case.baselines.theirs)
    if case.compiled:
        try:
            samplers["compiled"] = _sampler(case.compiled)
        except Exception as error:  # torch.compile fails in many ways
            row["compile_error"] = str(error).partition("\n")[0][:200]
    turns = np.array([[sample() for sample in samplers.values()] for _ in range(SAMPLES)]) / case.operations
    seconds = dict(zip(samplers, turns.T, strict=True))

    ours = seconds["ours"]
    eager = min((seconds[f"eager {index}"] for index in range(len(case.eager))), key=np.median)
    if case.baselines:
        ours = _subtract(ours, seconds["our baseline"])
        eager = _subtract(eager, seconds["their baseline"])
    row["ours"] = timing(ours)
    row["eager"] = timing(eager)
    fastest = eager
    if "compiled" in seconds:
        row["compiled"] = timing(seconds["compiled"])
        fastest = min(eager, seconds["compiled"], key=np.median)
    row["speedup"] = paired_ratio(fastest, ours)
    return row


def relative_error(ours: PyTree, theirs: PyTree) -> float:
    """Measure the worst difference in any array, as a share of that array's largest entry."""

    def of_array(a: jax.Array, b: np.ndarray) -> float:
        return np.abs(np.asarray(a) - b).max() / max(np.abs(b).max(), _LEAST_SCALE)

    return float(np.max(jax.tree.leaves(jax.tree.map(of_array, ours, theirs))))


def jitted(function: Callable[..., PyTree], *arguments: PyTree) -> Call:
    """Make a compiled call that waits for its result, with the arguments already on the device."""
    compiled = jax.jit(function)
    on_device = jax.device_put(arguments)
    return lambda: jax.block_until_ready(compiled(*on_device))


def _sampler(call: Call) -> Callable[[], float]:
    """Warm `call` up, and return a function that samples its time in seconds."""

    def mean_seconds(repeats: int) -> float:
        began = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - began) / repeats

    mean_seconds(2)  # compiles
    repeats = max(round(_SAMPLE_SECONDS / mean_seconds(1)), 1)
    return lambda: mean_seconds(repeats)


def _subtract(seconds: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    return np.maximum(seconds - baseline, _LEAST_REMAINDER * seconds)
