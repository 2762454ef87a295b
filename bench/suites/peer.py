"""Rendering beside MuJoCo-Warp: the same poses, in turns, in one process."""

from collections.abc import Iterator

import numpy as np

from bench.measure import SAMPLES, Row, paired_ratio, psnr, seconds, status, timing
from bench.references.warp import ALIKE_DB, Warp
from bench.workload import Workload, picture_config

_WORLDS, _PEER_WORLDS = 64, 4  # on a CPU the peer's time a frame does not depend on its batch


def run(
    work: Workload, camera: str = "wrist", width: int = 128, height: int = 128, fixed: bool = False
) -> Iterator[Row]:
    peer = Warp(work.scene, work.camera(camera), width, height, _PEER_WORLDS)
    sim, states = work.states(_WORLDS, SAMPLES + 1, shake=not fixed)
    renderer, ours, theirs = sim.camera(work.camera(camera), width=width, height=height), [], []
    for state in states:
        peer.pose(state.data)
        theirs.append(seconds(peer.draw) / _PEER_WORLDS)
        ours.append(seconds(sim.render, renderer, state) / _WORLDS)
    pictures = peer.pictures(_PEER_WORLDS), np.asarray(sim.render(renderer, states[-1]).rgb)[:_PEER_WORLDS]
    work.save(f"peer-{camera}{'-fixed' * fixed}-{width}x{height}", *pictures)
    yield {
        "config": {"camera": camera + " (fixed)" * fixed} | picture_config(renderer.backend, width, height),
        "ours": timing(ours[1:]),
        "mujoco_warp": timing(theirs[1:]),
        "speedup": paired_ratio(theirs[1:], ours[1:]),
        "psnr_to_peer_db": psnr(*pictures),
        "status": status(psnr(*pictures) >= ALIKE_DB),
    }
