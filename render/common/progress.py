"""Progress of long waits: a bar on a terminal, and an occasional line anywhere else."""

import collections
import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_SILENT_SECONDS = 3.0  # of a wait, before it is shown
_SECONDS_BETWEEN_LINES = 15.0
_POLL_SECONDS = 0.25


class Wait:
    """Work that is going on."""

    def __init__(self, what: str) -> None:
        self.what = what
        self._began = time.monotonic()
        self._note = ""
        self.share: float | None = None
        self.next_line = self._began + _SILENT_SECONDS

    def report(self, share: float, note: str = "") -> None:
        """Say what share of the work is done, from 0 to 1. A note takes the place of its percentage."""
        self.share = share
        self._note = f", {note or f'{share:.0%} done'}"

    def count(self, done: int, total: int, things: str) -> None:
        self.report(done / total, f"{done}/{total} {things}")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def __str__(self) -> str:
        return f"{self.what}{self._note}, {self.seconds:.0f} s so far"


_waits: list[Wait] = []  # the innermost last
spent: dict[str, float] = collections.defaultdict(float)  # seconds in each kind of wait, less those within it


@contextlib.contextmanager
def waiting(what: str, aside: bool = False) -> Iterator[Wait]:
    """Show what is going on, if the block takes long. Of nested waits, the innermost is shown.

    Args:
        what: Such as "compiling the rollout".
        aside: Print to stderr, since the caller may be a user's own program, whose output is its own.
    """
    ended = threading.Event()
    display = threading.Thread(target=_display, args=(sys.stderr if aside else sys.stdout, ended), daemon=True)
    if not _waits:
        display.start()
    wait = Wait(what)
    _waits.append(wait)
    try:
        yield wait
    finally:
        _waits.remove(wait)
        spent[what] += wait.seconds
        for outer in _waits[-1:]:
            spent[outer.what] -= wait.seconds
        ended.set()
        if display.is_alive():
            display.join()


def _display(stream: TextIO | None, ended: threading.Event) -> None:
    if stream is None or ended.wait(_SILENT_SECONDS):
        return
    if stream.isatty():
        with Live(
            get_renderable=_bar, console=Console(file=stream), transient=True, redirect_stdout=stream is sys.stdout
        ):
            ended.wait()
    while not ended.wait(_POLL_SECONDS):
        for wait in _innermost_long_wait():
            if time.monotonic() >= wait.next_line:
                wait.next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
                print(wait, file=stream, flush=True)


def _bar() -> Table:
    row = Table.grid(padding=(0, 1))
    for wait in _innermost_long_wait():
        row.add_row(ProgressBar(None if wait.share is None else 1, wait.share or 0, width=24), Text(str(wait)))
    return row


def _innermost_long_wait() -> list[Wait]:
    return [wait for wait in list(_waits) if wait.seconds >= _SILENT_SECONDS][-1:]
