"""`mjxsim train` and its subcommands, on a short run of the slider task."""

import json
import re
import shutil
from pathlib import Path
from unittest import mock

import imageio.v3 as iio
import jax
import numpy as np
import onnxruntime
import pytest
from commands import cli, command

from train import open_run
from train.config import FIELDS, GROUPS, Config
from train.runs.curves import curves, group_seeds
from train.runs.logs import read_rows
from train.runs.stored import StoredRun

PUBLISHED = """train/train_rollout_logprob_abs_diff train/train_rollout_kl train/ppo_kl train/pg_clipfrac
train/grad_norm train/entropy train/explained_variance rollout/reward rollout/episode_length rollout/truncated_ratio
perf/rollout_time perf/steps_per_second timer/update/median timer/rollout/max timer/rollout/n"""


def main(*arguments):
    cli("train", *arguments)


def test_a_policy_learns_from_pixels_despite_nans_and_fails_without_pixels(run, tmp_path):
    # The task's NaNs spoil 6% of episodes whatever the policy does, so 128 would be too few to tell 94% from 90%.
    main("eval", run, "--episodes", 1024, "--json", tmp_path / "seeing.json")
    main("eval", run, "--blind", "--episodes", 100, "--json", tmp_path / "blind.json")
    seeing, blind = (json.loads((tmp_path / name).read_text()) for name in ("seeing.json", "blind.json"))
    assert seeing["success_rate"] >= 0.9
    assert blind["success_rate"] <= 0.3 and blind["episodes"] == 100
    final = json.loads((run / "eval.json").read_text())
    assert final["success_rate"] >= 0.9 * (1 - final["invalid"] / final["episodes"]) >= 0.7
    rows = read_rows(run)
    assert 100 < sum(row["rollout/invalid"] for row in rows) < 400
    assert all(value is not None for row in rows for value in row.values())


def test_the_run_folder_is_whole(run):
    rows = read_rows(run)
    assert [row["step"] for row in rows] == list(range(512, 20_481, 512))
    assert rows[-1].keys() >= set(PUBLISHED.split())
    assert sum(rows[-1][f"perf/{phase}_share"] for phase in ("rollout", "update")) == pytest.approx(1)
    assert max(row["train/train_rollout_logprob_abs_diff"] for row in rows) < 1e-5
    assert StoredRun.open(run).config.network.frame_stack == 2 and (run / "videos" / "final.mp4").stat().st_size > 1000


def test_train_passes_on_only_the_flags_that_were_given(monkeypatch):
    def given(line):
        with mock.patch("train.fit") as fit:
            main(*line.split())
        return {name: value for name, value in fit.call_args.kwargs.items() if name in FIELDS}

    assert given("--out a --resume") == {}
    found = given("--seed 0 --worlds 64 --steps 1e6 --entropy=0 --option a=1 --no-freeze --option b=2")
    assert found == {"seed": 0, "worlds": 64, "steps": 10**6, "entropy": 0, "option": ["a=1", "b=2"], "freeze": False}


@pytest.mark.parametrize(("flags", "steps"), [("", 9216), ("--task lift", 81_920), ("--task lift --teacher 1", 40_960)])
def test_the_help_shows_the_defaults_that_the_task_gets_in_groups(capsys, monkeypatch, flags, steps):
    monkeypatch.setenv("COLUMNS", "300")
    main(*flags.split(), "--help")
    said = capsys.readouterr().out
    assert re.search(rf"--steps .*\[default: {steps}\]", said)
    assert all(f"{group.title()}: " in said for group in GROUPS)


def test_an_error_in_a_task_shows_its_traceback_and_leaves_no_run(train, tmp_path):
    (tmp_path / "bad.py").write_text(
        "import slider\n"
        "class Bad(slider.Slider):\n"
        "    def reset(self, key, model, data):\n"
        "        return data.qpos.at[:1].set(data.qpos)\n"
    )
    result = train("--task", "bad.py:Bad", "--scene", train.scene, "--out", "run", how=command, cwd=tmp_path)
    assert result.returncode == 1
    assert f'File "{tmp_path}/bad.py", line 4, in reset' in result.stderr
    assert "ValueError: Incompatible" in result.stderr
    assert not (tmp_path / "run").exists()


def test_plot_groups_seeds(run, tmp_path):
    other = shutil.copytree(run, tmp_path / "other")
    rows = [row | {"rollout/reward": 1.0} for row in read_rows(run)[:10]]
    (other / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    steps, values = curves([StoredRun.open(run), StoredRun.open(other)], "rollout/reward")
    assert steps[-1] == 5120 and (values[1] == 1).all()
    np.testing.assert_array_equal(values[0], [row["rollout/reward"] for row in read_rows(run)[:10]])
    main("plot", run, other, "--out", tmp_path / "a.png")
    assert iio.imread(tmp_path / "a.png").std() > 10
    with pytest.raises(ValueError, match=r"has not logged loss; it has .*train/entropy"):
        main("plot", run, "--key", "loss")


def test_a_seed_that_learned_early_does_not_cut_the_others_curves_short(tmp_path):
    runs = []
    for count in (1, 3):
        rows = [{"step": step, "rollout/reward": step * count} for step in range(1, count + 1)]
        rows[-1] |= {"trial/episodes": 128, "trial/success_rate": 1.0}
        runs.append(StoredRun(tmp_path / str(count), Config.of(stop_at=1.0)))
        runs[-1].folder.mkdir()
        (runs[-1].folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    np.testing.assert_array_equal(curves(runs, "rollout/reward").values, [[1, 1, 1], [3, 6, 9]])


def test_plot_labels_say_only_what_differs():
    flags = [{}, {"seed": 1}, {"algo": "iql", "data": "/far/a"}, {"algo": "iql", "data": "/far/b", "option": ("x=1",)}]
    groups = group_seeds([StoredRun(Path("run"), Config.of(task="/far/mine.py:Mine", **own)) for own in flags])
    assert {label: len(runs) for label, runs in groups.items()} == {
        "Mine ppo": 2,
        "Mine iql, data a": 1,
        "Mine iql, x=1, data b": 1,
    }


@pytest.mark.slow
def test_the_export_runs_under_onnxruntime_alone(run, tmp_path):
    main("export", run, "--out", tmp_path)
    about, rng = json.loads((tmp_path / "policy.json").read_text()), np.random.default_rng(0)
    assert about["task"] == "my_task.py:Mine"
    assert about["control_period"] == pytest.approx(0.1) and about["joints"] == ["puck", "spot"]
    assert about["inputs"]["top"] == {"shape": [16, 16, 6], "dtype": "uint8"} and "privileged" not in about["inputs"]
    assert about["cameras"]["top"]["intrinsics"][0] == pytest.approx([8 / np.tan(np.radians(25)), 0, 7.5])
    opened = open_run(run)
    env = opened.env
    obs = {"top": np.array(env.reset(jax.random.key(5))[1]["top"]), "proprio": rng.normal(0, 0.3, (64, 1)).astype("f4")}
    expected = opened.policy()(obs)[0]
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, obs)[0], expected, atol=1e-5
    )
    assert (np.abs(expected) < 1).sum() > 10
    with pytest.raises(ValueError, match="never overwritten"):
        main("export", run, "--out", tmp_path)
