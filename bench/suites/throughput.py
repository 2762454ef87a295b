"""Throughput: frames a second, rendering alone and with 50 substeps of physics."""

import time
from collections.abc import Iterator

import jax
import numpy as np

import render
from bench import memory
from bench.measure import SAMPLES, Row, seconds, status, timing
from bench.suites.isolation import same
from bench.workload import Workload, picture_config, shaken
from render.support import devices


def run(
    work: Workload,
    worlds: int = 64,
    width: int = 128,
    height: int = 128,
    mode: str = "hybrid",
    lod: bool = True,
    shadows: bool = True,
    physics: str = "mjx",
    backend: str = "auto",
) -> Iterator[Row]:
    memory.require(worlds, width, height)
    began, key, rng = time.perf_counter(), jax.random.key(0), np.random.default_rng(0)
    sim, wander = work.sim(worlds, physics)
    options = dict(width=width, height=height, lod=lod, shadows=shadows, backend=backend)
    renderer = render.Renderer(*work.drawn(mode), work.camera("wrist"), **options)  # type: ignore[arg-type]
    renderer, state = devices.place(renderer, worlds, shared=True), sim.reset(key)
    home = np.asarray(state.data.qpos[0])
    state = sim.step(state, wander(0.7))
    frames = jax.block_until_ready(sim.render(renderer, state))
    row: Row = {
        "config": {"worlds": worlds} | picture_config(renderer.backend, width, height, mode, lod, shadows),
        "initialization_s": time.perf_counter() - began,
        "output": {"shape": list(frames.rgb.shape), "dtype": str(frames.rgb.dtype)},
    }
    if physics != "mjx":  # so that `--compare` matches the rows of earlier runs
        row["config"]["physics"] = physics
    renders, physics_alone, steps, overflow = [], [], [], False
    for sample in range(SAMPLES):
        ctrl, began = wander(0.7 + sample * sim.dt), time.perf_counter()
        state = jax.block_until_ready(sim.step(state, ctrl))
        physics_alone.append(time.perf_counter() - began)
        frames = jax.block_until_ready(sim.render(renderer, state))
        steps.append(time.perf_counter() - began)
        renders.append(seconds(sim.render, renderer, shaken(state, rng)))
        overflow |= bool(frames.overflow.any() or state.overflow.any())

    mask, impl = np.arange(worlds) % 3 == 0, state.data._impl
    reset = sim.reset(key, state, mask)
    row |= {
        "render": timing(renders, worlds),
        "physics": timing(physics_alone, worlds),
        "step": timing(steps, worlds),
        **memory.peak(),
        "finite_state": bool(np.isfinite(state.data.qpos).all() and not state.diverged.any()),
        "contacts_at_end": int((impl.contact.dist < impl.contact.includemargin).sum()),
        "max_constraints_at_end": int((impl.efc_force != 0).sum(1).max()),
        "subset_reset_untouched_exact": same(reset, state, ~mask),
        "subset_reset_target_error": float(np.abs(np.asarray(reset.data.qpos)[mask] - home).max()),
    }
    sound = row["finite_state"] and row["subset_reset_untouched_exact"] and not row["subset_reset_target_error"]
    yield row | {"status": status(sound and not overflow)}
