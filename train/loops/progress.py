"""A progress bar on a terminal, and a line now and then anywhere else."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich import progress

_LINE_EVERY = 15.0  # seconds


@contextlib.contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int, dict[str, float]], None]]:
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, progress.TextColumn("{task.description}"), refresh_per_second=1) as bar:
        task, printed, success = bar.add_task("compiling", total=total), -_LINE_EVERY, "-"

        def advance(steps: int, row: dict[str, float]) -> None:
            nonlocal printed, success
            if "rollout/success_rate" in row:
                success = f"{row['rollout/success_rate']:.0%}"
            text = f"success {success}, {row['perf/steps_per_second']:.0f} steps/s"
            bar.update(task, completed=steps, description=text)
            if not bar.console.is_terminal and time.monotonic() - printed > _LINE_EVERY:
                printed = time.monotonic()
                print(f"{steps}/{total} {text}", flush=True)

        yield advance
