"""Ten times the usual load, in a process whose memory is capped: it must run, or be refused at once."""

import resource
import time
from collections.abc import Iterator

import jax
import numpy as np

import mjxsim
from bench import enlarge, memory
from bench.measure import Row, seconds, status, timing
from bench.workload import SUBSTEPS, Workload
from mjxsim.tools.wander import Wander
from render.support.memory import TooBig

CAP_GIB = 4
_WORLDS, _SIDE = 256, 128  # the usual load
_SAMPLES = 3


def run(work: Workload, grow: str = "nothing") -> Iterator[Row]:
    """`grow` names any of worlds, width (and with it height), splats and triangles."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_GIB << 30, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    worlds, side = (n * enlarge.FACTOR ** (name in grow) for name, n in (("worlds", _WORLDS), ("width", _SIDE)))
    scene = enlarge.more_triangles(work.scene, work.source) if "triangles" in grow else work.scene
    scene = enlarge.more_splats(scene) if "splats" in grow else scene
    began, config = time.perf_counter(), {"ten times the": grow}
    try:
        sim = mjxsim.Sim(scene, worlds, SUBSTEPS, work.keyframe)
        renderer = sim.camera(work.camera("wrist"), width=side, height=side)
    except TooBig as reason:
        yield {"config": config, "ready_s": time.perf_counter() - began, "status": "too_big", "reason": str(reason)}
        return
    ready, wander = time.perf_counter() - began, Wander(scene.model, work.keyframe, worlds)
    state, steps, renders = sim.reset(jax.random.key(0)), [], []
    for sample in range(_SAMPLES + 1):
        began = time.perf_counter()
        state = jax.block_until_ready(sim.step(state, wander(0.7 + sample * sim.dt)))
        steps.append(time.perf_counter() - began)
        renders.append(seconds(sim.render, renderer, state))
    frames = sim.render(renderer, state)
    blank = any(np.ptp(picture) == 0 for shard in frames.rgb.addressable_shards for picture in np.asarray(shard.data))
    yield {
        "config": config,
        "ready_s": ready,
        "physics": timing(steps[1:], worlds),
        "render": timing(renders[1:], worlds),
        **memory.peak(),
        "status": status(not (blank or frames.overflow.any() or state.diverged.any())),
    }
