"""Rendering speed on a GPU: our frames a second, then MuJoCo-Warp's and gsplat's, of the same worlds.

Each renderer has a row. A peer's row passes if its images resemble ours, which shows that it did the same work.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import mjxsim
import render
from bench import memory
from bench.measure import SAMPLES, Row, Unavailable, psnr, seconds, status, timing
from bench.references.gsplat import Gsplat
from bench.references.warp import ALIKE_DB, Warp
from bench.workload import Workload, picture_config

_COMPARED_WORLDS = 4
_GSPLAT_ALIKE_DB = 30.0  # it draws exact splats, as we do, but in one frame for all sites
# A slow peer is sampled this many times, and then only until this long has passed.
_PEER_LEAST_SAMPLES = 3
_PEER_SECONDS = 4.0


class _Peer(NamedTuple):
    name: str
    build: Callable[[], Warp | Gsplat]
    our_images: Callable[[], np.ndarray]  # of what this peer draws
    least_psnr_db: float


def run(work: Workload, worlds: int, width: int, height: int, backend: str = "auto") -> Iterator[Row]:
    memory.require(worlds, width, height)
    sim, states = work.states(worlds, SAMPLES + 1)
    camera = work.camera("wrist")
    renderer = sim.camera(camera, width=width, height=height, backend=backend)
    ours = [seconds(sim.render, renderer, state) for state in states][1:]
    frames = sim.render(renderer, states[0])
    yield {
        "config": {"renderer": "mjxsim", "worlds": worlds} | picture_config(renderer.backend, width, height),
        "render": timing(ours, worlds),
        **memory.peak(),
        "status": status(not frames.overflow.any()),
    }

    def hybrid() -> np.ndarray:
        return np.asarray(frames.rgb[:_COMPARED_WORLDS])

    def exact_splats() -> np.ndarray:
        model, splats = work.drawn("splats")
        exact = render.Renderer(model, splats, camera, width=width, height=height, lod=False, backend=backend)
        return np.asarray(sim.render(exact, states[0]).rgb[:_COMPARED_WORLDS])

    def gsplat(packed: bool) -> Gsplat:
        return Gsplat(work.scene, camera, width, height, packed)

    for peer in (
        _Peer("MuJoCo-Warp", lambda: Warp(work.scene, camera, width, height, worlds), hybrid, ALIKE_DB),
        _Peer("gsplat", lambda: gsplat(packed=False), exact_splats, _GSPLAT_ALIKE_DB),
        _Peer("gsplat, packed", lambda: gsplat(packed=True), exact_splats, _GSPLAT_ALIKE_DB),
    ):
        config = {"renderer": peer.name, "worlds": worlds, "width": width, "height": height}
        try:
            theirs, their_images = _time_peer(peer.build(), states)
        except Unavailable as reason:
            yield {"config": config, "status": "skipped", "reason": str(reason)}
            continue
        our_images = peer.our_images()
        work.save(f"frames-{peer.name.replace(', ', '-')}-{width}x{height}", their_images, our_images)
        score = psnr(their_images, our_images)
        yield {
            "config": config,
            "render": timing(theirs, worlds),
            "speedup": float(np.median(theirs) / np.median(ours)),
            "psnr_to_peer_db": score,
            "status": status(score >= peer.least_psnr_db),
        }


def _time_peer(peer: Warp | Gsplat, states: list[mjxsim.State]) -> tuple[list[float], np.ndarray]:
    """Time seconds for each state but the first, which warms the peer up; and images of that first one."""
    peer.pose(states[0].data)
    peer.draw()
    images = peer.pictures(_COMPARED_WORLDS)
    samples: list[float] = []
    for state in states[1:]:
        if len(samples) >= _PEER_LEAST_SAMPLES and sum(samples) > _PEER_SECONDS:
            break
        peer.pose(state.data)
        samples.append(seconds(peer.draw))
    return samples, images
