"""Levels of detail keep the picture, whether they are built or read from the cache."""

import numpy as np
import pytest
from pictures import FRONT, random_splats, world

import render
from bench.measure import psnr
from bench.suites import detail
from bench.workload import Workload


@pytest.mark.parametrize("file", [None, "plant.splat", "playbot_125k"])
def test_real_scans_stay_within_32_db(cpu, data_dir, file):
    work = Workload(str(data_dir / "kitchen/scene.xml"))
    (row,) = detail.run(work, file and str(data_dir / "splats" / file))
    assert 32 <= row["worst_psnr_db"] < 60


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
