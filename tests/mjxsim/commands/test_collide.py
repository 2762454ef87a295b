"""`mjxsim collide`, against a room whose surfaces are known and against a real scan's own pictures."""

import copy
import dataclasses
import re
from unittest import mock

import imageio.v3 as iio
import jax
import mujoco
import numpy as np
import pytest
from commands import cli
from pictures import plain_splats, random_splats, splat_floor
from scipy.spatial.transform import Rotation

import mjxsim
import render
from mjxsim.keyframes import posed
from mjxsim.scans.colliders import make_colliders, tops
from mjxsim.scenes.room import room
from mjxsim.scenes.surfaces import Builder
from mjxsim.tasks.floors import drivable
from render.common.errors import UserError

pytestmark = pytest.mark.usefixtures("cpu")
EYE = '<camera fovy="70"/><body pos="0 0 9"><freejoint/><geom size="0.03" contype="1" group="5"/></body>'


def write_scene(folder, scan, site="", include=""):
    path = folder / ("with_colliders.xml" if include else "scene.xml")
    path.write_text(
        f'<mujoco>{include}<statistic extent="2"/><worldbody><site name="room" group="5" {site}/>{EYE}</worldbody>'
        f'<custom><text name="room:splat" data="{scan}"/></custom></mujoco>'
    )
    return path


def collided(folder, scan, *flags, site=""):
    cli("collide", str(write_scene(folder, scan, site)), "--out", str(folder / "colliders.xml"), *flags)
    return mjxsim.load_scene(write_scene(folder, scan, site, '<include file="colliders.xml"/>'))


def ray(model, data, start, direction):
    return mujoco.mj_ray(model, data, np.array(start, float), np.array(direction, float), None, 1, -1, None)


@pytest.mark.slow
def test_a_turned_room_with_floaters_gets_its_true_surfaces(tmp_path, capsys):
    floaters = np.array([[1.6, -1.0, 0.25], [0.3, -1.1, 0.4], [1.7, 0.6, 0.3]])
    blobs = [random_splats(60, seed, 0, spread=0.02, size=0.008).transform(at) for seed, at in enumerate(floaters)]
    render.save_splats(tmp_path / "room.ply", render.concatenate([room(), *blobs]))
    scene = collided(tmp_path, "room.ply", site='pos="3 -2 0.4" euler="0 0 27"')
    turn = Rotation.from_euler("z", 27, degrees=True)
    truth = mjxsim.load_scene("room").model
    true_data = posed(truth, None)
    data = posed(scene.model, None)

    def errors(starts, directions):
        moved = zip(turn.apply(starts) + np.array([3, -2, 0.4]), turn.apply(directions), strict=True)
        found = [ray(scene.model, data, *pair) for pair in moved]
        return np.abs(found - np.array([ray(truth, true_data, *pair) for pair in zip(starts, directions, strict=True)]))

    rng = np.random.default_rng(0)
    down = np.tile([0, 0, -1.0], (100, 1))
    assert errors(rng.uniform([1.1, -1.6, 1], [2.2, 1.2, 1], (100, 3)), down).max() < 0.002  # the floor
    assert errors(rng.uniform([0.25, -0.4, 1], [0.9, 0.4, 1], (100, 3)), down).max() < 0.002  # the table
    assert errors(floaters + np.array([0, 0, 0.3]), down[:3]).max() < 0.002
    directions = Rotation.random(2000, rng).apply([0, 0, 1])
    all_round = errors(rng.uniform([-0.5, -1.4, 0.2], [2, 1, 0.6], (2000, 3)), directions)
    assert np.median(all_round) < 0.003 and (all_round < 0.03).mean() > 0.93
    area = mjxsim.FreeSpace(scene)._area
    assert area == pytest.approx(mjxsim.FreeSpace(mjxsim.load_scene("room"))._area, rel=0.08)

    assert (iio.imread(tmp_path / "colliders.png")[360:] == [255, 0, 255]).all(-1).mean() > 0.005
    capsys.readouterr()
    cli("check", str(tmp_path / "with_colliders.xml"), "--out", str(tmp_path / "check.png"))
    lines = [line for line in capsys.readouterr().out.splitlines() if "hidden" in line]
    assert len(lines) == 2 and all(line.startswith("ok") for line in lines)


@pytest.mark.long
def test_the_kitchens_colliders_are_where_its_pictures_show_it(tmp_path, data_dir):
    scene = collided(tmp_path, data_dir / "kitchen" / "kitchen.spz", site='quat="1 -1 0 0"')
    model = scene.model
    shown = copy.copy(model)
    shown.geom_group[model.geom_bodyid == 0] = 0
    scan, boxes = (render.Renderer(*drawn, outputs=["depth"]) for drawn in ((model, scene.splats), (shown, None)))
    data = posed(model, None)

    def depths(position, heading, pitch):
        data.cam_xpos = position
        data.cam_xmat = Rotation.from_euler("ZX", [heading, pitch], degrees=True).as_matrix().ravel()
        return np.asarray(scan(model, data).depth), np.asarray(boxes(shown, data).depth)

    space = mjxsim.FreeSpace(scene, 0.15, 1.0)
    assert space._area > 1.7  # all of the 2.0 by 1.4 m between the cupboards, less the radius
    rng = np.random.default_rng(1)
    places = jax.vmap(space.sample)(jax.random.split(jax.random.key(0), 60))
    views = [depths([*xy, rng.uniform(0.25, 1)], rng.uniform(0, 360), rng.uniform(65, 90)) for xy in places]
    seen, touched = np.moveaxis(views, 1, 0)
    assert (np.abs(seen - touched)[seen > 0] < 0.08).mean() > 0.9

    floor = rng.uniform([-0.8, -0.1, 0.5], [0.8, 1.0, 0.5], (60, 3))
    counter = rng.uniform([0.1, -0.65, 1.1], [0.9, -0.4, 1.1], (60, 3))
    for above in (floor, counter):
        seen, touched = np.array([depths(point, 0, 0) for point in above])[..., 64, 64].T
        assert abs(np.median(seen - touched)) < 0.005 and (np.abs(seen - touched) < 0.015).mean() > 0.9
        for point in above[:5]:
            ball = mujoco.MjData(model)
            ball.qpos[:3] = point
            mujoco.mj_step(model, ball, 1500)
            assert np.abs(ball.qvel).max() < 1e-3
            assert np.median(depths(ball.qpos[:3], 0, 0)[0]) == pytest.approx(0.03, abs=0.015)


@pytest.mark.slow
def test_a_region_and_a_budget_are_kept_to():
    region = np.array([[-0.4, -0.6, 0.6], [1.1, 0.6, 1.0]])
    geoms = make_colliders(room(), 0.03, 3, region).spec().geoms
    assert len(geoms) == 3 and all(geom.type == mujoco.mjtGeom.mjGEOM_BOX for geom in geoms)
    np.testing.assert_allclose(sorted(geoms[0].size[:2]), [0.45, 0.6], atol=0.02)
    assert geoms[0].pos[2] + geoms[0].size[2] == pytest.approx(0.75, abs=0.002)


@pytest.mark.slow
def test_a_lone_object_is_covered_to_its_feet_with_the_flags_that_the_error_gives(tmp_path):
    """A stool, whose seat hides its legs from above."""
    build = Builder(np.random.default_rng(0))
    build.box([-0.2, -0.2, 0.45], [0.2, 0.2, 0.5], 0.005, [0.9, 0.1, 0.1])
    for x, y in [(-0.12, -0.12), (-0.12, 0.12), (0.12, -0.12), (0.12, 0.12)]:
        build.box([x - 0.015, y - 0.015, 0], [x + 0.015, y + 0.015, 0.45], 0.005, [0.9, 0.1, 0.1])
    render.save_splats(tmp_path / "stool.ply", build.bake(np.ones(3), lambda points, _: np.ones(len(points))))
    with pytest.raises(UserError, match="If it is an object") as refusal:
        collided(tmp_path, "stool.ply")
    model = collided(tmp_path, "stool.ply", *re.search("--box.*", str(refusal.value))[0].split()).model
    data = posed(model, None)
    for height in (0.02, 0.2, 0.4):
        for side in (-0.12, 0.12):
            assert ray(model, data, [0, side, height], [1, 0, 0]) == pytest.approx(0.105, abs=0.01)
            assert ray(model, data, [0, side, height], [-1, 0, 0]) == pytest.approx(0.105, abs=0.01)
    assert ray(model, data, [0, 0, 0], [0, 0, 1]) == pytest.approx(0.45, abs=0.01)


def wall_with_a_ledge():
    wall = splat_floor(1.5, 0.05).transform(quat=(1, 1, 0, 0))
    return render.concatenate([wall, plain_splats(np.linspace([-1, 0.5, -1], [1, 0.5, -1], 200), 0.01)])


@pytest.mark.parametrize(
    ("scan", "flags", "message"),
    [
        (splat_floor, ["--box", "5", "5", "5", "6", "6", "6"], "holds no splats.*x -1.5 to 1.5"),
        (lambda: splat_floor().transform(scale=0.1), [], "only 0.3 by 0.3.*mjxsim align"),
        (lambda: splat_floor().transform(scale=100), [], "too large.*mjxsim align.*--cell"),
        (lambda: splat_floor()[:0], [], "site 'room' holds no splats"),
        (wall_with_a_ledge, [], "no floor"),
        (lambda: splat_floor(1.5, 0.05).transform(quat=(1, 0.15, 0, 0)), [], "no floor.*Level"),
        (lambda: dataclasses.replace(splat_floor(), opacities=np.zeros(961)), [], "no open space"),
        (splat_floor, ["--cell", "0"], "--cell. Must be > 0"),
        (splat_floor, ["--cell", "5"], "--cell is in metres"),
    ],
)
def test_refusals_write_nothing(tmp_path, scan, flags, message):
    render.save_splats(tmp_path / "scan.ply", scan())
    with pytest.raises(UserError, match=message):
        collided(tmp_path, "scan.ply", *flags)
    assert {path.name for path in tmp_path.iterdir()} == {"scan.ply", "scene.xml"}


@pytest.mark.parametrize("taken", ["out.xml", "out.png", "out.plan.png"])
def test_no_file_is_written_over(tmp_path, taken):
    (tmp_path / taken).write_text("mine")
    with pytest.raises(UserError, match="never overwritten"):
        cli("collide", "room", "--out", str(tmp_path / "out.xml"))
    assert (tmp_path / taken).read_text() == "mine"


@pytest.mark.filterwarnings("error:the scan has no colliders")
def test_a_base_keeps_to_the_part_that_was_given_colliders(tmp_path):
    render.save_splats(tmp_path / "room.ply", room())
    scene = collided(tmp_path, "room.ply", "--box", "-1.2", "-0.8", "-0.2", "0.3", "0.9", "1")
    assert drivable(scene, "task/").model.ngeom == scene.model.ngeom


def test_a_few_points_on_coarse_voxels_are_no_top():
    angles = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    points = np.c_[np.cos(angles), np.sin(angles), np.ones(6)]
    grid = mock.Mock(cell=1.0, heading=0.0, **{"columns.tally.return_value": np.ones(6)})
    assert tops._top_of(points, grid, solid=None) is None
