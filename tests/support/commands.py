"""Running the commands as a user does."""

import contextlib
import re
import subprocess
import sys
import time

from render.common.commands import run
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


def cli(*words):
    """Run `mjxsim WORDS` in this process, and return its status."""
    return run(list(map(str, words)))


class Stop(Exception):
    pass


def stop_after(step):
    """A callback for `train.fit`, which interrupts the run at this step."""

    def callback(row):
        if row["step"] == step:
            raise Stop

    return callback
