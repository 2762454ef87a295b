"""What the commands share: one-line errors, and the cache of compiled programs."""

import argparse
import contextlib
import math
import re
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import jax

from render.support.cache import cache_folder
from render.support.errors import UserError


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None = None, **options: Any) -> None:
        super().__init__(prog, description=description, allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse's own takes -1e-3 for a flag

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def positive(text: str) -> int:
    """A whole number above zero, which may be written as 1e6 or 1_000_000."""
    try:
        if (value := float(text)) >= 1 and value.is_integer():
            return int(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")


def finite(text: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise argparse.ArgumentTypeError(f"expected a number, not {text!r}")


def check_output(path: Path, suffixes: tuple[str, ...], *inputs: Path) -> None:
    """Refuse an --out of the wrong kind, or one that is an input under any name."""
    if path.suffix.lower() not in suffixes:
        raise UserError(f"--out {path}: the name must end in {' or '.join(suffixes)}")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise UserError(f"--out {path} is the input, which is never written over; choose another name")


def output_file(text: str) -> Path:
    """A file that can be written, checked before the work that fills it."""
    if (path := Path(text)).is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text} must be a file in a folder that exists")
    return path


def run(command: Callable[[list[str]], int | None], arguments: list[str] | None = None) -> NoReturn:
    """Run a command and exit. A user's mistake is one line, and status 2."""
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"  # type: ignore[assignment]
    cache_compiled_programs()
    try:
        sys.exit(command(sys.argv[1:] if arguments is None else arguments))
    except (ValueError, OSError) as error:
        print(f"error: {_users_line(error)}{' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and not re.search("RESOURCE_EXHAUSTED|[Oo]ut of memory", str(error)):
            raise
        print("error: out of memory; use fewer worlds or pixels, or prune the scan", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _users_line(error: Exception) -> str:
    """The innermost line of the user's own code, such as a task's, that the error passed through."""
    ours = [Path(__file__).parents[2] / name for name in ("render", "mjxsim", "train", "bench")]
    libraries = [*ours, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "scripts"))]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        installed = {"site-packages", "dist-packages"} & {*file.parts} or any(map(file.is_relative_to, libraries))
        if file.suffix == ".py" and file.is_file() and not installed:
            return f"{file}:{frame.lineno}, in {frame.name}: "
    return ""


def cache_compiled_programs() -> None:
    if (folder := cache_folder()) is not None and jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
