"""What more cores give: the same work in turns, with every thread held to one core and then let go."""

import contextlib
import os
from collections.abc import Iterator

import jax
import numpy as np

from bench.measure import SAMPLES, Row, paired_ratio, seconds, timing
from bench.workload import Workload

_WORLDS = 256


def _allow(cores: list[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


def run(work: Workload, stage: str = "render") -> Iterator[Row]:
    if not hasattr(os, "sched_getaffinity") or len(cores := sorted(os.sched_getaffinity(0))) == 1:
        yield {"config": {}, "status": "skipped", "reason": "needs Linux and two cores"}
        return
    (sim, wander), states = work.sim(_WORLDS), work.states(_WORLDS, 2 * SAMPLES + 1)[1]
    renderer, start = sim.camera(work.camera("wrist")), sim.reset(jax.random.key(0))
    stages = {"render": lambda state: sim.render(renderer, state), "physics": lambda _: sim.step(start, wander(0.7))}
    samples = []
    for state in states:
        for allowed in (cores[:1], cores):
            _allow(allowed)
            samples.append(seconds(stages[stage], state))
    one, every = np.reshape(samples, (-1, 2))[1:].T
    config = {"stage": stage, "worlds": _WORLDS}
    yield {"config": config, "all_cores": timing(every, _WORLDS), "speedup": paired_ratio(one, every)}
