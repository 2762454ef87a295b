"""The progress display: a bar on a terminal, and an occasional line anywhere else."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

from rich import progress

from render.support.waiting import SECONDS_BETWEEN_LINES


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
            if not bar.console.is_terminal and time.monotonic() - last_printed > SECONDS_BETWEEN_LINES:
                last_printed = time.monotonic()
                print(f"{steps}/{total} {text}", flush=True)

        yield advance


def counter(total: int, things: str, done: int = 0) -> Callable[[], None]:
    """A function to call after each of `total` things. A line now and then says how many are done."""
    last_printed = time.monotonic()

    def advance() -> None:
        nonlocal done, last_printed
        done += 1
        if time.monotonic() - last_printed > SECONDS_BETWEEN_LINES:
            last_printed = time.monotonic()
            print(f"{done}/{total} {things}", flush=True)

    return advance
