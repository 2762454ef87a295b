"""`python -m render`."""

import json
import re

import imageio.v3 as iio
import jax
import numpy as np
import pytest
from commands import cli
from pictures import plain_splats, random_splats
from scipy.spatial.transform import Rotation

import render
from bench.measure import psnr
from render.tools.cameras import read_cameras
from render.tools.survey import Pose, Survey
from render.tools.upright import find_up

pytestmark = pytest.mark.usefixtures("cpu")


def run(*arguments):
    cli("render", *arguments)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("splats/plant.splat", "113,648.*degree  0.*up  unsure.*outside"),
        ("splats/playbot_125k", "degree  2.*up  -y.*outside"),
        ("kitchen/kitchen.spz", "213,944.*up  -y.*inside"),
    ],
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


@pytest.mark.long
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


def surface_points(low, high, spacing):
    """Points on the six faces of a box."""
    ticks = [np.linspace(a, b, round((b - a) / spacing) + 1) for a, b in zip(low, high, strict=True)]
    points = np.stack(np.meshgrid(*ticks), -1).reshape(-1, 3)
    return points[((points == low) | (points == high)).any(1)]


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    """Nine closed rooms of 4 by 4 m, z up, each with a cupboard."""
    corners = [np.array([x, y, 0.0]) for x in (0, 4, 8) for y in (0, 4, 8)]
    rooms = [surface_points(corner, corner + np.array([4, 4, 2.6]), 0.2) for corner in corners]
    cupboards = [surface_points(corner + np.array([0.3, 0.3, 0]), corner + 1.1, 0.06) for corner in corners]
    means = np.unique(np.concatenate(rooms + cupboards).round(3), axis=0)
    path = tmp_path_factory.mktemp("flat") / "flat.ply"
    render.save_splats(path, plain_splats(means, 0.11, 0.5 + 0.4 * np.cos(2 * means + means[:, ::-1])))
    return path


def printed_psnr(said, whence):
    return map(float, re.search(rf"(\S+) dB over \d+ views {whence}, (\S+) dB in the worst", said).groups())


def psnr_from(poses, before, after):
    survey = Survey(render.load_splats(before))
    old, new = ([frame.rgb for frame in survey.pictures(render.load_splats(path), poses)] for path in (before, after))
    return psnr(old, new)


@pytest.mark.slow
def test_a_flat_is_judged_from_inside_every_room(flat, tmp_path, capsys):
    survey = Survey(render.load_splats(flat))
    positions = np.array([pose.position for pose in survey.poses(16 * survey.parts, 0)])
    assert len(np.unique(positions[:, :2] // 4, axis=0)) == 9
    assert (positions[:, 2] < 0.9).any() and (positions[:, 2] > 1.3).any() and (positions[:, 2] < 2.2).all()

    run("prune", flat, "--out", tmp_path / "a.ply", "--budget", 9000)
    mean, worst = printed_psnr(capsys.readouterr().out, "from inside")
    along_x = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]])
    own = [Pose(np.array([x + 1.5, y + 2, 1.4]), along_x) for x in (0, 4, 8) for y in (0, 4, 8)]
    assert worst < mean < psnr_from(own, flat, tmp_path / "a.ply") + 3


@pytest.mark.slow
@pytest.mark.parametrize("file", ["cameras.json", "scene.xml"])
def test_the_users_own_cameras_keep_what_they_see(flat, tmp_path, capsys, file):
    pose = Pose(np.array([3.0, 2, 1]), np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]]), fovy=90)  # looks along -x
    lens = {"width": 200, "height": 200, "fx": 100, "fy": 100}
    in_opencv = {"position": [3, 2, 1], "rotation": (pose.axes * [1, -1, -1]).tolist()}
    (tmp_path / "cameras.json").write_text(json.dumps([in_opencv | lens]))
    (tmp_path / "scene.xml").write_text(
        '<mujoco><worldbody><site name="room" pos="5 0 0"/>'
        '<camera pos="11 4 2" xyaxes="0 1 0 0 0 1" fovy="90" resolution="200 200"/></worldbody><custom>'
        f'<text name="room:splat" data="{flat}"/><numeric name="room:splat_scale" data="2"/></custom></mujoco>'
    )
    run("prune", flat, "--out", tmp_path / "a.ply", "--budget", 2500, "--cameras", tmp_path / file)
    said = capsys.readouterr().out
    theirs, _ = printed_psnr(said, "from your cameras")
    elsewhere, _ = printed_psnr(said, "from inside")
    assert theirs == pytest.approx(psnr_from([pose], flat, tmp_path / "a.ply"), abs=0.1)
    assert theirs > elsewhere + 15


def test_a_camera_that_is_nowhere_is_refused(tmp_path):
    camera = {"position": [np.nan, 0, 0], "rotation": np.eye(3).tolist(), "width": 2, "height": 2, "fx": 1, "fy": 1}
    (tmp_path / "cameras.json").write_text(json.dumps([camera]))
    with pytest.raises(ValueError, match=r"cameras\.json: .* not finite"):
        read_cameras(tmp_path / "cameras.json", tmp_path / "scan.ply")


@pytest.mark.slow
def test_fitting_makes_the_kept_splats_truer_in_views_that_it_never_saw(cpu, data_dir, tmp_path, monkeypatch, capsys):
    def pruned_to():
        run("prune", data_dir / "splats/formats/playbot8k.ply", "--out", tmp_path / "a.ply", "--budget", 2000)
        return next(printed_psnr(capsys.readouterr().out, "from outside"))

    fitted = pruned_to()
    monkeypatch.setattr("render.tools.pruning.mended", lambda kept, *_: kept)
    assert fitted > pruned_to() + 2


@pytest.mark.slow
def test_up_is_right_or_unsure_however_a_room_is_turned(data_dir):
    kitchen = render.load_splats(data_dir / "kitchen" / "kitchen.spz")
    turns = [Rotation.random(rng=seed) for seed in range(3)]
    ups = [find_up(kitchen.transform(quat=turn.as_quat(scalar_first=True))) for turn in turns]
    cosines = [up.direction @ turn.apply([0, -1, 0]) for up, turn in zip(ups, turns, strict=True) if up.is_sure]
    assert len(cosines) >= 2 and min(cosines) > 0.99


def test_up_is_unsure_for_a_pillar(tmp_path, capsys):
    render.save_splats(tmp_path / "a.ply", plain_splats(surface_points([0, 0, 0], [0.4, 2, 0.4], 0.025), 0.02))
    run("info", tmp_path / "a.ply", "--out", tmp_path / "a.png")
    assert re.search("^likely up +unsure", capsys.readouterr().out, re.MULTILINE)
    assert iio.imread(tmp_path / "a.png").shape == (512, 768, 3)
