"""Whether cost follows the pixels: the time a frame takes when the scene grows tenfold."""

import os
import time
from collections.abc import Iterator

import numpy as np

import render
from bench import enlarge
from bench.measure import SAMPLES, Row, paired_ratio, psnr, seconds, timing
from bench.workload import Workload

_WORLDS = 64


def run(work: Workload, grow: str = "splats", camera: str = "wrist") -> Iterator[Row]:
    os.environ["MJXSIM_CACHE"] = ""  # so that building levels is timed, not reading them
    large = enlarge.more_splats(work.scene) if grow == "splats" else enlarge.more_triangles(work.scene, work.source)
    sim, states = work.states(_WORLDS, SAMPLES + 1)
    renderers, builds = [], []
    for scene in (work.scene, large):
        began = time.perf_counter()
        renderers.append(render.Renderer(scene.model, scene.splats, work.camera(camera)))
        builds.append(time.perf_counter() - began)
    small, big = np.array([[seconds(sim.render, r, state) for r in renderers] for state in states])[1:].T
    exact = render.Renderer(large.model, large.splats, work.camera(camera), lod=False)
    scores = [psnr(*(r(large.model, data).rgb for r in (exact, renderers[1]))) for data in work.poses(4)]
    yield {
        "config": {"ten times the": grow, "camera": camera},
        "plain": timing(small / _WORLDS),
        "grown": timing(big / _WORLDS),
        "ratio": paired_ratio(big, small),
        "build_s": builds[0],
        "grown_build_s": builds[1],
        "grown_worst_psnr_db": min(scores),
    }
