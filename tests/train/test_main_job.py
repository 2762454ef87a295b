"""What users come for, as they run it: `reach` is learned from pixels, and a run survives being killed."""

import json
import os
import signal

import pytest
from commands import stop, succeeds, untimed

from train.runs import checkpoints
from train.runs.logs import read_rows


@pytest.mark.slow
def test_reach_is_learned_from_pixels_with_no_flag(cpu, tmp_path):
    as_a_user = {"cwd": tmp_path, "env": os.environ | {"XLA_FLAGS": ""}}
    succeeds("train", **as_a_user)
    succeeds("train", "eval", "runs/reach-1", "--blind", "--json", "blind.json", **as_a_user)
    assert json.loads((tmp_path / "runs/reach-1/eval.json").read_text())["success_rate"] >= 0.9
    assert json.loads((tmp_path / "blind.json").read_text())["success_rate"] <= 0.1


@pytest.mark.slow
def test_a_killed_run_goes_on_as_an_unbroken_one(train, run, tmp_path):
    process = train.start(*train.flags, "--save-every", 0, "--out", tmp_path)
    stop(process, signal.SIGKILL, lambda: checkpoints.steps(tmp_path / "checkpoints"))
    assert len(read_rows(tmp_path)) < len(read_rows(run))
    assert "resuming from step" in train("--out", tmp_path, "--resume")
    assert untimed(tmp_path) == untimed(run)
