"""A dataset holds what a policy is shown, is whole at every moment, and is only data."""

import json
import shutil
from unittest import mock

import imageio_ffmpeg
import numpy as np
import pyarrow.parquet as pq
import pytest
import slider

import train
from bench.measure import psnr
from render.common.errors import UserError
from train.datasets.recorder import STREAM
from train.replay import shards
from train.replay.dataset import Dataset

pytestmark = pytest.mark.usefixtures("cpu")
TASK = """import jax, jax.numpy as jnp, render, slider

class Dim(slider.Guided):
    def __init__(self):
        super().__init__()
        self.cameras = {"top": dict(width=32, height=32, every=3, outputs=("rgb", "depth"))}

    def reset(self, key, model, data):
        return super().reset(key, model, data)[0], jax.random.uniform(key, (1,), minval=-3, maxval=-2)

    def control(self, model, data, memory, action):
        return 2 * action, memory

    def observe(self, key, model, data, memory, frames):
        dimmed = render.effects.exposure(frames["top"], memory[0])
        return {"top": dimmed.rgb, "depth": dimmed.depth, "proprio": data.qpos[:1]}

    def look(self, key):
        return render.Look()

    def expert(self, model, data, memory):
        return jnp.full(1, 0.5)
"""


def video(folder, key="top"):
    about, *pictures = imageio_ffmpeg.read_frames(
        str(folder / f"videos/observation.images.{key}/chunk-000/file-000.mp4")
    )
    return np.array([np.frombuffer(picture, np.uint8).reshape(*about["size"][::-1], 3) for picture in pictures])


def depths(folder):
    return np.array(pq.read_table(folder / "data/chunk-000/file-000.parquet")["observation.depth"].to_pylist())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret")
    (folder / "dim.py").write_text(TASK)
    (folder / "scene.xml").write_text(slider.XML)
    options = dict(format="lerobot", noise=0, scene=folder / "scene.xml", physics="mujoco")
    train.record(f"{folder}/dim.py:Dim", folder / "data", 1, **options)
    return folder


def test_its_pictures_are_those_that_a_scored_policy_is_shown(project, tmp_path):
    seen = []
    options = dict(out=tmp_path, seed=STREAM, videos=0, scene=project / "scene.xml", physics="mujoco")
    train.score(lambda obs: seen.append(obs) or np.full(1, 0.5), f"{project}/dim.py:Dim", 1, **options)
    pictures = np.array([obs["top"] for obs in seen])
    assert pictures.max() < 140 and (pictures[3] == pictures[5]).all() and (pictures[2] != pictures[3]).any()
    assert psnr(video(project / "data"), pictures) > 30
    np.testing.assert_array_equal(depths(project / "data"), [obs["depth"].ravel() for obs in seen])


def test_a_moved_project_is_drawn_again_with_its_effects_and_with_fresh_depth(project, tmp_path):
    assert not any(
        str(project).encode() in path.read_bytes() for path in (project / "data").rglob("*") if path.is_file()
    )
    moved = shutil.copytree(project, tmp_path / "moved")
    train.redraw(moved / "data", tmp_path / "same", task=f"{moved}/dim.py:Dim")
    assert psnr(video(tmp_path / "same"), video(project / "data")) > 45
    np.testing.assert_allclose(depths(tmp_path / "same"), depths(project / "data"), atol=1e-5)

    floor = '<geom type="plane" size="9 9 1" pos="0 0 -0.5"/>'
    (moved / "scene.xml").write_text(slider.XML.replace('<site name="day"/>', floor))
    train.redraw(moved / "data", tmp_path / "other", task=f"{moved}/dim.py:Dim")
    was_empty = depths(project / "data") == 0
    assert was_empty.mean() > 0.5
    np.testing.assert_allclose(depths(tmp_path / "other")[was_empty], 2, atol=1e-4)


def test_redraw_runs_no_file_that_only_the_dataset_names(project, tmp_path):
    data = shutil.copytree(project / "data", tmp_path / "data")
    (data / "extra.py").write_text("raise SystemExit('it ran')")
    origin = data / "meta/mjxsim.json"
    origin.write_text(json.dumps(json.loads(origin.read_text()) | {"task": f"{data}/extra.py:Dim"}))
    with pytest.raises(UserError, match="runs no code; give its task, Dim, with --task"):
        train.redraw(data, tmp_path / "copy")


def test_a_recording_for_offline_learning_that_is_stopped_keeps_its_episodes(tmp_path, monkeypatch):
    advance = mock.Mock(side_effect=[None, None, KeyboardInterrupt])
    monkeypatch.setattr("render.common.progress.Wait.count", advance)
    with pytest.raises(KeyboardInterrupt, match="The 3 finished episodes are a whole dataset"):
        train.record(slider.Guided(), tmp_path, 99, scene=slider.scene(), physics="mujoco", worlds=2)
    dataset = Dataset.open(tmp_path)
    assert (dataset.episodes, dataset.rows, dataset.worlds) == (3, 18, 1)
    for span in shards.covering(tmp_path, 0, dataset.rows):
        rows = shards.read(tmp_path, span)
        assert rows["age"].tolist() == list(range(6)) and rows["truncated"].tolist() == [False] * 5 + [True]
        after = np.concatenate([rows["obs/privileged"][1:], rows["final/privileged"][-1:]])
        np.testing.assert_allclose(rows["reward"], -4 * np.abs(after[:, 0] - after[:, 1]), atol=1e-6)
