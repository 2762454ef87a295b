"""Cost of a hidden room: a frame's time with a second scan that a `Look` hides, against none.

The two renderers take turns. The row passes if their images are equal.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

import render
from bench.measure import SAMPLES, Row, paired_ratio, seconds_in_turns, status
from bench.workload import Workload

_WORLDS = 64


def run(work: Workload) -> Iterator[Row]:
    scans = work.scene.splats
    if not scans or "world" in scans:
        yield {"config": {}, "status": "skipped", "reason": "the scene has no scan, or one on 'world'"}
        return
    sim, states = work.states(_WORLDS, SAMPLES + 1)
    room = max(scans.values(), key=len)
    negative = dataclasses.replace(room, sh=-room.sh)  # in opposite colours, so that any of it that is drawn shows
    one_room = render.Renderer(work.model, scans, work.camera("wrist"))
    two_rooms = render.Renderer(work.model, scans | {"world": negative}, work.camera("wrist"))
    hide = render.Look(visible={"world": np.zeros(_WORLDS, bool)})

    alone, hidden = seconds_in_turns(
        [lambda state: sim.render(one_room, state), lambda state: sim.render(two_rooms, state, hide)], states
    )
    equal = np.array_equal(sim.render(one_room, states[0]).rgb, sim.render(two_rooms, states[0], hide).rgb)
    yield {"config": {"rooms": "a second, hidden"}, "ratio": paired_ratio(hidden, alone), "status": status(equal)}
