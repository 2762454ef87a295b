import json
import shutil
from pathlib import Path

import imageio.v3 as iio
import jax
import numpy as np
import onnxruntime
import pytest

from train.commands import train as command
from train.commands.plot import _grouped, curves
from train.config import Config
from train.loops.build import prepare
from train.policy import load_policy
from train.runs.logs import read_rows
from train.runs.run import Run

PUBLISHED = """train/train_rollout_logprob_abs_diff train/train_rollout_kl train/ppo_kl train/pg_clipfrac
train/grad_norm train/entropy train/explained_variance rollout/reward rollout/episode_length rollout/truncated_ratio
perf/rollout_time perf/steps_per_second timer/update/median timer/rollout/max timer/rollout/n"""


def main(*arguments):
    command.main(list(map(str, arguments)))


def test_a_policy_learns_from_pixels_despite_nans_and_fails_without_pixels(run, tmp_path):
    main("eval", run, "--blind", "--episodes", 100, "--json", tmp_path / "blind.json")
    seeing, blind = (json.loads(path.read_text()) for path in (run / "eval.json", tmp_path / "blind.json"))
    assert seeing["success_rate"] >= 0.7 and blind["success_rate"] <= 0.3 and blind["episodes"] == 100
    rows = read_rows(run)
    assert 100 < sum(row["rollout/invalid"] for row in rows) < 400
    assert all(value is not None for row in rows for value in row.values())


def test_the_run_folder_is_whole(run):
    rows = read_rows(run)
    assert [row["step"] for row in rows] == list(range(512, 20_481, 512))
    assert rows[-1].keys() >= set(PUBLISHED.split())
    assert sum(rows[-1][f"perf/{phase}_share"] for phase in ("rollout", "update")) == pytest.approx(1)
    assert max(row["train/train_rollout_logprob_abs_diff"] for row in rows) < 1e-5
    assert Run.open(run).config.frame_stack == 2 and (run / "videos" / "final.mp4").stat().st_size > 1000


def test_plot_groups_seeds(run, tmp_path):
    other = shutil.copytree(run, tmp_path / "other")
    rows = [row | {"rollout/reward": 1.0} for row in read_rows(run)[:10]]
    (other / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    steps, values = curves([Run.open(run), Run.open(other)], "rollout/reward")
    assert steps[-1] == 5120 and (values[1] == 1).all()
    np.testing.assert_array_equal(values[0], [row["rollout/reward"] for row in read_rows(run)[:10]])
    main("plot", run, other, "--out", tmp_path / "a.png")
    assert iio.imread(tmp_path / "a.png").std() > 10
    with pytest.raises(ValueError, match=r"has not logged loss; it has .*train/entropy"):
        main("plot", run, "--key", "loss")


def test_plot_labels_say_only_what_differs():
    flags = [{}, {"seed": 1}, {"algo": "iql", "data": "/far/a"}, {"algo": "iql", "data": "/far/b", "option": ("x=1",)}]
    groups = _grouped([Run(Path("run"), Config(task="/far/mine.py:Mine", **own)) for own in flags])
    assert {label: len(runs) for label, runs in groups.items()} == {
        "Mine ppo": 2,
        "Mine iql, data a": 1,
        "Mine iql, x=1, data b": 1,
    }


def test_the_export_runs_under_onnxruntime_alone(run, tmp_path):
    main("export", run, "--out", tmp_path)
    about, rng = json.loads((tmp_path / "policy.json").read_text()), np.random.default_rng(0)
    assert about["task"] == "my_task.py:Mine"
    assert about["control_period"] == pytest.approx(0.1) and about["joints"] == ["puck", "spot"]
    assert about["inputs"]["top"] == {"shape": [16, 16, 6], "dtype": "uint8"} and "privileged" not in about["inputs"]
    assert about["cameras"]["top"]["intrinsics"][0] == pytest.approx([8 / np.tan(np.radians(25)), 0, 7.5])
    env, loop = prepare(Run.open(run).config)
    obs = {"top": np.array(env.reset(jax.random.key(5))[1]["top"]), "proprio": rng.normal(0, 0.3, (64, 1)).astype("f4")}
    expected = np.clip(loop.greedy(load_policy(Run.open(run), loop)[1], obs), -1, 1)
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, obs)[0], expected, atol=1e-5
    )
    assert (np.abs(expected) < 1).sum() > 10
    with pytest.raises(ValueError, match="never overwritten"):
        main("export", run, "--out", tmp_path)
