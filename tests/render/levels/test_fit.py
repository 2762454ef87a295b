"""Fitting levels: its views, its gradients, and what it must not depend on."""

import dataclasses

import numpy as np
import pytest
from pictures import FRONT, plain_splats, random_splats, world

import render
from bench.measure import psnr
from render import levels
from render.backends import protocol
from render.backends.cpu import library
from render.backends.cpu.fitting import History, Rates, Scan
from render.levels import fit
from render.levels.cameras import Viewpoint, choose_viewpoints
from render.scene.cloud import pack, single_level, site_cloud
from render.scene.gaussians import to_gaussians

ROOM = np.array([2.0, 1.5, 1.2])  # half of each side


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("MJXSIM_CACHE", "")


def shell(half, count, rng):
    """Points on the faces of a box."""
    points = rng.uniform(-1, 1, (count, 3))
    points[np.arange(count), rng.integers(3, size=count)] = rng.choice([-1, 1], count)
    return points * half


def speckled_box(count=6000):
    rng = np.random.default_rng(0)
    return plain_splats(shell(0.4, count, rng), 0.014, rng.random((count, 3)))


def against_the_truth(splats, camera=FRONT):
    model, data = world(camera)
    options = dict(width=32, height=32, outputs=("color",))
    true = render.Renderer(model, {"world": splats}, lod=False, samples=32, **options)(model, data)
    return psnr(render.Renderer(model, {"world": splats}, **options)(model, data).color, true.color)


@pytest.mark.parametrize("seed", range(3))
def test_views_find_the_inside_of_a_home_with_a_view_however_it_is_turned_and_scaled(seed):
    rng = np.random.default_rng(seed)
    garden = rng.uniform([3, -20, -1.2], [40, 20, -1.1], (6000, 3))
    home = plain_splats(np.vstack([shell(ROOM, 14_000, rng), garden]), 0.02)
    quat, scale = rng.normal(size=4), 100.0 ** (seed - 1)
    viewpoints = choose_viewpoints(to_gaussians(home.transform(quat=quat, scale=scale)), 100, rng)
    positions = plain_splats([viewpoint.position for viewpoint in viewpoints], 1)
    clearance = (ROOM - np.abs(positions.transform(quat=quat * [1, -1, -1, -1], scale=1 / scale).means)).min(1)
    assert np.mean(clearance > 0) > 0.6
    assert np.mean((clearance > 0) & (clearance < 0.5)) > 0.1  # as near as a wrist camera


def test_a_step_goes_down_the_gradient_of_every_kind_of_parameter(cpu):
    """A short step on one picture lowers its loss by the same amount as the opposite step raises it."""
    gaussians = to_gaussians(random_splats(200, size=0.04))
    merged = single_level(gaussians)._replace(finest=np.full(200, 1e-9, np.float32))
    shot = Viewpoint(np.eye(3), np.array([0, 0, -3.0]), focal=1.2, near=0.1).shot(48, protocol.quality(True, 48))

    def change_of_loss(rates):
        scan = Scan(site_cloud(pack(gaussians, merged), antialiased=False))
        error = (scan.draw(shot, for_gradients=True) - 0.3) * np.float32([1, 1, 1, 1, 0])[:, None, None]
        history = np.zeros((len(scan.cloud.rank), len(History._fields), 32), np.float32)
        scan.descend(history, rates, shot, scan.gradients(error), part=0, parts=1)
        return ((scan.draw(shot)[:4] - 0.3) ** 2).sum(dtype=float) - (error**2).sum(dtype=float)

    for step in 0.03 * np.eye(len(Rates._fields)):
        down, up = change_of_loss(Rates(*step)), change_of_loss(Rates(*-step))
        assert down < 0 and up == pytest.approx(-down, rel=0.4), step


def test_levels_are_the_same_on_any_number_of_threads(cpu, monkeypatch):
    def build(threads):
        monkeypatch.setattr(fit, "usable_cores", lambda: threads)
        return levels.build_levels(speckled_box(2000))

    for one, three in zip(build(1), build(3), strict=True):
        np.testing.assert_array_equal(one, three)


def test_fitting_is_truer_than_merging_alone_at_any_scale(cpu, monkeypatch):
    box = speckled_box()
    fitted = against_the_truth(box)
    far_away = FRONT.replace("0 -2 1.2", "0 -200 120")
    assert against_the_truth(box.transform(scale=100), far_away) == pytest.approx(fitted, abs=1)
    monkeypatch.setattr(fit, "_EPOCHS", 0)
    assert against_the_truth(box[:-1]) < fitted - 2


def test_what_no_view_saw_is_as_true_as_it_was_merged(cpu, monkeypatch):
    """Every camera of the fit stands outside a closed box, and the one that judges it stands within."""
    rng = np.random.default_rng(0)
    walls = plain_splats(shell(2.6, 6000, rng), 0.2, opacity=1)
    scan = render.concatenate([walls, speckled_box()])

    def from_outside(splats, count, rng):
        return [view for view in choose_viewpoints(splats, 40 * count, rng) if np.abs(view.position).max() > 3.5][
            :count
        ]

    monkeypatch.setattr(fit, "choose_viewpoints", from_outside)
    fitted = against_the_truth(scan)
    monkeypatch.setattr(fit, "_EPOCHS", 0)
    assert fitted > against_the_truth(scan[1:]) - 1


def test_with_no_cpp_compiler_levels_are_merged_for_further_away(cpu, monkeypatch):
    def not_built():
        raise OSError("libbaseline.so was not built")

    box = speckled_box(2000)
    fitted = levels.pack_levels(box)
    monkeypatch.setattr(library, "load", not_built)
    starts = [clusters.footprints[clusters.footprints > 0].min() for clusters in (fitted, levels.pack_levels(box))]
    assert starts[1] > 1.5 * starts[0]


@pytest.mark.parametrize("fault", ["in one place", "with no width", "clear", "needles and giants"])
def test_degenerate_scans_give_finite_levels(cpu, fault):
    splats = random_splats(400, size=0.01)
    changes = {
        "in one place": dict(means=0 * splats.means),
        "with no width": dict(scales=0 * splats.scales),
        "clear": dict(opacities=0 * splats.opacities),
        "needles and giants": dict(scales=np.float32(10 ** np.random.default_rng(0).uniform(-9, 1, (400, 3)))),
    }
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        clusters = levels.build_levels(dataclasses.replace(splats, **changes[fault]))
    assert all(np.isfinite(field).all() for field in clusters)
