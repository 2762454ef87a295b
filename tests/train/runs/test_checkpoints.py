"""Checkpoints on disk: retention, damage and newer formats."""

import json

import numpy as np
import pytest

from train.config import Config
from train.runs import checkpoints
from train.runs.schema import Checkpoint, Manifest
from train.runs.stored import StoredRun

MANIFEST = Manifest(network="keypoints", learner="ppo", engine="mjx", devices=1)


def write(run, step):
    arrays = {"noise": np.random.default_rng(step).random(1000), "some/empty": np.zeros((2, 0))}
    checkpoints.write(run.checkpoints, Checkpoint(step, MANIFEST, arrays))


def edit_manifest(folder, **changes):
    path = folder / "manifest" / "metadata"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def flip_a_bit(folder):
    largest = max((path for path in folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data)


def empty_every_file(folder):
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(b"")


def names(run):
    return sorted(path.name.partition("-")[0] for path in run.checkpoints.iterdir())


@pytest.fixture
def saved(tmp_path):
    run = StoredRun(tmp_path, Config.of())
    write(run, 8)
    write(run, 16)
    return run


def test_the_last_two_are_kept_and_only_a_save_clears_unfinished_ones(saved):
    (saved.checkpoints / ".20.tmp").mkdir()
    assert checkpoints.load(saved).step == 16 and names(saved) == [".20.tmp", "16", "8"]
    write(saved, 100)
    assert names(saved) == ["100", "16"]
    write(saved, 108)
    assert names(saved) == ["100", "108"] and checkpoints.steps(saved.checkpoints) == [108, 100]


@pytest.mark.parametrize("damage", [flip_a_bit, empty_every_file, lambda folder: edit_manifest(folder, devices=3)])
def test_damage_is_set_aside(saved, damage):
    damage(saved.checkpoints / "16")
    with pytest.warns(UserWarning, match="16 is damaged"):
        assert checkpoints.load_for_resuming(saved).step == 8
    write(saved, 16)
    assert names(saved) == ["16", "16.damaged", "8"] and checkpoints.load(saved).step == 16


def test_a_kill_while_an_old_step_is_deleted_does_no_harm(saved):
    (saved.checkpoints / "4" / "arrays").mkdir(parents=True)
    assert checkpoints.load_for_resuming(saved).step == 16
    write(saved, 24)
    assert names(saved) == ["16", "24"]


@pytest.mark.filterwarnings("error:checkpoint")
def test_a_newer_format_asks_for_an_upgrade_and_is_left_alone(saved):
    edit_manifest(saved.checkpoints / "16", format=4)
    (saved.checkpoints / "16" / "arrays.npz").rename(saved.checkpoints / "16" / "laid_out_otherwise")
    with pytest.raises(ValueError, match=r"checkpoint format 4.*upgrade mjxsim"):
        checkpoints.load_for_resuming(saved)
    assert names(saved) == ["16", "8"]
