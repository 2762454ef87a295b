"""The examples and the tutorial, run as the docs say."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from commands import succeeds

import mjxsim
from bench.measure import psnr
from mjxsim.tools.placement import placement

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = [pytest.mark.usefixtures("cpu"), pytest.mark.slow]


def optimised():
    """These run for longer than they compile."""
    return os.environ | {"XLA_FLAGS": ""}


def example(name, *arguments, **options):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True, env=optimised(), **options)


def test_a_policy_learns_to_lift_and_does_so_in_plain_mujoco(tmp_path):
    flags = ["--task", "lift", "--steps", 12_000, "--physics", "mujoco", "--frame-stack", 2]
    assert (
        float(
            re.search(
                r"success (\S+)% over",
                succeeds("train", *flags, "--out", tmp_path / "run", env=optimised()),
            )[1]
        )
        >= 80
    )
    succeeds("train", "export", tmp_path / "run", "--out", tmp_path / "policy")
    assert int(re.search(r"rose (\S+) mm", example("drive_mujoco.py", tmp_path / "policy"))[1]) >= 100


def test_the_gallery_is_the_one_in_the_docs(tmp_path):
    example("gallery.py", tmp_path)
    for name in ("gallery.jpg", "tabletop.jpg"):
        assert psnr(iio.imread(tmp_path / name), iio.imread(EXAMPLES.parent / "docs" / "images" / name)) > 30


def test_gradients_find_the_camera():
    before, after = map(float, re.findall(r"(\S+) mm", example("recover_camera_pose.py")))
    assert after < before / 5


def test_the_tutorial_stands_the_plant_on_the_table(data_dir, tmp_path):
    folder = shutil.copytree(EXAMPLES / "tutorial", tmp_path / "plant")
    succeeds("render", "prune", data_dir / "splats" / "plant.splat", "--floaters", "--out", "plant.spz", cwd=folder)
    example("tutorial/make_robot.py", data_dir / "robots", cwd=folder)
    succeeds(
        "mjxsim", "align", "scene.xml", "--site", "plant", "--pairs", "pairs.csv", "--out", "aligned.xml", cwd=folder
    )
    scene = mjxsim.load_scene(folder / "aligned.xml")
    heights = placement(scene.model, "plant")._replace(scale=1)(scene.splats["plant"].means)[:, 2]
    np.testing.assert_allclose([heights.min(), heights.max()], [0, 0.445], atol=0.01)
    assert mjxsim.make("lift", 2, scene, physics="mujoco").observation_spec["hand/wrist"].shape == (64, 64, 3)
