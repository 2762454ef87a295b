"""Error for a user's mistake, and notes on what a stopped command has left."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator

MUJOCO_STOPPED = "MuJoCo stopped with an error: "  # how its message begins, inside the error that JAX raises


class UserError(ValueError):
    """Mistake in what a user gave.

    Its message is one line that names the cause. A command prints only that line, and exits with status 2.
    """


def require_extra(extra: str, what: str, *modules: str) -> None:
    """Refuse to go on without the modules that one of mjxsim's extras installs."""
    if not all(map(importlib.util.find_spec, modules)):
        raise UserError(f'{what} needs {" and ".join(modules)}; install with: pip install "mjxsim[{extra}]"')


def one_line(error: BaseException) -> str:
    """Join the lines of another library's message."""
    return " ".join(str(error).split())


class _UserNote(str):
    """Note of ours on an exception. JAX adds its own, about tracebacks, which a command does not print."""


@contextlib.contextmanager
def noting(what_is_left: Callable[[], str]) -> Iterator[None]:
    """Add `what_is_left()`, unless that is empty, as a note to whatever stops the block, Ctrl-C too."""
    try:
        yield
    except BaseException as error:
        if note := what_is_left():
            error.add_note(_UserNote(note))
        raise


def user_notes(error: BaseException) -> list[str]:
    """Return the notes that `noting` added."""
    return [note for note in getattr(error, "__notes__", []) if isinstance(note, _UserNote)]
