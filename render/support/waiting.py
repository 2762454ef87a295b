"""Long waits say what they are."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

SECONDS_BETWEEN_LINES = 15.0
_SILENT_SECONDS = 3.0  # of a wait, before it is named

_waits: list[threading.Event] = []  # that are going on, the innermost last


@contextlib.contextmanager
def waiting(what: str, patient: bool = False, aside: bool = False) -> Iterator[Callable[[float], None]]:
    """If the block takes long, print what is going on, and again now and then. Of nested waits, the innermost speaks.

    Args:
        what: Such as "compiling the rollout".
        patient: Stay silent for longer, since this wait comes again and again.
        aside: Print to stderr, since the caller may be a user's own program, whose output is its own.

    Yields:
        A function that the block may call with the share of its work that is done, from 0 to 1.
    """
    began = time.monotonic()
    ended = threading.Event()

    done = ""

    def progress(share: float) -> None:
        nonlocal done
        done = f", {share:.0%} done"

    def report() -> None:
        pause = SECONDS_BETWEEN_LINES if patient else _SILENT_SECONDS
        while not ended.wait(pause):
            if _waits[-1:] == [ended]:
                line = f"{what}{done}, {time.monotonic() - began:.0f} s so far"
                print(line, file=sys.stderr if aside else sys.stdout, flush=True)
            pause = SECONDS_BETWEEN_LINES

    _waits.append(ended)
    threading.Thread(target=report, daemon=True).start()
    try:
        yield progress
    finally:
        ended.set()
        _waits.remove(ended)
