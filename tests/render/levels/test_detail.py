"""Levels of detail keep the true picture, whether they are built or read from the cache."""

import dataclasses

import numpy as np
import pytest
from pictures import FRONT, plain_splats, random_splats, world

import render
from bench.measure import psnr
from bench.suites import detail
from bench.workload import Workload
from render.levels import fit


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "side"),
    [
        (None, 64),
        ("plant.splat", 64),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [(None, 32), ("plant.splat", 128), ("playbot_125k", 32)]
        ),
    ],
)
def test_real_scans_pass_the_gate(cpu, data_dir, file, side):
    work = Workload(str(data_dir / "kitchen/scene.xml"))
    (row,) = detail.run(work, file and str(data_dir / "splats" / file), side, side)
    assert row["status"] == "pass" and row["worst_psnr_db"] < 60


@pytest.mark.slow
def test_tabletop_passes_the_gate_at_32_px(cpu):
    """Its light is across the front camera's view, and there the arm's shadow is a pixel or two wide."""
    (row,) = detail.run(Workload("tabletop"), None, 32, 32)
    assert row["status"] == "pass"


def points(kind, rng):
    """Splats far smaller than a pixel, which is where merging is hardest.

    The sheets' are under a pixel even in the large frame. Unless antialiased, they grow brighter with distance.
    """
    means = rng.uniform(-1, 1, (20_000, 3))
    if kind == "a sheet":
        return plain_splats(means * [1, 1, 0], 0.001, 0.8)
    if kind.endswith("sheet with two sides"):
        side = np.sign(means[:, 2:])
        sheet = plain_splats(np.c_[means[:, :2], 0.002 * side], 0.004, 0.5 + 0.4 * side)
        return dataclasses.replace(sheet, antialiased="antialiased" in kind)
    speckles = rng.choice([0.1, 0.9], (len(means), 1))
    return plain_splats(means / np.linalg.norm(means, axis=1, keepdims=True), 0.003, speckles, 0.5)


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("a sheet", marks=pytest.mark.xfail(strict=True, reason="its first view is exactly edge on")),
        "a sheet with two sides",
        "an antialiased sheet with two sides",
        "a speckled ball",
    ],
)
def test_clouds_of_points_pass_the_gate(cpu, tmp_path, kind):
    render.save_splats(tmp_path / "a.ply", points(kind, np.random.default_rng(0)))
    (row,) = detail.run(Workload("tabletop"), str(tmp_path / "a.ply"), 48, 48)
    assert row["status"] == "pass"


def test_a_sheet_of_points_grows_brighter_with_distance_as_its_true_picture_does(cpu, tmp_path):
    render.save_splats(tmp_path / "a.ply", points("a sheet", np.random.default_rng(0)))
    (row,) = detail.run(Workload("tabletop"), str(tmp_path / "a.ply"), 48, 48)
    assert row["overall_psnr_db"] > detail.GATE_DB and min(row["psnr_db"][1:]) > detail.GATE_DB


def test_the_gate_notices_levels_that_are_not_fitted(cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("MJXSIM_CACHE", "")
    monkeypatch.setattr(fit, "_EPOCHS", 0)
    render.save_splats(tmp_path / "a.ply", points("an antialiased sheet with two sides", np.random.default_rng(1)))
    (row,) = detail.run(Workload("tabletop"), str(tmp_path / "a.ply"), 48, 48)
    assert row["status"] == "fail"


def test_cached_levels_draw_the_same_and_damage_is_survived(cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("MJXSIM_CACHE", str(tmp_path))
    model, data = world(FRONT)
    splats = random_splats(3000, size=0.005)

    def build_and_draw():
        return render.Renderer(model, {"world": splats})(model, data).rgb

    first = build_and_draw()
    (file,) = tmp_path.glob("levels/*.npz")
    np.testing.assert_array_equal(build_and_draw(), first)
    file.write_bytes(file.read_bytes()[:5000])
    np.testing.assert_array_equal(build_and_draw(), first)
    splats.sh[:] *= -1
    assert psnr(build_and_draw(), first) < 30
