"""Running a command: one-line errors and warnings, and the cache of compiled programs."""

import _thread
import contextlib
import errno
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import jax
from jax._src import compilation_cache

from render.support.cache import Store, cache_folder, trim
from render.support.errors import MUJOCO_STOPPED, UserError, user_notes

_MISTAKE = 2  # exit statuses
_INTERRUPTED = 130
_REPEAT_AFTER = 0.01  # seconds
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_MIN_COMPILE_SETTING = "jax_persistent_cache_min_compile_time_secs"
_JAX_DEFAULT = 1
_MIN_COMPILE_SECONDS = 0.1  # a start compiles many programs that take less than a second


def run(command: Callable[[list[str]], int | None], arguments: list[str] | None = None) -> NoReturn:
    """Run a command, and exit with the status that it returns.

    What a user can mend without reading code is one `error:` line and status 2: a UserError, a file that cannot be
    read or written, and a lack of memory. Any other exception keeps its traceback.

    Args:
        command: Takes the words of the command line.
        arguments: Those words; by default this process's own.
    """
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"  # type: ignore[assignment]
    cache_compiled_programs()
    try:
        with interruptible():
            sys.exit(command(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt as interrupt:
        for note in user_notes(interrupt):
            print(note, file=sys.stderr)
        sys.exit(_INTERRUPTED)
    except Exception as error:
        if isinstance(error, UserError) or _is_about_a_file(error):
            message = " ".join(str(error).split())
        elif _is_out_of_memory(error):
            message = "out of memory; use fewer worlds or pixels, or prune the scan"
        elif isinstance(error, jax.errors.JaxRuntimeError) and MUJOCO_STOPPED in str(error):
            message = MUJOCO_STOPPED + " ".join(str(error).rpartition(MUJOCO_STOPPED)[2].split())
        else:
            raise
        print(". ".join([f"error: {message}", *user_notes(error)]), file=sys.stderr)
        sys.exit(_MISTAKE)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Repeat a Ctrl-C that Python drops, as it does one that lands in a finaliser or in JAX's callback for garbage."""
    earlier_hook = sys.unraisablehook

    def hook(dropped: "sys.UnraisableHookArgs") -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            threading.Timer(_REPEAT_AFTER, _thread.interrupt_main).start()  # At once, it would land in this hook.
        else:
            earlier_hook(dropped)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = earlier_hook


def _is_about_a_file(error: Exception) -> bool:
    """Whether the system refused a file that the error names, or the disk is full."""
    return isinstance(error, OSError) and (error.filename is not None or error.errno in _NO_ROOM)


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, jax.errors.JaxRuntimeError):
        return re.search("RESOURCE_EXHAUSTED|[Oo]ut of memory", str(error)) is not None
    return isinstance(error, MemoryError)


def cache_compiled_programs() -> None:
    """Keep JAX's compiled programs in mjxsim's cache, and trim those that earlier commands left.

    No setting that the user chose is changed. If they chose JAX's cache folder, nothing is, since it may hold the
    programs of other projects.
    """
    cache = cache_folder()
    if cache is None or jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache / "compiled"
    trim(folder)  # JAX's own limit would go through the whole folder for every program that it stores.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    _keep_programs_whole(folder)
    if _MIN_COMPILE_SETTING.upper() not in os.environ and jax.config.values[_MIN_COMPILE_SETTING] == _JAX_DEFAULT:
        jax.config.update(_MIN_COMPILE_SETTING, _MIN_COMPILE_SECONDS)


def _keep_programs_whole(folder: Path) -> None:
    """JAX's own store has no checksum, and never replaces a file that was cut short. No public call replaces it."""
    own_store = compilation_cache.get_file_cache

    def store_for(path: str) -> object:
        return (Store(folder), path) if path == str(folder) else own_store(path)

    compilation_cache.get_file_cache = store_for  # type: ignore[assignment]
