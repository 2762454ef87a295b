"""Scaling over CPU cores: the speed-up of rendering or of physics on all cores against one.

One process does the same work in turns, with every thread pinned to one core and then released.
"""

import contextlib
import os
from collections.abc import Iterator

import jax
import psutil

import mjxsim
from bench.measure import SAMPLES, Row, paired_ratio, seconds, timing
from bench.workload import MID_MOTION, Workload
from render.common.devices import usable_cores

_WORLDS = 256


def run(work: Workload, stage: str = "render", physics: str = "auto") -> Iterator[Row]:
    """Measure the speed-up of `stage`, which is "render" or "physics"."""
    if not psutil.LINUX or usable_cores() == 1:
        yield {"config": {}, "status": "skipped", "reason": "needs Linux and two cores"}
        return
    cores = sorted(os.sched_getaffinity(0))
    sim, wander = work.sim(_WORLDS, physics)
    _, states = work.states(_WORLDS, 2 * SAMPLES + 1)
    renderer = sim.camera(work.camera("wrist"))
    start = sim.reset(jax.random.key(0))

    def run_stage(state: mjxsim.State) -> object:
        if stage == "render":
            return sim.render(renderer, state)
        return sim.step(start, wander(MID_MOTION))

    one_core = []
    all_cores = []
    for state in states:
        _pin_threads(cores[:1])
        one_core.append(seconds(run_stage, state))
        _pin_threads(cores)
        all_cores.append(seconds(run_stage, state))
    yield {
        "config": {"stage": stage, "physics": sim.physics, "worlds": _WORLDS},
        "all_cores": timing(all_cores[1:], _WORLDS),  # the first turn compiles
        "speedup": paired_ratio(one_core[1:], all_cores[1:]),
    }


def _pin_threads(cores: list[int]) -> None:
    for thread in psutil.Process().threads():
        with contextlib.suppress(ProcessLookupError):  # it has ended since it was listed
            os.sched_setaffinity(thread.id, cores)
