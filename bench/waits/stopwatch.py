"""`python -m bench.waits.stopwatch FILE WORDS...`: run a command, or `call NAME SCENE`, and write its times as JSON.

It imports nothing that the command would not, before the command has ended.
"""

import atexit
import json
import statistics
import sys
import time
from pathlib import Path

from render.common import commands, progress

_STEPS = 5


def main() -> None:
    file, *words = sys.argv[1:]
    figures: dict[str, object] = {"spent": progress.spent}
    atexit.register(lambda: Path(file).write_text(json.dumps(figures), encoding="utf-8"))
    if words[0] != "call":
        commands.spare_the_collector()
    with progress.waiting("importing"):
        run = commands.parse(words) if words[0] != "call" else lambda: figures.update(_call(*words[1:]))
    run()


def _call(name: str, scene: str) -> dict[str, object]:
    with progress.waiting("importing"):
        from bench.measure import Unavailable, seconds
        from bench.waits.calls import CALLS, WORLDS
        from render.common.cache import cache_compiled_programs

    cache_compiled_programs()
    try:
        with progress.waiting("building and resetting"):
            step = CALLS[name](scene)
    except Unavailable as reason:
        return {"status": "skipped", "reason": str(reason)}
    with progress.waiting("the first step"):
        seconds(step)
    began = time.perf_counter()
    usual = statistics.median(seconds(step) for _ in range(_STEPS))
    return {"steps_per_second": WORLDS / usual, "after_s": time.perf_counter() - began}


if __name__ == "__main__":
    main()
