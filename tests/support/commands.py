"""Running the commands as a user does."""

import argparse
import subprocess
import sys
import time
from unittest import mock

import pytest

from mjxsim.__main__ import _dispatch
from render.support import cli
from train.runs.logs import read_rows


def command(*arguments, **options):
    line = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, check=False, **options)


def succeeds(*arguments, **options):
    result = command(*arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def untimed(folder):
    return [{k: v for k, v in row.items() if not k.startswith(("perf/", "timer/"))} for row in read_rows(folder)]


def stop(process, number, when):
    while not when():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.002)
    process.send_signal(number)
    return process.communicate()[0]


class Parsed(Exception):
    pass


def parsers(*arguments, parse=False):
    """A command's parser. With `parse` it must also take the arguments, but the command is not run."""

    def stop_at(real):
        def parse_args(parser, given):
            if given and given == list(arguments[:1]) and parser.prog == "mjxsim":
                return real(parser, given)
            if parse:
                real(parser, given)
            below = [a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
            raise Parsed(below[0][given[0]] if below else parser)

        return parse_args

    arguments = arguments[arguments[0] == "mjxsim" :]
    patches = {name: stop_at(getattr(cli.Parser, name)) for name in ("parse_args", "parse_intermixed_args")}
    with mock.patch.multiple(cli.Parser, **patches), pytest.raises(Parsed) as stopped:
        _dispatch(list(arguments))
    return stopped.value.args[0]
