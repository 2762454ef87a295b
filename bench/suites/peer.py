"""Rendering speed on a CPU: the time of one frame, beside MuJoCo-Warp's.

Both draw the same poses, in turns, in one process. The row passes if their images resemble each other.
"""

from collections.abc import Iterator

import numpy as np

from bench.measure import SAMPLES, Row, paired_ratio, psnr, seconds, status, timing
from bench.references.warp import ALIKE_DB, Warp
from bench.workload import Workload, picture_config

_WORLDS = 64
_PEER_WORLDS = 4  # on a CPU the peer's time for a frame does not depend on its batch


def run(
    work: Workload, camera: str = "wrist", width: int = 128, height: int = 128, fixed: bool = False
) -> Iterator[Row]:
    """Time both. With `fixed`, a camera that stands still is at the same place in every world."""
    peer = Warp(work.scene, work.camera(camera), width, height, _PEER_WORLDS)
    sim, states = work.states(_WORLDS, SAMPLES + 1, jitter=not fixed)
    renderer = sim.camera(work.camera(camera), width=width, height=height)
    ours = []
    theirs = []
    for state in states:
        peer.pose(state.data)
        theirs.append(seconds(peer.draw) / _PEER_WORLDS)
        ours.append(seconds(sim.render, renderer, state) / _WORLDS)

    their_images = peer.pictures(_PEER_WORLDS)
    our_images = np.asarray(sim.render(renderer, states[-1]).rgb)[:_PEER_WORLDS]
    name = f"{camera}-fixed" if fixed else camera
    work.save(f"peer-{name}-{width}x{height}", their_images, our_images)
    score = psnr(their_images, our_images)
    label = f"{camera} (fixed)" if fixed else camera
    yield {
        "config": {"camera": label} | picture_config(renderer.backend, width, height),
        "ours": timing(ours[1:]),  # the first turn compiles
        "mujoco_warp": timing(theirs[1:]),
        "speedup": paired_ratio(theirs[1:], ours[1:]),
        "psnr_to_peer_db": score,
        "status": status(score >= ALIKE_DB),
    }
