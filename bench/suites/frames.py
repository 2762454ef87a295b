"""Frames a second on a card: ours, then MuJoCo-Warp's and gsplat's, of the same worlds."""

from collections.abc import Callable, Iterator

import numpy as np

import mjxsim
import render
from bench import memory
from bench.measure import SAMPLES, Row, Unavailable, psnr, seconds, status, timing
from bench.references.gsplat import Gsplat
from bench.references.warp import ALIKE_DB, Warp
from bench.workload import Workload, picture_config

_COMPARED = 4  # worlds whose pictures are compared
_GSPLAT_ALIKE_DB = 30.0  # it draws exact splats, as we do, but in one frame for all sites
_PEER_SECONDS = 4.0  # a slow peer is sampled three times, and then only until this has passed


def run(work: Workload, worlds: int, width: int, height: int, backend: str = "auto") -> Iterator[Row]:
    memory.require(worlds, width, height)
    sim, states = work.states(worlds, SAMPLES + 1)
    camera = work.camera("wrist")
    renderer = sim.camera(camera, width=width, height=height, backend=backend)
    config = {"worlds": worlds} | picture_config(renderer.backend, width, height)
    samples = [seconds(sim.render, renderer, state) for state in states][1:]
    frames = sim.render(renderer, states[0])
    ours = {"render": timing(samples, worlds), **memory.peak(), "status": status(not frames.overflow.any())}
    yield {"config": {"renderer": "mjxsim"} | config} | ours

    def beside(name: str, build: Callable[[], Warp | Gsplat], expected: Callable[[], np.ndarray], least: float) -> Row:
        row: Row = {"config": {"renderer": name, "worlds": worlds, "width": width, "height": height}}
        try:
            theirs, pictures = _sample(build(), states)
        except Unavailable as reason:
            return row | {"status": "skipped", "reason": str(reason)}
        own = expected()
        work.save(f"frames-{name.replace(', ', '-')}-{width}x{height}", pictures, own)
        row |= {"render": timing(theirs, worlds), "speedup": float(np.median(theirs) / np.median(samples))}
        return row | {"psnr_to_peer_db": psnr(pictures, own), "status": status(psnr(pictures, own) >= least)}

    def whole_pictures() -> np.ndarray:
        return np.asarray(frames.rgb[:_COMPARED])

    def exact_splats() -> np.ndarray:
        exact = render.Renderer(*work.drawn("splats"), camera, width=width, height=height, lod=False, backend=backend)
        return np.asarray(sim.render(exact, states[0]).rgb[:_COMPARED])

    size = (work.scene, camera, width, height)
    yield beside("MuJoCo-Warp", lambda: Warp(*size, worlds), whole_pictures, ALIKE_DB)
    yield beside("gsplat", lambda: Gsplat(*size, packed=False), exact_splats, _GSPLAT_ALIKE_DB)
    yield beside("gsplat, packed", lambda: Gsplat(*size, packed=True), exact_splats, _GSPLAT_ALIKE_DB)


def _sample(peer: Warp | Gsplat, states: list[mjxsim.State]) -> tuple[list[float], np.ndarray]:
    """Seconds for each state but the first, which warms the peer up; and pictures of that first one."""
    peer.pose(states[0].data)
    peer.draw()
    pictures = peer.pictures(_COMPARED)
    samples: list[float] = []
    for state in states[1:]:
        if len(samples) >= 3 and sum(samples) > _PEER_SECONDS:
            break
        peer.pose(state.data)
        samples.append(seconds(peer.draw))
    return samples, pictures
