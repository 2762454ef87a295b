"""One row: parity first, then each side's time, in turns."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from bench.measure import SAMPLES, Row, paired_ratio, status, timing

TOLERANCE = 1e-4
_SAMPLE_SECONDS = 0.02  # a sample repeats a quick call for about this long
Call = Callable[[], Any]


@dataclasses.dataclass
class Case:
    name: str
    error: float
    ours: Call
    eager: list[Call]  # the fastest counts
    compiled: Call | None = None
    less: tuple[Call, Call] | None = None  # whose times are taken from ours and from the peer's
    per: int = 1  # operations in a call


def relative_error(ours: Any, theirs: Any) -> float:
    """The worst difference in any array, as a share of that array's largest entry or of 0.01."""
    errors = jax.tree.map(lambda a, b: np.abs(np.asarray(a) - b).max() / max(np.abs(b).max(), 0.01), ours, theirs)
    return float(np.max(jax.tree.leaves(errors)))


def _sampler(call: Call) -> Callable[[], float]:
    def sample(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - began) / count

    sample(2)  # compiles
    count = max(round(_SAMPLE_SECONDS / sample(1)), 1)
    return lambda: sample(count)


def measure(case: Case) -> Row:
    row: Row = {"config": {"name": case.name}, "error": case.error, "status": status(case.error <= TOLERANCE)}
    if row["status"] != "pass":
        return row | {"reason": "the two sides disagree, so neither was timed"}
    calls = {"ours": case.ours} | {f"eager {i}": call for i, call in enumerate(case.eager)}
    calls |= dict(zip(("our base", "their base"), case.less or (), strict=False))
    samplers = {name: _sampler(call) for name, call in calls.items()}
    try:
        samplers |= {"compiled": _sampler(case.compiled)} if case.compiled else {}
    except Exception as error:  # torch.compile fails in many ways
        row["compile_error"] = str(error).partition("\n")[0][:200]
    turns = np.array([[sample() for sample in samplers.values()] for _ in range(SAMPLES)]) / case.per
    seconds = dict(zip(samplers, turns.T, strict=True))
    seconds["eager"] = min((seconds[f"eager {i}"] for i in range(len(case.eager))), key=np.median)
    for side, base in (("ours", "our base"), ("eager", "their base")) if case.less else ():
        seconds[side] = np.maximum(seconds[side] - seconds[base], 0.1 * seconds[side])  # less is within the noise
    sides = {side: seconds[side].tolist() for side in ("ours", "eager", "compiled") if side in seconds}
    best = min((own for side, own in sides.items() if side != "ours"), key=lambda own: float(np.median(own)))
    return row | {side: timing(own) for side, own in sides.items()} | {"speedup": paired_ratio(best, sides["ours"])}


def jitted(function: Callable[..., Any], *arguments: Any) -> Call:
    """A call that waits for its result, with the arguments already on the device."""
    compiled, arguments = jax.jit(function), jax.device_put(arguments)
    return lambda: jax.block_until_ready(compiled(*arguments))
