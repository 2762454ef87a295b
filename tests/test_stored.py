"""What a release stored opens whole in every later one. Only ever add to stored/.

format-1.zip              finished PPO and DQN runs, a recording, and the runs' actions
format-1-interrupted.zip  reach with PPO and cartpole with SAC and --memmap, both stopped by SIGTERM; an export of the
                          SAC run; and the names and shapes of TD3's optimiser
format-2.zip              cartpole with TD3 on physics="mujoco", stopped by SIGTERM
format-2-networks.zip     config.json of format 2, with pickled tasks: reach with a CNN, memory, --image-size and
                          --normalize, with its export; cartpole with SAC, --atoms, final observations and best.npz;
                          and a recording of format 2. Its expected.npz has their policies' actions.
format-3.zip              reach with PPO and a pickled task, stopped halfway
format-3-scenes.zip       config.json of format 3: cartpole in two scenes, with --stop-at, stopped halfway
exchange-1.zip            a LeRobot dataset of reach with vary=true, and the scores of a cartpole that is left alone
exchange-2.zip            such a dataset of format 2, which names the model's parts
exchange-3.zip            such a dataset of format 3, with the task's memory; a recording of whole episodes; and an
                          export that names its scene, which lies beside it, with its scores

Each expected.json was recorded by the code that wrote the runs. It has their greedy actions, some of their arrays, the
norms of their parameters and optimisers, and the rows that that code logged when it resumed them.
"""

import dataclasses
import io
import json
import zipfile
from pathlib import Path

import imageio_ffmpeg
import jax
import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
from commands import untimed

import mjxsim
from bench.measure import psnr
from render import renderer
from render.backends import protocol
from render.maths import constants
from render.scene.cloud import pack_originals
from train import open_run, redraw, score
from train.config import Config
from train.fit import train as train_to_the_end
from train.loop import checkpointing
from train.loop.build import prepare
from train.loop.video import Videos
from train.networks import actor_inputs
from train.policy import Policy
from train.replay.buffer import ReplayBuffer
from train.runs import checkpoints, migrations, objects, schema
from train.runs.logs import read_rows
from train.runs.stored import StoredRun

STORED = Path(__file__).parent / "stored"
DATASETS = ("exchange-1", "exchange-2", "exchange-3")
INTERRUPTED = {"reach": "format-1-interrupted", "sac": "format-1-interrupted", "td3": "format-2"}


@pytest.fixture
def stored_pictures(monkeypatch):
    """Formats 1 and 2 drew splats as gsplat does at the small size, with no antialiasing. So does this test."""
    default = protocol.quality
    as_gsplat = dict(coverage_samples=1, dilation=constants.DILATION, pixel_filter=0.0, min_alpha=constants.MIN_ALPHA)
    monkeypatch.setattr(protocol, "quality", lambda lod, side: dataclasses.replace(default(lod, side), **as_gsplat))
    monkeypatch.setattr(renderer, "pack_levels", pack_originals)


def unpack(archive, folder):
    zipfile.ZipFile(STORED / f"{archive}.zip").extractall(folder)


def interrupted_run(name, folder):
    unpack(INTERRUPTED[name], folder)
    return StoredRun.open(folder / name), json.loads((folder / "expected.json").read_text())[name]


def restore_whole(run, loop):
    """Restore, and check that every stored array was taken and that nothing else was."""
    stored = checkpoints.load(run).arrays
    step, progress = checkpointing.restore(run, loop)
    restored = schema.to_arrays(checkpointing.snapshot(progress, loop.save()))
    assert restored.keys() == stored.keys()
    for name, array in restored.items():
        np.testing.assert_array_equal(array, stored[name], err_msg=name, strict=True)
    assert step == read_rows(run.folder)[-1]["step"] and not run.changed(loop.envs)
    return progress


def acts(loop, progress):
    return Policy(progress.learner.params, loop.actor)(progress.scenes[0].obs)[0]


def assert_holds(arrays, expected):
    for name, values in expected["arrays"].items():
        np.testing.assert_array_equal(arrays[name], np.array(values, arrays[name].dtype), err_msg=name)
    for prefix, norm in expected["norms"].items():
        group = [np.ravel(array) for name, array in arrays.items() if f"{name}/".startswith(f"{prefix}/")]
        assert np.linalg.norm(np.concatenate(group).astype(float)) == pytest.approx(norm, rel=1e-9), prefix


def test_every_archive_is_tested():
    tested = {"format-1", "format-2-networks", "format-3", "format-3-scenes", *DATASETS, *INTERRUPTED.values()}
    assert {path.stem for path in STORED.iterdir()} == tested


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_run_of_format_1_opens_whole(cpu, tmp_path, algo):
    unpack("format-1", tmp_path)
    run = StoredRun.open(tmp_path / algo)
    expected = json.loads((tmp_path / "actions.json").read_text())[algo]
    loop = prepare(run.config)
    env = loop.env
    progress = restore_whole(run, loop)
    np.testing.assert_allclose(acts(loop, progress), np.clip(expected, -1, 1), atol=1e-5)
    # The stored worlds are those that the stored pictures show.
    again = env.reset(jax.random.key(0), progress.scenes[0].state, np.zeros(2, bool))[1]
    np.testing.assert_allclose(again["privileged"], progress.scenes[0].obs["privileged"], atol=1e-6)
    if algo == "dqn":
        recorded = ReplayBuffer(env, run.config.replace(data=str(tmp_path / "recording")), tmp_path).replay
        for replay in (loop._buffer.replay, recorded):
            assert np.any(replay.sample(np.random.default_rng(0), 4)[1].obs["side"])


@pytest.mark.parametrize("name", INTERRUPTED)
def test_stored_arrays_are_read_under_todays_names(tmp_path, name):
    run, expected = interrupted_run(name, tmp_path)
    checkpoint = checkpoints.load(run)
    assert checkpoint.step == expected["step"]
    assert checkpoint.manifest == schema.Manifest(
        "keypoints", run.config.learner.algo, run.config.world.physics, devices=2
    )
    assert_holds(checkpoint.arrays, expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the run had 2 devices")
@pytest.mark.parametrize("name", INTERRUPTED)
def test_an_interrupted_run_opens_whole_and_goes_on_as_it_would_have(cpu, stored_pictures, tmp_path, name):
    run, expected = interrupted_run(name, tmp_path)
    loop = prepare(run.config)
    progress = restore_whole(run, loop)
    np.testing.assert_allclose(acts(loop, progress), np.clip(expected["greedy"], -1, 1), atol=1e-5)

    train_to_the_end(run, loop, began=0.0, videos=Videos(loop.env))
    # The rows follow from pictures, and the stored runs' were drawn from levels of detail that are gone.
    tolerance = {"reach": 1e-2, "sac": 3e-3, "td3": 1e-3}[name]
    for row, expected_row in zip(untimed(run.folder), expected["rows"], strict=True):
        for key, value in expected_row.items():
            # One less a ratio near 1, so it magnifies any difference.
            is_magnified = (name, key) == ("reach", "train/explained_variance")
            assert row[key] == pytest.approx(value, rel=2e-2 if is_magnified else tolerance, abs=1e-5), key
    assert checkpoints.steps(run.checkpoints) == [32, 16]
    assert json.loads((run.checkpoints / "32" / "manifest" / "metadata").read_text())["format"] == schema.FORMAT
    restore_whole(run, loop)


@pytest.mark.slow
def test_a_run_of_format_3_opens_whole_and_goes_on_as_it_would_have(cpu, tmp_path):
    unpack("format-3", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    run = StoredRun.open(tmp_path / "reach")
    loop = prepare(run.config, objects=objects.load(run.folder, run.config.flags, {}))
    np.testing.assert_allclose(acts(loop, restore_whole(run, loop)), expected["greedy"], atol=1e-5)
    assert_goes_on_as(expected["rows"], run, loop)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the run had 2 devices")
def test_a_run_in_two_scenes_opens_whole_and_goes_on_as_it_would_have(cpu, tmp_path):
    unpack("format-3-scenes", tmp_path)
    run = StoredRun.open(tmp_path / "run")
    assert run.config.world.other_scenes == ("cartpole",) and run.config.learner.stop_at == 1
    loop = prepare(run.config)
    assert len(restore_whole(run, loop).scenes) == 2
    assert_goes_on_as(json.loads((tmp_path / "expected.json").read_text())["rows"], run, loop)


def assert_goes_on_as(rows, run, loop):
    train_to_the_end(run, loop, began=0.0, videos=Videos(*loop.envs))
    for row, expected_row in zip(read_rows(run.folder), rows, strict=True):
        for key, value in expected_row.items():
            # A small difference of two policies, which moves by 0.2% between XLA's code for AVX2 and for AVX-512.
            is_magnified = key == "train/ppo_kl"
            assert row[key] == pytest.approx(value, rel=1e-2 if is_magnified else 1e-3, abs=1e-5), key


@pytest.mark.parametrize(
    "name",
    [
        "mjxsim.env_state.EnvState",
        "mjxsim.episodes.EnvSpec",
        "mjxsim.scans.boxes.Box",
        "mjxsim.scans.routes.Routes",
        "mjxsim.tasks.arm.Arm",
        "mjxsim.tasks.drive.DifferentialDrive",
        "mjxsim.tasks.motions.Translation",
    ],
)
def test_a_pickle_of_format_2_finds_a_class_that_has_moved(name):
    module, _, kind = name.rpartition(".")
    assert migrations.Unpickler(io.BytesIO(f"c{module}\n{kind}\n.".encode())).load().__name__ == kind


def test_td3s_optimiser_of_format_1_migrates_to_what_format_2_stores(tmp_path):
    unpack("format-1-interrupted", tmp_path)
    shapes = json.loads((tmp_path / "td3-optimizer.json").read_text())
    migrated = {migrations.format_2_name(path): tuple(shape) for path, shape in shapes.items()}
    arrays = checkpoints.load(interrupted_run("td3", tmp_path)[0]).arrays
    assert migrated == {name: x.shape for name, x in arrays.items() if name.startswith(("optimizer/", "target/"))}


def test_an_export_of_format_1_acts_as_its_run_does(tmp_path):
    run, expected = interrupted_run("sac", tmp_path)
    arrays = checkpoints.load(run).arrays
    obs = {name.removeprefix("observation/"): x for name, x in arrays.items() if name.startswith("observation/")}
    about = json.loads((tmp_path / "export" / "policy.json").read_text())
    assert about["inputs"].keys() == actor_inputs(obs).keys() and about["step"] == expected["step"]
    session = onnxruntime.InferenceSession(tmp_path / "export" / "policy.onnx")
    np.testing.assert_allclose(session.run(None, actor_inputs(obs))[0], expected["greedy"], atol=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the run had 2 devices")
@pytest.mark.parametrize("name", ["reach", "sac"])
def test_a_run_from_python_with_other_networks_opens_whole(cpu, tmp_path, name):
    unpack("format-2-networks", tmp_path)
    expected = np.load(tmp_path / "expected.npz")
    run = StoredRun.open(tmp_path / name)
    given = objects.load(run.folder, run.config.flags, {})
    task = {"reach": mjxsim.tasks.Reach(size=32, motion="pose"), "sac": mjxsim.tasks.Cartpole()}[name]
    task.max_steps = 6
    assert type(given["task"]) is type(task) and vars(given["task"]) == vars(task)
    loop = prepare(run.config, objects=given)
    env = loop.env
    learner, (worlds,) = restore_whole(run, loop)
    action, _ = Policy(learner.params, loop.actor)(worlds.obs, worlds.carry)
    np.testing.assert_allclose(action, expected[name], atol=1e-5)

    if name == "reach":
        session = onnxruntime.InferenceSession(tmp_path / "export" / "policy.onnx")
        inputs = jax.device_get(actor_inputs(worlds.obs) | {"carry": worlds.carry})
        np.testing.assert_allclose(session.run(["action"], inputs)[0], expected[name], atol=1e-5)
    else:
        best = open_run(run.folder, checkpoint="best").policy()
        np.testing.assert_allclose(best(worlds.obs)[0], expected["best"], atol=1e-5)
        recorded = ReplayBuffer(env, run.config.replace(data=str(tmp_path / "recording")), tmp_path).replay
        for replay in (loop._buffer.replay, recorded):
            positions = np.arange(replay.ring.oldest, replay.ring.written)
            truncated = replay.ring.take(positions)["truncated"]
            np.testing.assert_array_equal(replay._finals.holds(positions), truncated)
            assert replay.rows(positions)["final/side"][truncated].std() > 1


@pytest.mark.slow
@pytest.mark.parametrize("archive", DATASETS)
def test_a_lerobot_dataset_is_drawn_again_as_it_was(cpu, request, tmp_path, archive):
    if archive != "exchange-3":
        request.getfixturevalue("stored_pictures")
    unpack(archive, tmp_path)
    assert redraw(tmp_path / "dataset", tmp_path / "again") == 2
    video = "videos/observation.images.wrist/chunk-000/file-001.mp4"
    stored, again = (
        list(imageio_ffmpeg.read_frames(str(tmp_path / name / video)))[1:] for name in ("dataset", "again")
    )
    assert psnr(*(np.frombuffer(b"".join(frames), np.uint8) for frames in (stored, again))) > 33
    table = "data/chunk-000/file-001.parquet"
    assert (
        pq.read_table(tmp_path / "again" / table).to_pydict() == pq.read_table(tmp_path / "dataset" / table).to_pydict()
    )


@pytest.mark.slow
def test_scores_go_on_and_their_episodes_are_still_the_same(cpu, tmp_path):
    def still(obs):
        return np.zeros(1)

    unpack("exchange-1", tmp_path)
    path = tmp_path / "scores" / "episodes.jsonl"
    first, second = path.read_text().splitlines()
    path.write_text(f"{first}\n{second[:20]}")  # as a kill may leave it
    assert (
        score(still, "cartpole", 2, out=tmp_path / "scores", resume=True, videos=0, physics="mujoco")["episodes"] == 2
    )
    assert json.loads(path.read_text().splitlines()[1]) == pytest.approx(json.loads(second), abs=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*(was recorded with|is not as it was)")
def test_an_export_finds_its_scene_and_a_recording_of_whole_episodes_is_learned_from(cpu, tmp_path):
    unpack("exchange-3", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    scores = score(tmp_path / "export", episodes=4, out=tmp_path / "scores", videos=0)
    assert (scores["episode_length"], scores["reward"]) == (15.75, pytest.approx(expected["reward"], rel=1e-2))

    config = Config.of(algo="iql", option=("size=16",), data=str(tmp_path / "recording"))
    env = mjxsim.make(mjxsim.tasks.Reach(size=16), 1, physics="mujoco")
    replay = ReplayBuffer(env, config, tmp_path).replay
    assert replay.ring.written == 24 and replay._finals.holds(np.arange(24)).tolist() == [False] * 23 + [True]


@pytest.mark.slow
def test_an_export_that_names_no_scene_is_scored_in_its_tasks_own(cpu, tmp_path):
    unpack("format-1-interrupted", tmp_path)
    with pytest.warns(UserWarning, match="too old to name its scene; it is scored in cartpole"):
        assert score(tmp_path / "export", episodes=1, out=tmp_path / "scores", videos=0)["step"] == 16
