"""`python -m render`."""

import re

import imageio.v3 as iio
import jax
import numpy as np
import pytest
from pictures import plain_splats, random_splats

import render
from bench.measure import psnr
from render.tools.command import main
from render.tools.survey import Survey

pytestmark = pytest.mark.usefixtures("cpu")


def run(*arguments):
    main(list(map(str, arguments)))


@pytest.mark.parametrize(
    ("file", "words"),
    [("splats/plant.splat", "113,648.*degree  0.*up  -y.*outside"), ("kitchen/kitchen.spz", "213,944.*up  -y.*inside")],
)
def test_info(data_dir, tmp_path, capsys, file, words):
    run("info", data_dir / file, "--out", tmp_path / "a.png")
    assert re.search(words, capsys.readouterr().out, re.DOTALL)
    assert iio.imread(tmp_path / "a.png").std() > 10


def test_boxes_and_floaters(tmp_path):
    solid = jax.tree.map(np.copy, random_splats(3000, degree=0, size=0.01))
    solid.means[:] = np.random.default_rng(0).uniform(-1, 1, (3000, 3))
    floaters = plain_splats([[4, 0, 0], [4.01, 0, 0], [0, -5, 0], [0, 0, 30]], 0.05)
    render.save_splats(tmp_path / "in.ply", render.concatenate([solid, floaters]))
    boxes = ["--box", -9, -9, 9, 9, 9, "-5e-1", "--cut", 0, 0, 0, 1, 1, 1]
    run("prune", tmp_path / "in.ply", "--out", tmp_path / "out.ply", *boxes, "--floaters")
    expected = solid.means[(solid.means[:, 2] >= -0.5) & (solid.means < 0).any(1)]
    np.testing.assert_array_equal(render.load_splats(tmp_path / "out.ply").means, expected)


def test_a_budget_beats_chance_and_opacity_and_states_its_cost(data_dir, tmp_path, capsys):
    run("prune", source := data_dir / "splats" / "playbot_125k", "--out", tmp_path / "out.ply", "--budget", 60_000)
    whole, kept = render.load_splats(source), render.load_splats(tmp_path / "out.ply")
    rivals = (
        whole[np.random.default_rng(0).permutation(len(whole))[:60_000]],
        whole[np.argsort(-whole.opacities)[:60_000]],
    )
    survey = Survey(whole)
    truth, *others = ([f.rgb for f in survey.pictures(s, survey.poses(8, 9))] for s in (whole, kept, *rivals))
    ours, *theirs = (psnr(truth, pictures) for pictures in others)
    assert len(kept) == 60_000 and ours > max(theirs) + 2
    assert float(re.search(r"input: (\S+) dB", capsys.readouterr().out)[1]) == pytest.approx(ours, abs=1.5)


def test_the_input_is_never_written_over(tmp_path):
    render.save_splats(source := tmp_path / "a.ply", random_splats(50))
    (tmp_path / "link.ply").symlink_to(source)
    before = source.read_bytes()
    for out in (source, tmp_path / "link.ply"):
        with pytest.raises(ValueError, match="is the input"):
            run("convert", source, "--out", out)
    with pytest.raises(ValueError, match="--box would leave no splats"):
        run("prune", source, "--out", tmp_path / "b.ply", "--box", 50, 50, 50, 60, 60, 60)
    run("convert", source, "--out", tmp_path / "b.spz")
    assert source.read_bytes() == before and len(render.load_splats(tmp_path / "b.spz")) == 50
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.ply", "b.spz", "link.ply"]
