"""Throughput: frames a second of rendering alone, and steps a second of 50 physics substeps with a frame.

The worlds keep moving while they are timed. The row passes if the state stays finite, nothing overflows, and resetting
a third of the worlds restores those and leaves the others exactly as they were.
"""

import time
from collections.abc import Iterator

import jax
import numpy as np

import render
from bench import memory
from bench.measure import SAMPLES, Row, seconds, status, timing
from bench.workload import MID_MOTION, Workload, count_contacts, jitter_cameras, picture_config, same_state
from render.common import devices


def run(
    work: Workload,
    worlds: int = 64,
    width: int = 128,
    height: int = 128,
    mode: str = "hybrid",
    lod: bool = True,
    shadows: bool = True,
    physics: str = "auto",
    backend: str = "auto",
) -> Iterator[Row]:
    """Time one `mode`: "hybrid", "meshes" or "splats". The other options are those of `Sim` and `Renderer`."""
    memory.require(worlds, width, height)
    began = time.perf_counter()
    key = jax.random.key(0)
    sim, wander = work.sim(worlds, physics)
    model, splats = work.drawn(mode)
    renderer = render.Renderer(
        model, splats, work.camera("wrist"), width=width, height=height, lod=lod, shadows=shadows, backend=backend
    )
    renderer = devices.place(renderer, worlds, shared=True)
    state = sim.reset(key)
    home_qpos = np.asarray(state.data.qpos[0])
    state = sim.step(state, wander(MID_MOTION))
    frames = jax.block_until_ready(sim.render(renderer, state))
    initialization = time.perf_counter() - began

    rng = np.random.default_rng(0)
    physics_times = []
    step_times = []
    render_times = []
    overflow = False
    for sample in range(SAMPLES):
        ctrl = wander(MID_MOTION + sample * sim.dt)
        began = time.perf_counter()
        state = jax.block_until_ready(sim.step(state, ctrl))
        physics_times.append(time.perf_counter() - began)
        frames = jax.block_until_ready(sim.render(renderer, state))
        step_times.append(time.perf_counter() - began)
        render_times.append(seconds(sim.render, renderer, jitter_cameras(state, rng)))
        if frames.overflow.any() or state.overflow.any():
            overflow = True

    subset = np.arange(worlds) % 3 == 0
    after_reset = sim.reset(key, state, subset)
    peak_memory = memory.peak()  # before the checks copy states to the host
    finite = bool(np.isfinite(state.data.qpos).all() and not state.diverged.any())
    others_untouched = same_state(after_reset, state, ~subset)
    reset_error = float(np.abs(np.asarray(after_reset.data.qpos)[subset] - home_qpos).max())

    config = {"worlds": worlds} | picture_config(renderer.backend, width, height, mode, lod, shadows)
    if sim.physics != "mjx":  # saved results leave that engine out, and `--compare` matches rows by their config
        config["physics"] = sim.physics
    yield {
        "config": config,
        "initialization_s": initialization,
        "output": {"shape": list(frames.rgb.shape), "dtype": str(frames.rgb.dtype)},
        "render": timing(render_times, worlds),
        "physics": timing(physics_times, worlds),
        "step": timing(step_times, worlds),
        **peak_memory,
        "finite_state": finite,
        "contacts_at_end": count_contacts(state),
        "max_constraints_at_end": int((state.data._impl.efc_force != 0).sum(axis=1).max()),
        "subset_reset_untouched_exact": others_untouched,
        "subset_reset_target_error": reset_error,
        "status": status(finite and others_untouched and reset_error == 0 and not overflow),
    }
