"""A run, its export and a function get the same episodes, in the world that the run was trained in."""

import dataclasses
import json
import pickle
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import slider
from commands import cli

import mjxsim
import render
import train
from render.common.errors import UserError
from train.config import WorldConfig
from train.world import found_in, stored_in

pytestmark = pytest.mark.usefixtures("cpu")
TASK = """import slider

class Mine(slider.Slider):
    def __init__(self, fence: float = 9.0):
        super().__init__("cartpole", fence)
"""
FLOOR = '<geom type="plane" size="9 9 1" pos="0 0 -0.5" contype="1"/>'
FEET = "".join(f'<geom type="box" size=".01 .01 .11" pos="{x / 100} 0 -0.4" conaffinity="1"/>' for x in range(70))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A run in a scene and with an option that are not its task's own, and its export."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "mine.py").write_text(TASK)
    (folder / "scene.xml").write_text(slider.XML)
    flags = dict(scene=folder / "scene.xml", option={"fence": 0.001}, worlds=4, steps=32, seed=3, physics="mjx")
    train.fit(f"{folder}/mine.py:Mine", out=folder / "run", **flags).export(folder / "export")
    return folder


@pytest.mark.slow
def test_a_run_and_its_export_get_one_report(project, tmp_path):
    moved = shutil.copytree(project, tmp_path / "moved")
    expected = json.loads((moved / "run/eval.json").read_text())
    assert expected["episode_length"] < 6  # The option ends some episodes early.
    assert train.open_run(moved / "run").evaluate() == expected
    for name in ("run", "export"):
        scores = train.score(moved / name, f"{moved}/mine.py:Mine", out=tmp_path / name, videos=1)
        assert scores.pop("folder") and scores.keys() == expected.keys()
        for key, value in scores.items():
            assert value == pytest.approx(expected[key], abs=1e-4), key
        assert len(list((tmp_path / name / "failures").iterdir())) == 1
    assert str(project) not in (project / "export/policy.json").read_text()


@pytest.mark.slow
def test_an_export_is_not_scored_in_another_scene_unasked(project, tmp_path):
    export = shutil.copytree(project / "export", tmp_path / "export")
    options = dict(episodes=1, out=tmp_path / "scores", videos=0)
    with pytest.raises(UserError, match="runs no code; give its task, Mine, with --task"):
        train.score(export, **options)
    with pytest.raises(UserError, match=r"scene\.xml, is not here"):
        train.score(export, f"{project}/mine.py:Mine", **options)
    (tmp_path / "scene.xml").write_text(slider.XML.replace('kv="100"', 'kv="1"'))
    with pytest.raises(UserError, match="is not the scene that"):
        train.score(export, f"{project}/mine.py:Mine", **options)
    with pytest.warns(UserWarning, match="the scene is not as it was"):
        assert train.score(export, f"{project}/mine.py:Mine", scene=tmp_path / "scene.xml", **options)["episodes"] == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the scene")
def test_a_runs_engine_is_not_reused_in_a_scene_where_it_is_not_exact(project, tmp_path):
    (tmp_path / "other.xml").write_text(slider.XML.replace("<option ", '<option iterations="2" '))
    assert train.open_run(project / "run", scene=project / "scene.xml").env.sim.physics == "mjx"
    assert train.open_run(project / "run", scene=tmp_path / "other.xml").env.sim.physics == "mujoco"
    assert train.open_run(project / "run", scene=tmp_path / "other.xml", physics="mjx").env.sim.physics == "mjx"


@pytest.mark.slow
def test_a_run_that_is_recorded_through_another_camera_still_acts_on_its_own(project, tmp_path):
    run = train.open_run(project / "run")
    for name, views in (("own", {}), ("other", {"cameras": ["side"], "size": (24, 12)})):
        train.record(run, tmp_path / name, 1, format="lerobot", **views)
    own, other = (pq.read_table(tmp_path / name / "data/chunk-000/file-000.parquet") for name in ("own", "other"))
    assert own.to_pydict() == other.to_pydict()
    features = json.loads((tmp_path / "other/meta/info.json").read_text())["features"]
    videos = {name: feature["shape"] for name, feature in features.items() if feature["dtype"] == "video"}
    assert videos == {"observation.images.side": [12, 24, 3]}


@pytest.mark.parametrize("files", [("policy.json", "policy.onnx"), ("policy.onnx",), ()])
def test_nothing_in_a_policys_folder_is_unpickled_when_the_task_is_named(tmp_path, files):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    for name in files:
        (tmp_path / name).write_text("{}")
    (tmp_path / "config.json").write_text(json.dumps({"format": 2, "option": [], "network": "network.pkl:Encoder"}))
    (tmp_path / "network.pkl").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(UserError, match="not a whole export" if files else "whose network is code"):
        train.score(tmp_path, "cartpole", 1, out=tmp_path / "scores")
    assert not (tmp_path / "marker").exists()


def test_json_never_replaces_anything_but_scores(tmp_path):
    (tmp_path / "meta.json").write_text('{"means": []}')
    with pytest.raises(UserError, match="holds something other than scores"):
        cli("train", "eval", "run", "--json", str(tmp_path / "meta.json"))


def test_a_world_holds_no_path_of_this_machine(tmp_path):
    options = (f"robot={tmp_path}/go2.xml", "size=3")
    world = WorldConfig("/home/alice/task.py:Mine", f"{tmp_path}/scenes/a.xml", options)
    stored = stored_in(world, tmp_path / "data")
    assert stored == WorldConfig("task.py:Mine", "../scenes/a.xml", ("robot=$HERE/../go2.xml", "size=3"))
    assert found_in(stored, tmp_path / "data") == dataclasses.replace(world, task="task.py:Mine")
    assert stored_in(dataclasses.replace(world, scene="/srv/alice/a.xml"), tmp_path).scene == "a.xml"


@pytest.mark.slow
def test_lost_contacts_are_never_scored_recorded_or_learned_from(tmp_path):
    crowded = tmp_path / "scene.xml"
    crowded.write_text(
        slider.XML.replace('<site name="day"/>', FLOOR).replace('<geom name="puck"', f'{FEET}<geom name="puck"')
    )
    task = slider.Guided()
    task.look = lambda key: render.Look()
    env = mjxsim.make(task, 1, crowded)
    _, step = env.act(env.reset(np.zeros(2, np.uint32))[0], np.zeros((1, 1)))
    assert step.info["contact_overflow"][0] and step.info["invalid"][0]
    for work in (
        lambda out: train.score(lambda obs: np.zeros(1), task, 1, out=out, scene=crowded),
        lambda out: train.record(task, out, 1, scene=crowded),
    ):
        with pytest.raises(UserError, match="no room for some contacts; raise nconmax"):
            work(tmp_path / "out")
    with pytest.raises(UserError, match=r"cannot learn.*no room for some contacts"), pytest.warns(UserWarning):
        train.fit(task, scene=crowded, worlds=2, steps=64, out=tmp_path / "run")
