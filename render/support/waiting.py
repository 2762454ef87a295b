"""Long waits say what they are."""

import contextlib
import threading
import time
from collections.abc import Iterator

SECONDS_BETWEEN_LINES = 15.0
_SILENT_SECONDS = 3.0  # of a wait, before it is named

_waits: list[threading.Event] = []  # that are going on, the innermost last


@contextlib.contextmanager
def waiting(what: str, patient: bool = False) -> Iterator[None]:
    """If the block takes long, print what is going on, and again now and then. Of nested waits, the innermost speaks.

    Args:
        what: Such as "compiling the rollout".
        patient: Stay silent for longer, since this wait comes again and again.
    """
    began = time.monotonic()
    ended = threading.Event()

    def report() -> None:
        pause = SECONDS_BETWEEN_LINES if patient else _SILENT_SECONDS
        while not ended.wait(pause):
            if _waits[-1:] == [ended]:
                print(f"{what}, {time.monotonic() - began:.0f} s so far", flush=True)
            pause = SECONDS_BETWEEN_LINES

    _waits.append(ended)
    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        _waits.remove(ended)
