"""Running a command: which errors are one line, and the cache of compiled programs."""

import contextlib
import errno
import os
import pkgutil
import signal
import subprocess
import sys
import time
import warnings
from unittest import mock

import jax
import pytest

from render.common import commands
from render.common.cache import cache_compiled_programs
from render.common.errors import UserError, noting
from render.common.flags import parser_for


@pytest.fixture
def run_raising(monkeypatch):
    """Runs a command that raises the error that it is given."""
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # so that it is put back

    def run(error):
        monkeypatch.setattr(commands, "run", mock.Mock(side_effect=error))
        commands.main()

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


@pytest.mark.parametrize(("kind", "status"), [(KeyboardInterrupt, 130), (UserError, 2)])
def test_a_note_of_what_was_kept_is_printed(run_raising, capsys, kind, status):
    with pytest.raises(kind) as raised, noting(lambda: "Two episodes are kept"):
        raise kind("stopped")
    with pytest.raises(SystemExit) as stopped:
        run_raising(raised.value)
    (line,) = capsys.readouterr().err.splitlines()
    assert stopped.value.code == status and line.endswith("Two episodes are kept")


def test_a_mistake_that_is_found_under_jit_is_one_line_too(run_raising, capsys):
    def refuse():
        raise UserError("wrong shape")

    with pytest.raises(UserError) as raised:
        jax.jit(refuse)()
    with pytest.raises(SystemExit):
        run_raising(raised.value)
    assert capsys.readouterr().err == "error: wrong shape\n"


@pytest.mark.parametrize(
    "error", [ValueError("shapes"), OSError(errno.EBADF, "Bad file descriptor"), jax.errors.JaxRuntimeError("INTERNAL")]
)
def test_any_other_error_keeps_its_traceback(run_raising, error):
    with pytest.raises(type(error)):
        run_raising(error)


DIRECTORY = "jax_compilation_cache_dir"
SECONDS = "jax_persistent_cache_min_compile_time_secs"
JAX_DEFAULTS = {DIRECTORY: None, SECONDS: 1}


@pytest.mark.parametrize(
    ("in_code", "in_environment", "changed"),
    [
        ({}, {}, {DIRECTORY, SECONDS}),
        ({SECONDS: 5}, {}, {DIRECTORY}),
        ({}, {SECONDS.upper(): "1"}, {DIRECTORY}),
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
        cache_compiled_programs()
    ours = {DIRECTORY: str(tmp_path / "compiled"), SECONDS: 0.1}
    assert after == before | {name: ours[name] for name in changed}


def test_a_command_trims_the_compiled_programs_that_were_read_longest_ago(tmp_path, monkeypatch):
    folder = tmp_path / "compiled"
    folder.mkdir()
    for name, read, written in (("in use", 900, 100), ("new", 800, 800), ("stale", 300, 200)):
        (folder / name).write_bytes(bytes(1000))
        os.utime(folder / name, (read, written))
    monkeypatch.setenv("MJXSIM_CACHE", str(tmp_path))
    monkeypatch.setattr("render.common.cache._LIMIT", 2500)
    with monkeypatch.context() as patch:
        patch.setattr(type(jax.config), "values", JAX_DEFAULTS)
        patch.setattr(jax.config, "update", lambda *_: None)
        cache_compiled_programs()
    assert sorted(file.name for file in folder.iterdir()) == ["in use", "new"]


def test_ctrl_c_during_the_scripts_imports_gives_no_traceback(tmp_path):
    (tmp_path / "jax.py").write_text("raise KeyboardInterrupt")
    script = [sys.executable, "-c", "from render.common.commands import main; main()", "check"]
    result = subprocess.run(script, cwd=tmp_path, capture_output=True, check=False)
    assert (result.returncode, result.stderr) == (130, b"")


def test_a_ctrl_c_that_lands_in_a_finaliser_still_stops_the_command(request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts without it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))

    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), commands.interruptible():
        Interrupted()
        for _ in range(500):
            time.sleep(0.01)


@pytest.mark.parametrize("name", commands.COMMANDS)
def test_each_command_explains_every_flag(name, capsys):
    with contextlib.suppress(SystemExit):
        commands.run([*name.split(), "--help"])
    assert f"mjxsim {name}" in capsys.readouterr().out
    if name != "train serve":
        parser = parser_for(name, pkgutil.resolve_name(commands.COMMANDS[name].function))
        flags = [flag for flag in parser.assemble_argument_collection(parse_docstring=True) if not flag.children]
        assert flags and all(flag.parameter.help for flag in flags)


def test_the_list_of_commands_needs_no_jax():
    program = "import sys; from render.common import commands; commands.run([]); assert 'jax' not in sys.modules"
    assert "mjxsim train eval" in subprocess.check_output([sys.executable, "-c", program], text=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --stepz 1", "Did you mean --steps"),
        ("train --steps many", "Must be a whole number"),
        ("train --worlds=0", "--worlds"),
        ("train --gamma", "requires an argument"),
        ("train --learning_rate nan", "Must be a finite number"),
        ("train --memory lstm", "gru"),
        ("train eval run --episodes 1.5", "Must be a whole number"),
        ("demo --frames -3", "--frames"),
        ("align scene.xml --up z+", "--up"),
    ],
)
def test_a_mistake_in_a_flag_is_refused_without_jax(line, message):
    program = "import sys; sys.modules['jax'] = None; from render.common import commands; commands.main()"
    done = subprocess.run([sys.executable, "-c", program, *line.split()], capture_output=True, text=True, check=False)
    assert done.returncode == 2 and message in done.stderr
