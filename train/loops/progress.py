"""The progress display: a bar on a terminal, and an occasional line anywhere else. Long waits say what they are."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

from rich import progress

_SECONDS_BETWEEN_LINES = 15.0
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
        pause = _SECONDS_BETWEEN_LINES if patient else _SILENT_SECONDS
        while not ended.wait(pause):
            if _waits[-1:] == [ended]:
                print(f"{what}, {time.monotonic() - began:.0f} s so far", flush=True)
            pause = _SECONDS_BETWEEN_LINES

    _waits.append(ended)
    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        _waits.remove(ended)


@contextlib.contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Yields `advance(steps, row)`, to be called with the steps taken out of `total` and the newest row of metrics."""
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
    )
    with progress.Progress(*columns, refresh_per_second=1) as bar:
        task = bar.add_task("", total=total)
        last_printed = -math.inf
        success = "-"  # a rollout in which no episode ended leaves it as it was

        def advance(steps: int, row: dict[str, float]) -> None:
            nonlocal last_printed, success
            if "rollout/success_rate" in row:
                success = f"{row['rollout/success_rate']:.0%}"
            text = f"success {success}, {row['perf/steps_per_second']:.0f} steps/s"
            bar.update(task, completed=steps, description=text)
            if not bar.console.is_terminal and time.monotonic() - last_printed > _SECONDS_BETWEEN_LINES:
                last_printed = time.monotonic()
                print(f"{steps}/{total} {text}", flush=True)

        yield advance


def counter(total: int, things: str, done: int = 0) -> Callable[[], None]:
    """A function to call after each of `total` things. A line now and then says how many are done."""
    last_printed = time.monotonic()

    def advance() -> None:
        nonlocal done, last_printed
        done += 1
        if time.monotonic() - last_printed > _SECONDS_BETWEEN_LINES:
            last_printed = time.monotonic()
            print(f"{done}/{total} {things}", flush=True)

    return advance
