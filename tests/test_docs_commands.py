"""The docs' shell blocks, run line by line as written, with flags added that keep training short."""

import functools
import json
import re
import shutil
from pathlib import Path

import arms
import imageio.v3 as iio
import imageio_ffmpeg
import mujoco
import numpy as np
import pytest
from commands import cli
from pages import PAGES, ROOT, blocks, follow, lines, words
from pictures import random_splats
from scipy.spatial import KDTree

import mjxsim
import render
import train
from mjxsim.scenes.room import room
from mjxsim.tools.placement import placement
from render.common.commands import parse
from render.tools.planes import find_planes
from train.replay import shards
from train.runs.logs import read_rows

RUN_HERE = ("tutorial.md", "training.md", "formats.md", "scans.md", "integrations.md")
# The bench takes minutes, and test_scale.py starts many processes.
OF_THE_ARM = r"--out arm|arm/scene|runs/lift|mjxsim deploy"  # the tutorial's lines
ONLY_PARSED = r"-m bench|^srun |--coordinator"


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_trained(folder, **expected):
    """The run has the settings `expected`, took each of its steps once, and was scored and filmed."""
    config = read_json(f"{folder}/config.json")
    assert {name: config[name] for name in expected} == expected
    per_iteration = config["worlds"] * config["rollout"]
    assert [row["step"] for row in read_rows(Path(folder))] == list(range(per_iteration, 192 + 1, per_iteration))
    scores = read_json(f"{folder}/eval.json")
    assert scores["episodes"] == 4 and not scores["blind"]
    _, *frames = imageio_ffmpeg.read_frames(f"{folder}/videos/final.mp4")
    assert frames[0] != frames[-1]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("train.scoring.report.EPISODES", 4)


def test_every_other_command_parses():
    others = [line for page in PAGES if page.name not in RUN_HERE for line in lines(page)]
    assert others
    for line in others:
        assert re.search(ONLY_PARSED, line), line
        assert parse(words(line)).func.__name__ in ("bench", "fit"), line


@pytest.mark.slow
def test_the_tutorial(cpu, data_dir, capsys):
    shutil.copytree(ROOT / "examples" / "tutorial", ".", dirs_exist_ok=True)
    shutil.copy(data_dir / "splats" / "plant.splat", ".")
    shutil.copy(data_dir / "kitchen" / "kitchen.spz", "phone.spz")
    follow(ROOT / "docs/tutorial.md", f"^(?!.*({OF_THE_ARM}))", **{"PATH/TO/mujoco_menagerie": data_dir / "robots"})
    assert 'file="/' not in Path("robot.xml").read_text()
    scene = mjxsim.load_scene("aligned.xml")
    heights = placement(scene.model, "plant")._replace(scale=1)(scene.splats["plant"].means)[:, 2]
    np.testing.assert_allclose([heights.min(), heights.max()], [0, 0.445], atol=0.01)
    printed = capsys.readouterr().out
    assert re.search(r"ok +parity", printed)

    assert iio.imread("plant.splat.preview.png").std() > 10
    floaters = int(re.search(r"--floaters removed ([\d,]+) of", printed)[1].replace(",", ""))
    assert len(render.load_splats("plant.spz")) == len(render.load_splats("plant.splat")) - floaters

    level = mjxsim.load_scene("level.xml")
    to_world = placement(level.model, "room")._replace(scale=1)
    floor = find_planes(level.splats["room"], 1)[0]
    np.testing.assert_allclose(to_world.rotation.apply(floor.normal), [0, 0, 1], atol=0.01)
    assert to_world(floor.point)[2] == pytest.approx(0, abs=0.01)

    sheet = iio.imread("check.png")
    plain, outlined = np.hsplit((sheet == [255, 0, 255]).all(-1), 2)
    assert sheet.std() > 10 and outlined.any() and not plain.any()
    assert_trained("runs/reach", task="reach", scene=str(Path("aligned.xml").resolve()))
    assert_trained("runs/navigate", task="navigate", scene=str(Path("drive.xml").resolve()))
    assert {"info/spl", "info/collided"} <= read_json("runs/navigate/eval.json").keys()


@pytest.mark.long
def test_the_tutorials_arm(cpu, tmp_path):
    """Up to `deploy`, which .ci/lerobot runs."""
    Path("level.xml").write_text('<mujoco><custom><text name="world:splat" data="room.ply"/></custom></mujoco>')
    render.save_splats("room.ply", room())
    urdf = arms.small_arm(tmp_path)
    cli("robot", urdf, "--out", "bare")
    train.record("reach", "dataset", 5, scene="bare/scene.xml", option={"real": True}, format="lerobot", robot="so")
    own = {"SO101/so101_new_calib.urdf": urdf, "X": 0.3, "Y": 0, "PATH/TO/dataset": "dataset"}
    follow(ROOT / "docs/tutorial.md", f"^(?!mjxsim deploy).*({OF_THE_ARM})", **own)
    assert_trained("runs/lift", task="lift", option=["real=true"])
    assert [joint["name"] for joint in read_json("policy/policy.json")["mapping"]["joints"]] == list(arms.MOTORS)
    deploys = [words(line) for line in lines(ROOT / "docs/tutorial.md") if line.startswith("mjxsim deploy")]
    assert deploys and all(parse(given).func.__name__ == "deploy" for given in deploys)


@pytest.mark.long
def test_scans(cpu):
    follow(ROOT / "docs/scans.md")
    assert mujoco.MjModel.from_xml_path("colliders.xml").ngeom > 10
    assert_trained("runs/lift", task="lift", option=["target=bottle,mug"])


@pytest.mark.long
def test_integrations(cpu):
    follow(ROOT / "docs/integrations.md", **{"examples/my_policy.py:act": f"{ROOT}/examples/my_policy.py:act"})
    varied = read_json("data/lift_varied/meta/info.json")
    assert varied["total_episodes"] == 8 and varied["features"]["observation.images.front"]["shape"] == [240, 320, 3]
    assert read_json("scores/mine/scores.json")["success_rate"] > 0.5


@pytest.mark.long
def test_training(cpu, monkeypatch):
    shutil.copy(ROOT / "mjxsim" / "scenes" / "tabletop.xml", "my_scene.xml")
    follow(ROOT / "docs/training.md")
    assert_trained("runs/lift", task="lift", algo="sac", scene=str(Path("my_scene.xml").resolve()))
    assert_trained("runs/reach-1", task="reach", algo="iql", data=str(Path("data/expert").resolve()))
    scores = read_json("scores.json")
    assert scores["blind"] and scores["episodes"] == 4
    assert iio.imread("curves.png").std() > 10

    exported = read_json("policy/policy.json")
    assert (exported["task"], exported["step"]) == ("lift", 192)
    assert_trained("runs/tuned", task="lift", scene="tabletop", init=str(Path("runs/lift").resolve()))
    monkeypatch.setattr(train, "fit", functools.partial(train.fit, physics="mujoco", worlds=4, steps=192))
    for page, shape in (("training.md", (4, 3)), ("networks.md", (1, 4))):
        found = {"__name__": "__main__"}
        exec("".join(blocks(ROOT / "docs" / page, "python")), found)
        assert found["action"].shape == shape and (np.abs(found["action"]) <= 1).all()
    assert read_json("small/policy.json")["inputs"].keys() == {"wrist", "proprio"}

    for folder, task, source in (("data/expert", "reach", "expert"), ("data/policy", "lift", "lift")):
        dataset = read_json(f"{folder}/dataset.json")
        assert (dataset["task"], dataset["source"], dataset["episodes"]) == (task, source, 4)
        spans = shards.covering(Path(folder), 0, dataset["rows"])
        actions = np.concatenate([shards.read(Path(folder), span)["action"] for span in spans])
        assert len(actions) == dataset["rows"] and np.abs(actions).max() <= 1 and actions.std() > 0.1
    assert read_json("data/expert/dataset.json")["success_rate"] > 0.5


@pytest.mark.slow
def test_formats(cpu, data_dir, capsys):
    render.save_splats("scan.ply", random_splats(100))
    shutil.copy(data_dir / "splats" / "formats" / "playbot8k.sog", "scan.sog")
    follow(ROOT / "docs/formats.md")
    assert 8000 < len(render.load_splats("small.spz")) <= len(render.load_splats("scan.ply")) == 8406
    assert re.search(r"^splats +100$", capsys.readouterr().out, re.MULTILINE)
    assert iio.imread("scan.ply.preview.png").std() > 10
    source, converted, pruned = map(render.load_splats, ("scan.sog", "scan.ply", "small.spz"))
    np.testing.assert_array_equal(converted.means, source.means)
    np.testing.assert_allclose(converted.sh, source.sh, atol=1e-6)
    assert KDTree(source.means).query(pruned.means)[0].max() < 1e-3  # .spz rounds positions
