"""The docs' shell blocks, run line by line as written, with flags added that keep training short."""

import glob
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import parsers
from pages import PAGES, ROOT, blocks
from pictures import random_splats

import mjxsim
import render
from mjxsim.__main__ import _dispatch
from mjxsim.tools.placement import placement

RUN_HERE = ("tutorial.md", "training.md", "formats.md")
# .ci/run and .ci/installs set up and install. The bench takes minutes, and test_scale.py starts many processes.
SETS_UP = r"make |pip install|\.ci/|cp -r examples/tutorial"
ONLY_PARSED = r"-m bench|^srun |--coordinator"
SHORT = ["--physics", "mujoco", "--worlds", "4", "--steps", "192"]
SHORTER = {"record": ["--physics", "mujoco", "--episodes", "4"], "eval": ["--episodes", "4"], "plot": [], "export": []}


def lines(page):
    every = "".join(blocks(page, "sh")).splitlines()
    return [line for line in every if not re.search(SETS_UP, line)]


def words(line):
    """What follows `mjxsim` in the same command."""
    return shlex.split(re.sub(r"^(srun )?(python -m (mjxsim )?|mjxsim )", "", line), comments=True)


def follow(name, **stand_ins):
    for line in lines(ROOT / "docs" / name):
        given = [str(stand_ins.get(word, word)) for word in words(line)]
        given = [found for word in given for found in (sorted(glob.glob(word)) if "*" in word else [word])]
        if given[0] == "python":
            subprocess.run([sys.executable, *given[1:]], check=True)
        else:
            assert not _dispatch(given + (SHORTER.get(given[1], SHORT) if given[0] == "train" else [])), line


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("train.commands.train.EPISODES", 4)


def test_every_other_command_parses():
    others = [line for page in PAGES if page.name not in RUN_HERE for line in lines(page)]
    assert others and all(re.search(ONLY_PARSED, line) and parsers(*words(line), parse=True) for line in others)


@pytest.mark.slow
def test_the_tutorial(cpu, data_dir, capsys):
    shutil.copytree(ROOT / "examples" / "tutorial", ".", dirs_exist_ok=True)
    shutil.copy(data_dir / "splats" / "plant.splat", ".")
    shutil.copy(data_dir / "kitchen" / "kitchen.spz", ".")
    Path("room.xml").write_text(
        '<mujoco><worldbody><site name="room"/></worldbody>'
        '<custom><text name="room:splat" data="kitchen.spz"/></custom></mujoco>'
    )
    follow("tutorial.md", **{"PATH/TO/mujoco_menagerie": data_dir / "robots"})
    assert 'file="/' not in Path("robot.xml").read_text()
    scene = mjxsim.load_scene("aligned.xml")
    heights = placement(scene.model, "plant")._replace(scale=1)(scene.splats["plant"].means)[:, 2]
    np.testing.assert_allclose([heights.min(), heights.max()], [0, 0.445], atol=0.01)
    assert re.search(r"ok +parity", capsys.readouterr().out) and Path("runs/reach/videos/final.mp4").exists()


@pytest.mark.slow
def test_training(cpu):
    shutil.copy(ROOT / "mjxsim" / "scenes" / "tabletop.xml", "my_scene.xml")
    follow("training.md")
    exec("".join(blocks(ROOT / "docs" / "training.md", "python")), found := {})
    assert found["action"].shape == (1, 4) and json.loads(Path("scores.json").read_text())["blind"]
    assert json.loads(Path("data/expert/dataset.json").read_text())["success_rate"] > 0.5
    assert json.loads(Path("runs/reach-1/config.json").read_text())["algo"] == "iql"


@pytest.mark.slow
def test_formats(cpu, data_dir):
    render.save_splats("scan.ply", random_splats(100))
    shutil.copy(data_dir / "splats" / "formats" / "playbot8k.sog", "scan.sog")
    follow("formats.md")
    assert 8000 < len(render.load_splats("small.spz")) <= len(render.load_splats("scan.ply")) == 8406
