"""What is printed during a wait."""

import re

from render.support import waiting


def test_only_a_long_wait_says_what_it_is(monkeypatch, capsys):
    with waiting.waiting("something quick"):
        pass
    monkeypatch.setattr(waiting, "_SILENT_SECONDS", 0)
    said = ""
    with waiting.waiting("compiling the rollout"):
        while "\n" not in said:
            said += capsys.readouterr().out
    assert re.fullmatch(r"compiling the rollout, \d+ s so far\n", said)


def test_a_wait_in_a_users_program_shows_its_progress_on_stderr(monkeypatch, capsys):
    monkeypatch.setattr(waiting, "_SILENT_SECONDS", 0)
    monkeypatch.setattr(waiting, "SECONDS_BETWEEN_LINES", 0.01)
    said = ""
    with waiting.waiting("building", aside=True) as progress:
        progress(0.25)
        while "done" not in said or not said.endswith("\n"):
            said += capsys.readouterr().err
    assert re.search(r"^building, 25% done, \d+ s so far$", said, re.MULTILINE)
