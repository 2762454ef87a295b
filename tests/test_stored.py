"""What a release stored still opens. Only ever add to stored/."""

import dataclasses
import json
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

from train import fit as training
from train.loops.build import prepare
from train.replay.buffer import ReplayBuffer
from train.runs.logs import read_rows
from train.runs.run import Run

HERE = Path(__file__).parent


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_run_of_format_1_opens_whole(cpu, tmp_path, algo):
    zipfile.ZipFile(HERE / "stored" / "format-1.zip").extractall(tmp_path)
    run, expected = Run.open(tmp_path / algo), json.loads((tmp_path / "actions.json").read_text())[algo]
    env, loop = prepare(run.config)
    step, progress = training._restored(run, loop)
    assert step == read_rows(run.folder)[-1]["step"] and not run.changed(env)
    np.testing.assert_allclose(loop.greedy(progress.learner.params, progress.worlds.obs), expected, atol=1e-5)
    # The stored worlds are those that the stored pictures show.
    again = env.reset(jax.random.key(0), progress.worlds.state, np.zeros(2, bool))[1]
    np.testing.assert_allclose(again["privileged"], progress.worlds.obs["privileged"], atol=1e-6)
    if algo == "dqn":
        recorded = ReplayBuffer(env, dataclasses.replace(run.config, data=str(tmp_path / "recording")), tmp_path).replay
        for replay in (loop._buffer.replay, recorded):
            assert np.any(replay.sample(np.random.default_rng(0), 4)[1].obs["side"])
