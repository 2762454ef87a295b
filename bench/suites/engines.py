"""Physics speed: the time of one world's substep in one of our engines, beside a plain loop over C MuJoCo.

Both sides follow the same controls from the same keyframe, in turns.
"""

from collections.abc import Iterator

import jax
import mujoco
import numpy as np

import mjxsim
from bench.measure import SAMPLES, Row, paired_ratio, seconds_in_turns, timing
from bench.workload import SUBSTEPS, Workload
from mjxsim.keyframes import posed


def run(work: Workload, physics: str = "auto", worlds: int = 64) -> Iterator[Row]:
    sim, wander = work.sim(worlds, physics)
    state = sim.reset(jax.random.key(0))
    c_worlds = [posed(work.model, work.keyframe) for _ in range(worlds)]

    def step_ours(ctrl: np.ndarray) -> mjxsim.State:
        nonlocal state
        state = sim.step(state, ctrl)
        return state

    def step_c(ctrl: np.ndarray) -> None:
        for data, world_ctrl in zip(c_worlds, ctrl, strict=True):
            data.ctrl = world_ctrl
            mujoco.mj_step(work.model, data, SUBSTEPS)

    controls = [wander(step * sim.dt) for step in range(2 * SAMPLES + 1)]
    ours, theirs = seconds_in_turns([step_ours, step_c], controls)
    yield {
        "config": {"physics": sim.physics, "worlds": worlds},
        "us_per_world_step": 1e6 * float(np.median(ours)) / worlds / SUBSTEPS,
        "c_us_per_world_step": 1e6 * float(np.median(theirs)) / worlds / SUBSTEPS,
        "step": timing(ours, worlds),
        "times_c": paired_ratio(ours, theirs),
    }
