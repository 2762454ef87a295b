"""What is shown during a wait."""

import io
import re
import time

import pytest

from render.common import progress


@pytest.fixture
def at_once(monkeypatch):
    for name in ("_SILENT_SECONDS", "_POLL_SECONDS"):
        monkeypatch.setattr(progress, name, 0.01)


def until(words, read):
    said = ""
    while words not in said:
        time.sleep(0.01)
        said += read()
    return said


def test_a_short_wait_says_nothing(capsys):
    with progress.waiting("something quick"):
        pass
    assert capsys.readouterr() == ("", "")


def test_the_innermost_long_wait_says_what_it_is(at_once, capsys):
    with progress.waiting("training"), progress.waiting("compiling the rollout"):
        said = until("\n", lambda: capsys.readouterr().out)
    assert re.fullmatch(r"compiling the rollout, \d+ s so far\n", said)


def test_a_wait_in_a_users_program_shows_its_progress_on_stderr(at_once, capsys):
    with progress.waiting("building", aside=True) as wait:
        wait.report(0.25)
        said = until("\n", lambda: capsys.readouterr().err)
    assert re.fullmatch(r"building, 25% done, \d+ s so far\n", said)


def test_a_terminal_gets_a_bar_whose_text_is_not_markup(at_once, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stdout", terminal)
    with progress.waiting("drawing [red]/a") as wait:
        wait.count(1, 4, "episodes")
        assert "drawing [red]/a, 1/4 episodes" in until("episodes", terminal.getvalue)
    assert "━" in terminal.getvalue()
