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
