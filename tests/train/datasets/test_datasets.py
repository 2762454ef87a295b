"""LeRobot datasets: what is written, against the simulator and against LeRobot itself."""

import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import imageio_ffmpeg
import jax
import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import slider
from commands import stop, succeeds
from hypothesis import given, settings, strategies
from pictures import plain_splats

import mjxsim
import train
from bench.measure import psnr
from render.common.errors import UserError
from render.common.files import is_free
from train.datasets.carrier import Carrier
from train.datasets.lerobot import LeRobotWriter, Reader
from train.datasets.lerobot_statistics import VectorStatistics
from train.datasets.origin import part_names, state_names
from train.datasets.recorder import STREAM
from train.loop.episodes import episode_keys
from train.world import prompt_for

pytestmark = pytest.mark.usefixtures("cpu")
TOP = "observation.images.top"
PROMPT = 'Schieb den "Puck" <nach> rechts, bitte schön'


def columns(folder, episode):
    table = pq.read_table(folder / f"data/chunk-000/file-{episode:03d}.parquet")
    return {name: np.array(column) for name, column in table.to_pydict().items()}


def frames(folder, episode, key=TOP):
    about, *pictures = imageio_ffmpeg.read_frames(str(folder / f"videos/{key}/chunk-000/file-{episode:03d}.mp4"))
    return np.array([np.frombuffer(picture, np.uint8).reshape(*about["size"][::-1], 3) for picture in pictures])


def meta(folder, name):
    return json.loads((folder / "meta" / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    options = dict(format="lerobot", scene=slider.scene(), physics="mujoco", worlds=2, prompt=PROMPT)
    assert train.record(slider.Guided(), folder, 5, **options)["episodes"] == 5
    return folder


def test_labels_are_the_experts_and_pictures_are_the_ones_that_it_saw(dataset):
    """Each episode is played again with the noisy actions, in a batch of another size."""
    env = mjxsim.make(slider.Guided(), 5, slider.scene(), physics="mujoco")
    state, obs = env.reset(episode_keys(STREAM, list(range(5))))
    episodes = [columns(dataset, episode) for episode in range(5)]
    pictures = np.array([frames(dataset, episode) for episode in range(5)])
    for time in range(6):
        row = {name: np.array([episode[name][time] for episode in episodes]) for name in episodes[0]}
        np.testing.assert_allclose(row["action"], env.expert(state)[:, 0], atol=1e-6)
        np.testing.assert_allclose(row["observation.state"], obs["proprio"][:, 0], atol=1e-6)
        np.testing.assert_allclose(row["sim.qpos"], state.sim.data.qpos, atol=1e-6)
        assert psnr(pictures[:, time], obs["top"]) > 27 and np.abs(row["sim.action"] - row["action"]).mean() > 0.05
        state, step = env.step(state, row["sim.action"][:, None])
        np.testing.assert_allclose(row["next.reward"], step.reward, atol=1e-5)
        obs = step.obs

    info = meta(dataset, "info")
    assert (info["fps"], info["total_frames"]) == (10, 30)
    assert info["features"]["sim.qpos"]["names"] == ["puck.0", "spot.0"]
    stats = meta(dataset, "stats")
    np.testing.assert_allclose(stats["action"]["std"], np.std([episode["action"] for episode in episodes]), rtol=1e-5)
    np.testing.assert_allclose(np.ravel(stats[TOP]["mean"]), pictures.mean((0, 1, 2, 3)) / 255, atol=0.01)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(strategies.lists(strategies.integers(1, 4000), min_size=1, max_size=8))
def test_statistics_do_not_depend_on_how_rows_come(lengths):
    rows = np.random.default_rng(0).normal([1e4, 0], [1, 5], (sum(lengths), 2))
    kept = VectorStatistics(2)
    for part in np.split(rows, np.cumsum(lengths)[:-1]):
        kept.add(part)
    summary = kept.summary()
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(summary[name], getattr(rows, name)(0), atol=1e-8)
    np.testing.assert_allclose(summary["q90"], np.quantile(rows, 0.9, axis=0), atol=0.5)


def test_successes_only_at_any_size_from_any_camera(tmp_path):
    options = dict(format="lerobot", scene=slider.scene(), physics="mujoco", worlds=2, noise=0)
    train.record(slider.Guided(), tmp_path, 4, successes_only=True, cameras=["side"], size=(51, 35), **options)
    assert all(columns(tmp_path, episode)["next.success"][-1] for episode in range(4))
    assert frames(tmp_path, 3, "observation.images.side").shape == (6, 35, 51, 3)
    assert meta(tmp_path, "info")["total_episodes"] == 4


def test_joints_without_names_are_told_apart():
    slides = "".join(f'<joint type="slide" axis="{axis}"/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
    xml = f'<mujoco><worldbody><body name="puck">{slides}<geom size="1"/></body></worldbody></mujoco>'
    assert state_names(mujoco.MjModel.from_xml_string(xml))["sim/qpos"] == ["puck.0", "puck 1.0", "puck 2.0"]


def test_no_entry_of_the_observation_is_written_over_another(dataset, tmp_path):
    reader = Reader(dataset)
    episode = next(iter(reader))
    episode.steps["obs/state"] = episode.steps["sim/qpos"]
    with pytest.raises(UserError, match=r"two entries .* observation\.state"):
        LeRobotWriter(tmp_path, reader.origin).add(episode)


def test_an_edited_prompt_is_read_and_a_second_is_refused(dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "copy")
    pq.write_table(pa.table({"task_index": [0], "__index_level_0__": ["Edited."]}), copy / "meta/tasks.parquet")
    assert Reader(dataset).origin.prompt == PROMPT and Reader(copy).origin.prompt == "Edited."
    pq.write_table(pa.table({"task_index": [0, 1], "task": ["Left.", "Right."]}), copy / "meta/tasks.parquet")
    with pytest.raises(UserError, match="has 2 tasks"):
        Reader(copy)


def test_a_changed_label_or_a_lost_column_is_found_before_any_drawing(dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "copy")
    file = copy / "data/chunk-000/file-004.parquet"
    table = pq.read_table(file)
    label = np.float32(table["action"][2].as_py()).tobytes()
    file.write_bytes(file.read_bytes().replace(label, np.float32(0.123).tobytes(), 1))
    with pytest.raises(UserError, match=r"episode 4 is missing or damaged.*checksum"):
        Reader(copy)
    pq.write_table(table.drop_columns("sim.qpos"), file)
    with pytest.raises(UserError, match="episode 4 is missing or damaged"):
        Reader(copy)


def test_a_first_episode_that_cannot_be_written_leaves_the_folder_free(dataset, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("train.datasets.lerobot._write_table", full_disk)
    with pytest.raises(OSError, match="No space"):
        train.redraw(dataset, tmp_path, task=slider.Guided(), scenes=slider.scene())
    assert is_free(tmp_path)
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos" / ".draft.tmp").touch()  # as a kill leaves it
    assert is_free(tmp_path)
    (tmp_path / "videos" / "mine.mp4").touch()
    assert not is_free(tmp_path)


def other_scene(old="", new=""):
    """Its bodies are in the other order, and its scan is green."""
    puck, spot = (slider.XML.index(f'<body name="{name}"') for name in ("puck", "spot"))
    end = slider.XML.index("</worldbody>")
    xml = slider.XML[:puck] + slider.XML[spot:end] + slider.XML[puck:spot] + slider.XML[end:]
    lawn = plain_splats([0, 0, -1], [3, 3, 0.01], (0, 0.8, 0))
    return mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(xml.replace(old, new)), {"world": lawn})


def test_the_same_demonstrations_in_other_scans_and_lights(dataset, tmp_path):
    scenes = [slider.scene(), other_scene()]
    assert train.redraw(dataset, tmp_path / "plain", scenes=scenes, task=slider.Guided()) == 10
    np.testing.assert_array_equal(frames(tmp_path / "plain", 8), frames(dataset, 4))
    for name in ("action", "observation.state", "sim.qpos"):
        np.testing.assert_array_equal(columns(tmp_path / "plain", 9)[name], columns(dataset, 4)[name])
    on_lawn = frames(tmp_path / "plain", 9).astype(int)
    assert (on_lawn[:, 0, 0, 1] > on_lawn[:, 0, 0, 0] + 100).all()
    for row in (on_lawn[:, 11], frames(dataset, 4)[:, 11].astype(int)):  # through the spot, whatever its colour is
        spots = np.abs(row - row[:, :1]).sum(2) > 60
        expected = 16 + 16 * columns(dataset, 4)["sim.qpos"][:, 1] / (1.5 * np.tan(np.radians(25)))
        np.testing.assert_allclose((spots * (np.arange(32) + 0.5)).sum(1) / spots.sum(1), expected, atol=1)

    assert train.redraw(tmp_path / "plain", tmp_path / "varied", scenes=scenes[:1], vary=2, task=slider.Guided()) == 20
    assert 10 < psnr(frames(tmp_path / "varied", 0), frames(tmp_path / "varied", 1)) < 35


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('name="spot" type', 'name="dot" type'), "same moving parts.*only one has 'dot'"),
        (('pos="0 -0.2 0"', 'pos="0 -0.3 0"'), "joint 'puck' is 0.100 m from where it was"),
    ],
)
def test_a_scene_in_which_the_motions_would_be_wrong_is_refused(dataset, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        train.redraw(dataset, tmp_path, scenes=[other_scene(*change)], task=slider.Guided())
    assert not list(tmp_path.iterdir())


def test_a_drawn_colour_goes_to_the_part_of_that_name_and_no_other(dataset):
    wall = '<geom name="wall" size="0.1" pos="0 0 -9" rgba="0 1 1 1"/><site name="day"/>'
    reader = Reader(dataset)
    episode = next(iter(reader))
    drawn = episode.conditions["physics/model/geom_rgba"][0]
    for change, expected in [
        (('rgba="1 0 0 1"', 'rgba="1 1 0 1"'), [[1, 1, 0, 1], drawn]),
        (('<site name="day"/>', wall), [[0, 1, 1, 1], [1, 0, 0, 1], drawn]),
    ]:
        shown = Carrier(reader.origin, other_scene(*change), "it")(episode)
        np.testing.assert_array_equal(shown.conditions["physics/model/geom_rgba"], expected)
    with pytest.warns(UserWarning, match="geom_rgba is left out, since it has no 'puck'"):
        Carrier(reader.origin, other_scene('geom name="puck"', 'geom name="disc"'), "it")(episode)


def test_a_drawn_material_is_found_by_name_and_a_drawn_size_is_never_dropped(dataset):
    def with_materials(*names):
        materials = "".join(f'<material name="{name}"/>' for name in names)
        return other_scene("<worldbody>", f"<asset>{materials}</asset><worldbody>")

    model = with_materials("oak", "steel").model
    defaults = {"geom_matid": model.geom_matid.tolist(), "geom_size": model.geom_size.tolist()}
    reader = Reader(dataset)
    origin = dataclasses.replace(reader.origin, parts=part_names(model), defaults=defaults)
    episode = next(iter(reader))._replace(conditions={"physics/model/geom_matid": np.array([-1, 0])})
    shown = Carrier(origin, with_materials("tin", "steel", "oak"), "it")(episode)
    assert shown.conditions["physics/model/geom_matid"].tolist() == [-1, 2]
    episode = episode._replace(conditions={"physics/model/geom_size": 2 * model.geom_size})
    with pytest.raises(UserError, match="geom_size, and it has no 'puck'"):
        Carrier(origin, other_scene('geom name="puck"', 'geom name="disc"'), "it")(episode)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"sim/qpos"', '"sim/qpoz"'),
        ("-0.2", "-0.3"),
        ('"width"', '"widht"'),
        ('"option": []', '"option": null'),
        ('"seconds_per_step": 0.1', '"seconds_per_step": 0.0'),
        ('"source"', '"sauce"'),
    ],
)
def test_damage_to_the_datasets_origin_is_named(dataset, tmp_path, old, new):
    file = shutil.copytree(dataset, tmp_path / "copy") / "meta/mjxsim.json"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UserError, match=r"mjxsim\.json: damaged"):
        Reader(tmp_path / "copy")


def test_ctrl_c_says_how_many_episodes_were_kept(dataset, tmp_path, monkeypatch):
    advance = mock.Mock(side_effect=[None, KeyboardInterrupt])
    monkeypatch.setattr("render.common.progress.Wait.count", advance)
    with pytest.raises(KeyboardInterrupt, match="The 2 finished episodes are a whole dataset"):
        train.redraw(dataset, tmp_path, task=slider.Guided(), scenes=slider.scene())
    assert Reader(tmp_path).episodes == 2


def test_a_prompt_that_is_not_utf_8_is_refused():
    with pytest.raises(UserError, match="is not UTF-8"):
        prompt_for(None, os.fsdecode("schön".encode("latin-1")))


@pytest.mark.long
def test_a_killed_recording_keeps_its_finished_episodes(tmp_path):
    flags = ["--task", "reach", "--physics", "mujoco", "--format", "lerobot", "--worlds", "1", "--episodes", "999"]
    line = [sys.executable, "-m", "train", "record", *flags, "--out", tmp_path / "killed"]
    process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    stop(process, signal.SIGKILL, (tmp_path / "killed/data/chunk-000/file-002.parquet").exists)
    kept = meta(tmp_path / "killed", "info")["total_episodes"]
    assert kept >= 2 and train.redraw(tmp_path / "killed", tmp_path / "again") == kept
    wrist = "observation.images.wrist"
    np.testing.assert_array_equal(frames(tmp_path / "again", 1, wrist), frames(tmp_path / "killed", 1, wrist))
    assert meta(tmp_path / "again", "info")["features"]["action"]["names"] == ["velocity.0", "velocity.1", "velocity.2"]


def test_lerobot_opens_it(dataset, lerobot):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    theirs = LeRobotDataset("local/slider", dataset, delta_timestamps={"action": [0, 0.1]}, video_backend="pyav")
    assert (len(theirs), theirs.num_episodes, theirs.meta.camera_keys) == (30, 5, [TOP])
    for index in (0, 5, 15, 29):
        item = theirs[index]
        episode, time = divmod(index, 6)
        actions = columns(dataset, episode)["action"]
        np.testing.assert_allclose(item["action"].ravel(), actions[[time, min(time + 1, 5)]])
        assert item["task"] == PROMPT and item["action_is_pad"].tolist() == [False, time == 5]
        assert psnr(item[TOP].permute(1, 2, 0).numpy(), frames(dataset, episode)[time]) > 35


def test_lerobot_opens_one_whose_rate_is_not_whole(lerobot, tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    task = slider.Guided()
    task.substeps = 8
    train.record(task, tmp_path, 2, format="lerobot", scene=slider.scene(), physics="mujoco", worlds=2)
    theirs = LeRobotDataset("local/slider", tmp_path, delta_timestamps={"action": [0, 0.08]}, video_backend="pyav")
    assert theirs.fps == 12.5
    actions, pictures = columns(tmp_path, 1)["action"], frames(tmp_path, 1)
    for time in range(5):
        item = theirs[6 + time]
        np.testing.assert_allclose(item["action"].ravel(), actions[[time, time + 1]])
        assert psnr(item[TOP].permute(1, 2, 0).numpy(), pictures[time]) > 35


def test_lerobot_trains_act_on_it_and_scores_that_in_our_env(lerobot, tmp_path):
    train.record("reach", tmp_path / "data", 4, format="lerobot", physics="mujoco", size=(96, 64))
    policy = "type=act device=cpu push_to_hub=false pretrained_backbone_weights=null chunk_size=8 n_action_steps=4"
    flags = [f"--policy.{flag}" for flag in (*policy.split(), "dim_model=64", "dim_feedforward=64")]
    flags += ["--dataset.repo_id=local/reach", f"--dataset.root={tmp_path / 'data'}", "--dataset.video_backend=pyav"]
    flags += ["--steps=3", "--batch_size=4", "--num_workers=0", f"--output_dir={tmp_path / 'act'}"]
    succeeds("lerobot.scripts.lerobot_train", *flags)

    flags = [f"--policy.path={tmp_path / 'act/checkpoints/last/pretrained_model'}", f"--output_dir={tmp_path / 'eval'}"]
    flags += ["--env.discover_packages_path=mjxsim.adapters.lerobot_plugin", "--env.type=mjxsim", "--env.task=reach"]
    flags += ["--env.size=[96,64]", "--eval.n_episodes=2", "--eval.batch_size=2", "--eval.use_async_envs=false"]
    succeeds("lerobot.scripts.lerobot_eval", *flags)
    overall = json.loads((tmp_path / "eval/eval_info.json").read_text())["overall"]
    assert overall["n_episodes"] == 2 and np.isfinite(overall["avg_sum_reward"])
    assert all(Path(video).stat().st_size for video in overall["video_paths"])


def test_lerobot_merges_two_and_then_edits_them(dataset, lerobot, tmp_path):
    from lerobot.datasets import dataset_tools
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    def opened(folder):
        return LeRobotDataset("local/slider", folder, video_backend="pyav")

    dataset_tools.merge_datasets([opened(dataset), opened(dataset)], "local/slider", tmp_path / "merged")
    dataset_tools.delete_episodes(opened(tmp_path / "merged"), [0], tmp_path / "fewer", "local/slider")
    np.testing.assert_allclose(opened(tmp_path / "fewer")[53]["action"], columns(dataset, 4)["action"][5])


@pytest.mark.parametrize(("prompt", "told"), [(None, "Balance the pole."), ("Upright.", "Upright.")])
def test_lerobot_fails_a_policy_that_drops_the_pole_and_tells_it_the_prompt(lerobot, prompt, told):
    import torch
    from lerobot.envs.factory import make_env
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.pretrained import PreTrainedPolicy
    from lerobot.processor import PolicyProcessorPipeline
    from lerobot.scripts.lerobot_eval import eval_policy

    from mjxsim.adapters.lerobot_plugin import MjxsimEnv

    heard = set()

    class Shove(PreTrainedPolicy):
        config_class, name = ACTConfig, "shove"
        get_optim_params = reset = forward = predict_action_chunk = lambda self, *_: None

        def select_action(self, batch):
            heard.update(batch["task"])
            return torch.ones(len(batch["observation.state"]), 1)

    class Unchanged(PolicyProcessorPipeline):
        def __call__(self, value):
            return value

    (tasks,) = make_env(MjxsimEnv(task="cartpole", prompt=prompt), n_envs=2).values()
    scores = eval_policy(
        tasks[0], Shove(ACTConfig(device="cpu")), *[Unchanged(steps=[])] * 4, n_episodes=4, start_seed=0
    )
    assert scores["aggregated"]["pc_success"] == 0 and scores["aggregated"]["avg_sum_reward"] > 0 and heard == {told}


@pytest.mark.slow
def test_a_scenes_own_lights_are_not_overridden_by_those_that_episodes_drew(tmp_path):
    def lit(brightness):
        light = f'<light type="directional" diffuse="{brightness} {brightness} {brightness}"/><site name="day"/>'
        return mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(slider.XML.replace('<site name="day"/>', light)))

    class Dimmed(slider.Slider):
        expert = slider.Guided.expert

        def randomize(self, key, model):
            return model.replace(light_diffuse=model.light_diffuse * jax.random.uniform(key, maxval=0.1))

    train.record(Dimmed(), tmp_path / "dim", 1, format="lerobot", scene=lit(0.1), physics="mujoco")
    train.redraw(tmp_path / "dim", tmp_path / "both", scenes=[lit(0.1), lit(0.9)], task=Dimmed())
    np.testing.assert_array_equal(frames(tmp_path / "both", 0), frames(tmp_path / "dim", 0))
    assert frames(tmp_path / "both", 1).mean() > 1.05 * frames(tmp_path / "dim", 0).mean()
