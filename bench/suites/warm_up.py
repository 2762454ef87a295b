"""Cache warm-up, which measures nothing: it compiles what timed jobs will need while the gates are running."""

import contextlib
from collections.abc import Iterator

import jax

from bench.measure import Row, Unavailable
from bench.suites import frames
from bench.workload import MID_MOTION, Workload


def run(work: Workload, worlds: int, physics: str | None = None) -> Iterator[Row]:
    """Compile an engine's step for this many worlds, or with no engine, the peers' renderers."""
    if physics is None:
        list(frames.run(Workload(work.source), worlds, width=64, height=64))  # a workload that saves no images
    else:
        with contextlib.suppress(Unavailable):  # the timed job will say so
            sim, wander = work.sim(worlds, physics)
            jax.block_until_ready(sim.step(sim.reset(jax.random.key(0)), wander(MID_MOTION)))
    return iter(())
