"""Scaling with the scene: how a frame's time changes with ten times the splats or the triangles.

The plain and the enlarged scene are drawn in turns. A ratio near 1 means that cost follows the pixels, not the scene.
The row also holds the time to build each renderer, and the enlarged scene's PSNR against its true picture.
"""

import functools
import os
import time
from collections.abc import Iterator

import mjxsim
import render
from bench import enlarge
from bench.measure import SAMPLES, Row, paired_ratio, psnr, seconds_in_turns, timing
from bench.workload import Workload
from render.options import for_true_pictures

_WORLDS = 64
_VIEWS = 4


def run(work: Workload, grow: str = "splats", camera: str = "wrist") -> Iterator[Row]:
    """Time a scene with ten times the "splats" or the "triangles"."""
    os.environ["MJXSIM_CACHE"] = ""  # so that building levels of detail is timed, not reading them
    large = enlarge.more_splats(work.scene) if grow == "splats" else enlarge.more_triangles(work.scene, work.source)
    sim, states = work.states(_WORLDS, SAMPLES + 1)
    plain, plain_build = _timed_build(work.scene, work.camera(camera))
    grown, grown_build = _timed_build(large, work.camera(camera))
    draws = [functools.partial(sim.render, renderer) for renderer in (plain, grown)]
    plain_times, grown_times = seconds_in_turns(draws, states)

    exact = render.Renderer(large.model, large.splats, work.camera(camera), **for_true_pictures(large.model, {}))
    scores = [psnr(exact(large.model, data).rgb, grown(large.model, data).rgb) for data in work.poses(_VIEWS)]
    yield {
        "config": {"ten times the": grow, "camera": camera},
        "plain": timing(plain_times / _WORLDS),
        "grown": timing(grown_times / _WORLDS),
        "ratio": paired_ratio(grown_times, plain_times),
        "build_s": plain_build,
        "grown_build_s": grown_build,
        "grown_worst_psnr_db": min(scores),
    }


def _timed_build(scene: mjxsim.Scene, camera: str) -> tuple[render.Renderer, float]:
    began = time.perf_counter()
    renderer = render.Renderer(scene.model, scene.splats, camera)
    return renderer, time.perf_counter() - began
