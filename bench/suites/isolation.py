"""Isolation gate: moving or resetting one world changes its image and no other's, bit for bit.

A batch is stepped twice from one start, once with every world still and once with one world moving. Then that world
alone is reset.
"""

from collections.abc import Iterator

import jax
import numpy as np

import mjxsim
import render
from bench.measure import Row, status
from bench.workload import MID_MOTION, Workload, same_state

_TARGET = 1  # the world that moves
_STEPS = 4


def run(work: Workload, worlds: int = 64, physics: str = "auto", backend: str = "auto") -> Iterator[Row]:
    sim, wander = work.sim(worlds, physics)
    renderer = sim.camera(work.camera("wrist"), backend=backend)
    yield {"config": {"physics": sim.physics}} | check(sim, renderer, wander(0), wander(MID_MOTION))


def check(sim: mjxsim.Sim, renderer: render.Renderer, still: np.ndarray, moving: np.ndarray) -> Row:
    """Return the gate's four checks and its status. `still` and `moving` are controls (worlds, nu)."""
    key = jax.random.key(0)
    target = np.arange(sim.worlds) == _TARGET
    others = ~target
    start = sim.reset(key)
    calm = start
    moved = start
    for _ in range(_STEPS):
        calm = sim.step(calm, still)
        moved = sim.step(moved, np.where(target[:, None], moving, still))
    restored = sim.reset(key, moved, target)

    start_rgb, calm_rgb, moved_rgb, restored_rgb = (
        np.asarray(sim.render(renderer, state).rgb) for state in (start, calm, moved, restored)
    )
    checks = {
        "motion_changes_target_image": not np.array_equal(calm_rgb[target], moved_rgb[target]),
        "motion_leaves_other_images_exact": (
            np.array_equal(calm_rgb[others], moved_rgb[others]) and same_state(calm, moved, others)
        ),
        "reset_restores_target_image_exact": np.array_equal(restored_rgb[target], start_rgb[target]),
        "reset_leaves_other_images_exact": (
            np.array_equal(restored_rgb[others], moved_rgb[others]) and same_state(restored, moved, others)
        ),
    }
    return {**checks, "status": status(all(checks.values()))}
