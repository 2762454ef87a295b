"""A run that is stopped in every way logs what an unbroken one logs."""

import json
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import slider
from commands import Stop, cli, stop, untimed
from tensorboardX.proto.event_pb2 import Event

from train.defaults import resumed
from train.runs import checkpoints
from train.runs.logs import read_rows
from train.runs.stored import StoredRun


def events(folder):
    (file,) = folder.glob("events.*")
    data, at = file.read_bytes(), 0
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        yield Event.FromString(data[at + 12 : at + 12 + length])
        at += length + 16


@pytest.mark.long
def test_kills_a_full_disk_and_damage_lose_nothing(train, run, tmp_path):
    folder, saved = tmp_path / "run", tmp_path / "run" / "checkpoints"
    resume = ["--out", folder, "--resume"]
    stop(train.start(*train.flags, "--save-every", 0, "--out", folder), signal.SIGKILL, (folder / "config.json").exists)
    assert not saved.exists()

    process = train.start(*resume)
    while not (len(read_rows(folder)) > 4 and list(saved.glob("*tmp"))):  # in the middle of saving
        assert process.poll() is None, process.stdout.read()
    with pytest.raises(ValueError, match="another process"):
        cli("train", *resume)
    stop(process, signal.SIGKILL, lambda: True)

    # A limit on the size of files stands in for a full disk.
    limit = "import resource as r, runpy; r.setrlimit(r.RLIMIT_FSIZE, (30000, 30000));"
    limit += "runpy.run_module('train', run_name='__main__')"
    full = subprocess.run(
        [sys.executable, "-c", limit, *map(str, resume)], env=train.environment, capture_output=True, text=True
    )
    assert full.returncode == 2 and "--resume" in full.stderr.splitlines()[-1] and "Traceback" not in full.stderr

    process = train.start(*resume)
    said = stop(process, signal.SIGINT, lambda: len(read_rows(folder)) > 20)
    newest = checkpoints.steps(saved)[0]
    assert process.returncode == 130 and f"saved step {newest}" in said and read_rows(folder)[-1]["step"] == newest

    largest = max((p for p in (saved / str(newest)).rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data)
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"step": 1')
    said = train.start(*resume).communicate()[0]
    assert "is damaged" in said and f"resuming from step {newest - 512}" in said and "finished" in said

    assert untimed(folder) == untimed(run)
    assert (folder / "eval.json").read_text() == (run / "eval.json").read_text()
    logged = [(event.step, value.tag) for event in events(folder) for value in event.summary.value]
    assert logged == [(row["step"], name) for row in read_rows(folder) for name in row if name != "step"]


def test_changes_are_refused(train, run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    config, before = json.loads((folder / "config.json").read_text()), (folder / "metrics.jsonl").read_bytes()
    config["folder"] = str(folder)
    (tmp_path / "scene.xml").write_text(train.scene.read_text().replace('mass="1"', 'mass="1.1"'))
    (tmp_path / "task.py").write_text(train.task.read_text() + "    substeps = 10\n")
    for change, flags, words in (
        ({}, ["--seed", "3"], "--seed was 0"),
        ({}, ["--scene", str(tmp_path / "scene.xml")], "the scene changed"),
        ({"task": f"{tmp_path / 'task.py'}:Mine"}, [], "the task changed .*task.py is the task as it was"),
        ({}, ["--task", f"{train.task}:Other"], "--task was"),
        ({"format": 99}, [], "run format 99"),
    ):
        (folder / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(ValueError, match=words):
            cli("train", "--out", str(folder), "--resume", *flags)
        assert json.loads((folder / "config.json").read_text()) == config | change
    (folder / "config.json").write_text(json.dumps(config))
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(ValueError, match="would erase the logs"):
        cli("train", "--out", str(folder), "--resume")
    assert (folder / "metrics.jsonl").read_bytes() == before


def test_a_run_keeps_the_engine_that_it_got(run):
    config = StoredRun.open(run).config
    assert config.world.physics == "mjx"
    in_c = config.replace(physics="mujoco")
    assert resumed(in_c, {}) == resumed(in_c, {"physics": "auto"}) == in_c
    with pytest.raises(ValueError, match="--physics was 'mujoco'"):
        resumed(in_c, {"physics": "mjx"})


@pytest.mark.slow
def test_a_run_that_was_killed_at_once_keeps_the_engine_that_was_asked_for(run, tmp_path):
    shutil.copy(run / "config.json", tmp_path)
    with mock.patch.object(StoredRun, "claim", side_effect=Stop), pytest.raises(Stop):
        cli("train", "--out", tmp_path, "--resume")
    assert StoredRun.open(tmp_path).config.world.physics == "mjx"


@pytest.mark.slow
def test_a_project_can_move(train, run, tmp_path, capsys):
    def project(name):
        """A copy of the run, which says that it was trained beside its task and scene in the folder "first"."""
        folder = shutil.copytree(run, tmp_path / name / "runs" / "a")
        there = {"task": f"{tmp_path}/first/my_task.py:Mine", "scene": f"{tmp_path}/first/scene.xml"}
        config = json.loads((run / "config.json").read_text()) | there | {"folder": f"{tmp_path}/first/runs/a"}
        (folder / "config.json").write_text(json.dumps(config))
        return folder, [shutil.copy(file, tmp_path / name) for file in (train.task, train.scene)]

    (_, originals), (folder, (task, scene)) = project("first"), project("second")
    config = StoredRun.open(folder).config
    assert (config.world.task, config.world.scene) == (f"{task}:Mine", scene)
    assert StoredRun.open(shutil.copytree(folder, tmp_path / "alone" / "a" / "b")).config.world.scene == originals[1]

    Path(task).write_text(train.task.read_text() + "    substeps = 20\n")
    with pytest.raises(ValueError, match=r"the task changed.*--task"):
        cli("train", "export", str(folder), "--out", str(tmp_path / "policy"))
    for file in (task, originals[0]):
        Path(file).unlink()
    with pytest.raises(ValueError, match=r"my_task.py is gone.*--task"):
        cli("train", "eval", str(folder))
    cli("train", "--out", str(folder), "--resume", "--task", f"{folder}/task.py:Mine")
    assert "has taken all its steps" in capsys.readouterr().out and StoredRun.open(folder).config.world.task.endswith(
        "a/task.py:Mine"
    )
    assert (folder / "eval.json").read_text() == (run / "eval.json").read_text()


def test_a_mistake_leaves_no_run_behind(tmp_path):
    with pytest.raises(ValueError, match="no such scene"):
        cli("train", "--scene", "gone.xml", "--out", str(tmp_path / "run"))
    assert not list(tmp_path.iterdir())


def test_a_task_file_as_users_write_it(tmp_path):
    (tmp_path / "scene.xml").write_text(slider.XML)
    (tmp_path / "beside_the_task.py").write_text("from slider import Slider")
    (tmp_path / "task.py").write_text(
        "import beside_the_task\n"
        "class Mine(beside_the_task.Slider):\n"
        "    training = {'steps': 1e3}\n"
        "    def __init__(self, fence): super().__init__('scene.xml', fence + 1)\n"
        "    def evaluate(self, *arguments): return 0.0, False, {}, arguments[-1]\n"
    )
    with pytest.raises(ValueError, match=r'info\["success"\]'):
        cli("train", "--task", f"{tmp_path / 'task.py'}:Mine", "--option", "fence=0.5", "--out", str(tmp_path / "run"))
    assert not (tmp_path / "run").exists()
