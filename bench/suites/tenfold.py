"""Overload gate: ten times the usual load, in a process whose memory is capped.

The load must either run, with no blank image, overflow or divergence, or be refused at once as too big.
"""

import resource
import time
from collections.abc import Iterator

import jax
import numpy as np

import mjxsim
import render
from bench import enlarge, memory
from bench.measure import Row, seconds, status, timing
from bench.workload import MID_MOTION, SUBSTEPS, Workload
from mjxsim.tools.wander import Wander
from render.common.memory import TooBig

CAP_GIB = 4
_WORLDS = 256  # of the usual load
_SIDE = 128  # pixels, of the usual load
_SAMPLES = 3


def run(work: Workload, grow: str = "nothing") -> Iterator[Row]:
    """Run the load that `grow` names: any of worlds, width (and with it height), splats and triangles."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_GIB * 2**30, hard_limit))
    worlds = _WORLDS * enlarge.FACTOR if "worlds" in grow else _WORLDS
    side = _SIDE * enlarge.FACTOR if "width" in grow else _SIDE
    scene = work.scene
    if "triangles" in grow:
        scene = enlarge.more_triangles(scene, work.source)
    if "splats" in grow:
        scene = enlarge.more_splats(scene)

    config = {"ten times the": grow}
    began = time.perf_counter()
    try:
        sim = mjxsim.Sim(scene, worlds, SUBSTEPS, work.keyframe)
        renderer = sim.camera(work.camera("wrist"), width=side, height=side)
    except TooBig as reason:
        yield {"config": config, "ready_s": time.perf_counter() - began, "status": "too_big", "reason": str(reason)}
        return
    row = {"config": config, "ready_s": time.perf_counter() - began}
    try:
        yield row | _step_and_render(sim, renderer, Wander(scene.model, work.keyframe, worlds))
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        yield row | {"status": "fail", "reason": f"it was accepted, and then failed: {error!r:.100}"}


def _step_and_render(sim: mjxsim.Sim, renderer: render.Renderer, wander: Wander) -> Row:
    state = sim.reset(jax.random.key(0))
    physics_times = []
    render_times = []
    for sample in range(_SAMPLES + 1):
        began = time.perf_counter()
        state = jax.block_until_ready(sim.step(state, wander(MID_MOTION + sample * sim.dt)))
        physics_times.append(time.perf_counter() - began)
        render_times.append(seconds(sim.render, renderer, state))
    frames = sim.render(renderer, state)
    failed = _any_blank(frames.rgb) or frames.overflow.any() or state.diverged.any()
    return {
        "physics": timing(physics_times[1:], sim.worlds),  # the first sample compiles
        "render": timing(render_times[1:], sim.worlds),
        **memory.peak(),
        "status": status(not failed),
    }


def _any_blank(images: jax.Array) -> bool:
    # Shard by shard, since a gathered copy might not fit under the cap.
    return any(np.ptp(image) == 0 for shard in images.addressable_shards for image in np.asarray(shard.data))
