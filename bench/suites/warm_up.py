"""Compiling what timed jobs will need, beside the gates, so that those jobs find it in the caches. It has no rows."""

from collections.abc import Iterator

import jax

from bench.measure import Row, Unavailable
from bench.suites import frames
from bench.workload import Workload


def run(work: Workload, worlds: int, physics: str | None = None) -> Iterator[Row]:
    """An engine's step for this many worlds; or with no engine, the peers' renderers."""
    if physics is None:
        list(frames.run(Workload(work.source), worlds, 64, 64))
        return iter(())
    try:
        sim, wander = work.sim(worlds, physics)
    except Unavailable:  # the timed job will say so
        return iter(())
    jax.block_until_ready(sim.step(sim.reset(jax.random.key(0)), wander(0.7)))
    return iter(())
