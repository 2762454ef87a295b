"""The error for a user's mistake, and notes on what a stopped command has left."""

import contextlib
from collections.abc import Callable, Iterator

MUJOCO_STOPPED = "MuJoCo stopped with an error: "  # how its message begins, inside the error that JAX raises


class UserError(ValueError):
    """A mistake in what a user gave.

    Its message is one line that names the cause. A command prints only that line, and exits with status 2.
    """


class _UserNote(str):
    """A note of ours on an exception. JAX adds its own, about tracebacks, which a command does not print."""


@contextlib.contextmanager
def noting(what_is_left: Callable[[], str]) -> Iterator[None]:
    """Whatever stops the block, Ctrl-C too, gets `what_is_left()` as a note, unless that is empty."""
    try:
        yield
    except BaseException as error:
        if note := what_is_left():
            error.add_note(_UserNote(note))
        raise


def user_notes(error: BaseException) -> list[str]:
    """The notes that `noting` added."""
    return [note for note in getattr(error, "__notes__", []) if isinstance(note, _UserNote)]
