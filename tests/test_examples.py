"""The examples, run as the docs say."""

import os
import re
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import jax
import numpy as np
import pytest
from commands import serving, succeeds

import mjxsim
from bench.measure import psnr

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = [pytest.mark.usefixtures("cpu"), pytest.mark.slow]


def optimised():
    """These run for longer than they compile."""
    return os.environ | {"XLA_FLAGS": ""}


def example(name, *arguments, **options):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True, env=optimised(), **options)


@pytest.mark.long
def test_a_policy_learns_to_lift_and_does_so_in_plain_mujoco(tmp_path):
    flags = ["--task", "lift", "--algo", "ppo", "--steps", 12_000, "--physics", "mujoco", "--frame-stack", 2]
    said = succeeds("train", *flags, "--out", tmp_path / "run", env=optimised())
    assert float(re.search(r"success (\S+)% over", said)[1]) >= 80
    succeeds("train", "export", tmp_path / "run", "--out", tmp_path / "policy")
    said = example("drive_mujoco.py", tmp_path / "policy")
    assert int(re.search(r"rose (\S+) mm", said)[1]) >= 100
    with serving(tmp_path / "policy") as url:
        assert example("drive_mujoco.py", url) == said


@pytest.mark.long
def test_the_three_pictures_are_those_in_the_docs(data_dir, tmp_path):
    example("true_picture.py", data_dir / "splats/plant.splat", tmp_path / "new.png")
    assert psnr(iio.imread(tmp_path / "new.png"), iio.imread(EXAMPLES.parent / "docs/images/true_picture.png")) > 35


@pytest.mark.long
def test_the_gallery_is_the_one_in_the_docs(tmp_path):
    example("gallery.py", tmp_path)
    published = iio.imread(EXAMPLES.parent / "docs" / "images" / "gallery.jpg")
    assert psnr(iio.imread(tmp_path / "gallery.jpg"), published) > 30


@pytest.mark.long
def test_gradients_find_the_camera():
    before, after = map(float, re.findall(r"(\S+) mm", example("recover_camera_pose.py")))
    assert after < before / 5


def test_the_quadruped_stands_on_the_floor_and_sees_at_every_fifth_step():
    env = mjxsim.make(f"{EXAMPLES / 'walk.py'}:Walk", 4)
    state, obs = env.reset(jax.random.key(0))
    changed = []
    for _ in range(30):
        state, step = env.step(state, np.zeros((4, 12)))
        changed.append((step.obs["head"] != obs["head"]).any())
        obs = step.obs
    assert np.flatnonzero(changed)[:2].tolist() == [4, 9]
    assert not step.info["fallen"].any()
    command = obs["proprio"][:, :3]
    asks_for_little = (np.linalg.norm(command[:, :2], axis=1) < 0.15) & (np.abs(command[:, 2]) < 0.25)
    np.testing.assert_array_equal(step.info["success"], asks_for_little)
    assert not asks_for_little.all()
    np.testing.assert_allclose(step.obs["privileged"][:, -4:], 0, atol=0.01)  # the feet's heights


@pytest.mark.long
@pytest.mark.parametrize(("name", "library"), [("sb3", "stable_baselines3"), ("rsl_rl", "rsl_rl"), ("brax", "brax")])
@pytest.mark.peers
def test_other_trainers_learn_to_reach(name, library, request):
    request.getfixturevalue(library)
    assert len((EXAMPLES / "trainers" / f"with_{name}.py").read_text().splitlines()) < 30
    assert int(re.search(r"success (\d+)%", example(f"trainers/with_{name}.py"))[1]) >= 80


def test_a_scan_stands_behind_playgrounds_cartpole(mujoco_playground, tmp_path):
    example("borrow_renderer.py", tmp_path / "out.png")
    first, *_, last = np.hsplit(iio.imread(tmp_path / "out.png").astype(int), 4)
    red, green, blue = first.transpose(2, 0, 1)
    assert ((green > red + 15) & (green > blue + 5)).mean() > 0.05  # the room's walls
    assert 0.002 < (np.abs(first - last).max(2) > 30).mean() < 0.2  # the carts, pushed apart
