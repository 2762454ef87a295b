"""Running the commands as a user does."""

import contextlib
import importlib
import re
import subprocess
import sys
import time
from unittest import mock

import pytest

from mjxsim.__main__ import _MODULES, _dispatch
from render.support.flags import parse_flags
from train.runs.logs import read_rows


def command(*arguments, **options):
    """Run `python -m ARGUMENTS`."""
    line = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, check=False, **options)


def succeeds(*arguments, **options):
    """Run `python -m ARGUMENTS`, which must succeed, and return what it printed."""
    result = command(*arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextlib.contextmanager
def serving(export, *flags, program=(sys.executable, "-m", "train", "serve"), **options):
    """Yields the address of `mjxsim train serve`, on a free port."""
    line = [*program, str(export), "--port", "0", *flags]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            yield re.search(r"ws://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.kill()


def untimed(folder):
    """A run's metrics, without those that depend on the clock."""
    return [{k: v for k, v in row.items() if not k.startswith(("perf/", "timer/"))} for row in read_rows(folder)]


def stop(process, number, when):
    """Send the signal `number` as soon as `when()` holds, and return what the process printed."""
    while not when():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.002)
    process.send_signal(number)
    return process.communicate()[0]


class _Reached(Exception):
    pass


def _up_to_its_flags(arguments, then):
    """Start `mjxsim ARGUMENTS`, and return what `then` gives when it is called in place of `parse_flags`."""

    def stand_in(kind, *rest, **options):
        if "command" in kind.__dataclass_fields__:  # it only chooses among commands
            return parse_flags(kind, *rest, **options)
        raise _Reached(then(kind, *rest, **options))

    subcommands = importlib.import_module(_MODULES["train"])._SUBCOMMANDS
    with contextlib.ExitStack() as patches, pytest.raises(_Reached) as reached:
        for module in (*_MODULES.values(), *subcommands.values()):
            patches.enter_context(mock.patch.object(importlib.import_module(module), "parse_flags", stand_in))
        _dispatch(list(arguments))
    return reached.value.args[0]


def flags_class(*command):
    """The dataclass of a command's flags."""
    return _up_to_its_flags(command, lambda kind, *_, **__: kind)


def parsed(*arguments):
    """The flags that `mjxsim ARGUMENTS` would run with."""
    return _up_to_its_flags(arguments, parse_flags)
