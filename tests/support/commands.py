"""Running the commands as a user does."""

import subprocess
import sys
import time

from train.logs import read_rows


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
