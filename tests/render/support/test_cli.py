"""Running a command: which errors are one line, and the cache of compiled programs."""

import errno
import os
import subprocess
import sys
import warnings

import jax
import pytest

from render.support import cli
from render.support.errors import UserError


@pytest.fixture
def run_raising(monkeypatch):
    """Runs a command that raises the error that it is given."""
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # so that it is put back

    def run(error):
        def command(_):
            raise error

        cli.run(command, [])

    return run


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (UserError("no such\n  scene"), "no such scene"),
        (PermissionError(errno.EACCES, "Permission denied", "a.ply"), "Permission denied: 'a.ply'"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left"),
        (MemoryError(), "out of memory"),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: 80 GB"), "out of memory"),
    ],
)
def test_what_a_user_can_mend_is_one_line_and_status_2(run_raising, capsys, error, words):
    with pytest.raises(SystemExit) as stopped:
        run_raising(error)
    (line,) = capsys.readouterr().err.splitlines()
    assert stopped.value.code == 2
    assert line.startswith("error: ") and words in line


@pytest.mark.parametrize(
    "error", [ValueError("shapes"), OSError(errno.EBADF, "Bad file descriptor"), jax.errors.JaxRuntimeError("INTERNAL")]
)
def test_any_other_error_keeps_its_traceback(run_raising, error):
    with pytest.raises(type(error)):
        run_raising(error)


DIRECTORY = "jax_compilation_cache_dir"
SIZE = "jax_compilation_cache_max_size"
SECONDS = "jax_persistent_cache_min_compile_time_secs"
JAX_DEFAULTS = {DIRECTORY: None, SIZE: -1, SECONDS: 1}


@pytest.mark.parametrize(
    ("in_code", "in_environment", "changed"),
    [
        ({}, {}, {DIRECTORY, SIZE, SECONDS}),
        ({SIZE: 5}, {}, {DIRECTORY, SECONDS}),
        ({SECONDS: 5}, {}, {DIRECTORY, SIZE}),
        ({}, {SIZE.upper(): "-1", SECONDS.upper(): "1"}, {DIRECTORY}),
        ({DIRECTORY: "theirs"}, {}, set()),
        ({}, {"MJXSIM_CACHE": ""}, set()),
    ],
)
def test_no_setting_that_the_user_chose_is_changed(tmp_path, monkeypatch, in_code, in_environment, changed):
    before = JAX_DEFAULTS | in_code
    after = dict(before)
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", {"MJXSIM_CACHE": str(tmp_path)} | in_environment)
        patch.setattr(type(jax.config), "values", after)
        patch.setattr(jax.config, "update", after.__setitem__)
        cli.cache_compiled_programs()
    ours = {DIRECTORY: str(tmp_path / "compiled"), SIZE: 2 << 30, SECONDS: 0.1}
    assert after == before | {name: ours[name] for name in changed}


COMPILE = """
import sys, jax
from render.support import cli
cli._CACHE_BYTES = 30_000
cli.cache_compiled_programs()
for length in range(1, 16):
    jax.jit(lambda x: x * int(sys.argv[1]))(jax.numpy.ones(length))
"""


def test_the_cache_keeps_to_its_limit_with_two_processes_and_a_file_from_one_that_had_none(tmp_path):
    folder = tmp_path / "compiled"
    folder.mkdir()
    (folder / "old-cache").write_bytes(bytes(25_000))
    environment = {name: value for name, value in os.environ.items() if name.lower() not in JAX_DEFAULTS}
    environment |= {"MJXSIM_CACHE": str(tmp_path), SECONDS.upper(): "0", "JAX_RAISE_PERSISTENT_CACHE_ERRORS": "1"}
    processes = [subprocess.Popen([sys.executable, "-c", COMPILE, factor], env=environment) for factor in "23"]
    assert [process.wait() for process in processes] == [0, 0]
    assert not (folder / "old-cache").exists()
    assert 15_000 < sum(file.stat().st_size for file in folder.glob("*-cache")) <= 30_000
