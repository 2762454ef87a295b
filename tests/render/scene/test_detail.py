"""Levels of detail: that they shrink what is drawn, and keep the picture."""

import numpy as np
import pytest
from pictures import FRONT, random_splats, world

import render
from bench.measure import psnr
from bench.suites import detail
from bench.workload import Workload
from render.scene import shapes
from render.scene.cloud import _gaussians
from render.scene.clusters import cluster
from render.scene.merge import merge
from render.scene.simplify import simplify


@pytest.mark.parametrize("count", [1, 31, 32, 33, 1500, 2048])
def test_clusters_hold_every_point_once(count):
    index = cluster(np.random.default_rng(count).random((count, 3)))
    np.testing.assert_array_equal(np.sort(index[index >= 0]), np.arange(count))
    assert (index < 0).sum() < 32


def test_merged_splats_are_fewer_and_keep_the_centre_of_mass():
    splats = random_splats(20_000, size=0.004, antialiased=True)
    merged, levels = merge(_gaussians(splats), True)
    counts = [((levels.finest <= p) & (p < levels.coarsest)).sum() for p in (0, 0.03, 0.1, 0.3)]
    assert counts[0] == 20_000 and counts == sorted(counts, reverse=True) and counts[-1] < 2_000
    assert len(merged.opacity) < 40_000 and all(np.isfinite(field).all() for field in merged)
    far = (levels.finest <= 0.3) & (levels.coarsest > 0.3)
    assert np.abs(merged.mean[:, far].mean(1)).max() < 0.15


def test_a_merge_that_goes_the_other_way_changes_few_others():
    """Rounding does this on another processor."""
    splats = _gaussians(random_splats(20_000, size=0.004, antialiased=True))
    other = splats._replace(opacity=np.where(np.arange(20_000) < 10, splats.opacity / 100, splats.opacity))
    ours, theirs = ({*map(tuple, merge(s, True)[0].mean.T.round(3))} for s in (splats, other))
    assert 0 < len(ours ^ theirs) < 0.25 * (len(ours) - 20_000)


def test_coarser_meshes_stay_within_their_error_and_keep_open_borders():
    half_sphere = shapes.round_shape(world("", visual='<quality numslices="96" numstacks="96"/>')[0], "top")[0]
    levels = simplify(half_sphere)
    assert len(levels) >= 4 and len(levels[-1].corners) < 100
    for level in levels:
        middles = level.corners.mean(1) - [0, 0, 1]
        assert np.mean(1 - np.linalg.norm(middles, axis=1)) < 1.5 * level.error + 1e-3
        a, b, c = level.corners.swapaxes(0, 1)
        assert np.cross(b - a, c - a)[:, 2].sum() / 2 == pytest.approx(np.pi, abs=2 * np.pi * level.error + 0.01)


@pytest.mark.parametrize("file", [None, "plant.splat", "playbot_125k"])
def test_real_scans_stay_within_32_db(cpu, data_dir, file):
    work = Workload(str(data_dir / "kitchen/scene.xml"))
    (row,) = detail.run(work, file and str(data_dir / "splats" / file))
    assert 32 <= row["worst_psnr_db"] < 60


def test_cached_levels_draw_the_same_and_damage_is_survived(cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("MJXSIM_CACHE", str(tmp_path))
    (model, data), splats = world(FRONT), {"world": random_splats(3000, size=0.005)}
    first = render.Renderer(model, splats)(model, data).rgb
    (file,) = tmp_path.glob("levels/*.npz")
    np.testing.assert_array_equal(render.Renderer(model, splats)(model, data).rgb, first)
    file.write_bytes(file.read_bytes()[:5000])
    np.testing.assert_array_equal(render.Renderer(model, splats)(model, data).rgb, first)
    splats["world"].sh[:] *= -1
    assert psnr(render.Renderer(model, splats)(model, data).rgb, first) < 30
