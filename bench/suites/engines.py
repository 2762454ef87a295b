"""The time of one world's physics step, beside C MuJoCo's."""

from collections.abc import Iterator
from typing import Any

import jax
import mujoco
import numpy as np

from bench.measure import SAMPLES, Row, paired_ratio, seconds, timing
from bench.workload import SUBSTEPS, Workload
from mjxsim.keyframes import posed


def run(work: Workload, physics: str = "mjx", worlds: int = 64) -> Iterator[Row]:
    sim, wander = work.sim(worlds, physics)
    datas, states = [posed(work.model, work.keyframe) for _ in range(worlds)], [sim.reset(jax.random.key(0))]

    def step_c(ctrl: np.ndarray) -> None:
        for data, row in zip(datas, ctrl, strict=True):
            data.ctrl = row
            mujoco.mj_step(work.model, data, SUBSTEPS)

    def step_ours(ctrl: np.ndarray) -> Any:
        states.append(sim.step(states.pop(), ctrl))
        return states

    controls = [wander(i * sim.dt) for i in range(2 * SAMPLES + 1)]
    ours, theirs = np.array([(seconds(step_ours, ctrl), seconds(step_c, ctrl)) for ctrl in controls])[1:].T
    yield {
        "config": {"physics": physics, "worlds": worlds},
        "us_per_world_step": 1e6 * float(np.median(ours)) / worlds / SUBSTEPS,
        "c_us_per_world_step": 1e6 * float(np.median(theirs)) / worlds / SUBSTEPS,
        "step": timing(ours, worlds),
        "times_c": paired_ratio(ours, theirs),
    }
