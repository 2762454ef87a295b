"""Isolation: moving or resetting one world changes its picture and no other, bit for bit."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import mjxsim
from bench.measure import Row, status
from bench.workload import Workload

_TARGET = 1


def check(sim: mjxsim.Sim, renderer: Any, still: np.ndarray, moving: np.ndarray) -> Row:
    """`still` and `moving` are controls (worlds, nu)."""
    key, target = jax.random.key(0), np.arange(sim.worlds) == _TARGET
    start = calm = moved = sim.reset(key)
    for _ in range(4):
        calm, moved = sim.step(calm, still), sim.step(moved, np.where(target[:, None], moving, still))
    restored = sim.reset(key, moved, target)
    first, a, b, c = (np.asarray(sim.render(renderer, state).rgb) for state in (start, calm, moved, restored))
    checks = {
        "motion_changes_target_image": (a[target] != b[target]).any(),
        "motion_leaves_other_images_exact": (a[~target] == b[~target]).all() and same(calm, moved, ~target),
        "reset_restores_target_image_exact": (c[target] == first[target]).all(),
        "reset_leaves_other_images_exact": (c[~target] == b[~target]).all() and same(restored, moved, ~target),
    }
    return {name: bool(value) for name, value in checks.items()} | {"status": status(all(checks.values()))}


def same(a: mjxsim.State, b: mjxsim.State, worlds: np.ndarray) -> bool:
    pairs = zip(*(jax.tree.leaves(jax.device_get(state)) for state in (a, b)), strict=True)
    return all(x[worlds].tobytes() == y[worlds].tobytes() for x, y in pairs)


def run(work: Workload, worlds: int = 64, physics: str = "mjx", backend: str = "auto") -> Iterator[Row]:
    sim, wander = work.sim(worlds, physics)
    renderer = sim.camera(work.camera("wrist"), backend=backend)
    yield {"config": {"physics": physics}} | check(sim, renderer, wander(0), wander(0.7))
