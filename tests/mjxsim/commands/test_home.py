"""The commands for scans on a whole home, with no flags."""

import re
import types

import homes
import imageio.v3 as iio
import mujoco
import numpy as np
import pytest
from commands import cli
from homes import place

import mjxsim
import render
from mjxsim.keyframes import posed
from mjxsim.scans.colliders import make_colliders
from mjxsim.scans.colliders.judge import judge
from mjxsim.scans.colliders.surface import DepthCamera
from mjxsim.scenes.surfaces import Builder
from render.tools.survey import Survey

pytestmark = [pytest.mark.usefixtures("cpu"), pytest.mark.slow]


def write_scene(folder, splats):
    render.save_splats(folder / "scan.ply", splats)
    (folder / "scan.xml").write_text("""<mujoco><worldbody><site name="room"/></worldbody>
        <custom><text name="room:splat" data="scan.ply"/></custom></mujoco>""")
    (folder / "all.xml").write_text('<mujoco><include file="scan.xml"/><include file="colliders.xml"/></mujoco>')


@pytest.fixture(scope="module", params=["uneven", "flat"])
def home(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    is_uneven = request.param == "uneven"
    write_scene(folder, homes.home(is_uneven))
    cli("collide", folder / "scan.xml", "--out", folder / "colliders.xml")
    scene = mjxsim.load_scene(folder / "all.xml")
    data = posed(scene.model, None)

    def under(x, y, z):
        """The height of the first collider under a point of the home, and its id."""
        geom = np.zeros(1, np.int32)
        distance = mujoco.mj_ray(scene.model, data, place(x, y, z), np.array([0, 0, -1.0]), None, 1, -1, geom)
        return z - distance if distance >= 0 else -np.inf, int(geom[0])

    return types.SimpleNamespace(folder=folder, scene=scene, under=under, is_uneven=is_uneven)


def test_a_robot_is_free_on_open_floor_and_nowhere_else(home):
    space = mjxsim.FreeSpace(home.scene, radius=0.16, height=0.3)
    free = [homes.DOORWAY, homes.RUG, (6.5, 2), (7.5, 2), (1, 4.3), (1.2, 1.0)]
    taken = [homes.OUTSIDE, (5, 5.6), homes.GLASS, homes.ROUND_TABLE[:2], *homes.LEGS, (4, 1), (-0.5, 2)]
    assert [xy for xy in free + taken if space.clearance(place(*xy)[:2]) > 0] == free


def test_the_floor_is_at_its_true_height_and_ends_at_the_railing(home):
    for x in np.arange(4.4, 7.8, 0.2):
        assert home.under(x, 2, 0.4)[0] == pytest.approx(homes.floor_height(x) * home.is_uneven, abs=0.012)
    assert home.under(5, 6, 0.4)[0] < -0.5 and home.under(-1, 2, 0.4)[0] < -0.5


@pytest.mark.parametrize(("top", "reach"), [(homes.TABLE, (0.55, 0.35)), (homes.ROUND_TABLE, (0.29, 0.29))])
def test_a_table_top_is_one_flat_collider(home, top, reach):
    spots = top[:2] + np.random.default_rng(0).uniform(-1, 1, (200, 2)) * reach
    heights, geoms = np.transpose([home.under(*xy, 1.0) for xy in spots])
    assert len(set(geoms)) == 1 and np.ptp(heights) < 1e-4
    assert heights[0] == pytest.approx(top[2], abs=0.004)
    assert home.under(top[0] + 0.42, top[1] + 0.5, 1.0)[0] < 0.05


def test_the_plan_lists_the_surfaces_and_shows_the_free_space(home, capsys):
    cli("plan", home.folder / "all.xml", "--out", home.folder / "plan.png")
    listed = re.findall(r"height of (\S+) m, around x y = (\S+) (\S+)", capsys.readouterr().out)
    for x, y, z in (homes.TABLE, homes.ROUND_TABLE):
        assert (np.abs(np.array(listed, float) - [z, *place(x, y)[:2]]) < [0.02, 0.3, 0.3]).all(1).any()
    red, green, blue = np.moveaxis(iio.imread(home.folder / "plan.png")[..., :3].astype(int), -1, 0)
    assert ((green > red + 15) & (green > blue + 15)).mean() > 0.15


def test_the_judge_marks_a_missing_wall_and_a_phantom():
    splats = homes.home()
    camera = DepthCamera(splats)
    colliders = make_colliders(splats, camera=camera)
    right = judge(colliders, camera, None)
    assert right.share > 0.9
    wall, inside = place(4, 1, 1), place(2.6, 4, 1)
    boxes = [box for box in colliders.boxes if not box.holds(wall[None], 0.2).any()]
    boxes.append(boxes[0]._replace(rotation=homes.TURN * homes.TURN.inv(), low=inside - 0.3, high=inside + 0.3))
    wrong = judge(colliders._replace(boxes=boxes), camera, None)
    assert wrong.share < right.share - 0.03
    for name, spot in (("missing", wall), ("phantom", inside)):
        before, after = ((np.linalg.norm(getattr(v, name) - spot, axis=1) < 0.5).sum() for v in (right, wrong))
        assert before == 0 and after > 100


def test_a_home_with_a_view_is_a_room_that_keeps_its_view(tmp_path, capsys):
    splats = homes.home()
    survey = Survey(splats)
    assert survey.inside and survey.up.direction[2] > 0.999 and survey.radius < 6
    write_scene(tmp_path, splats)
    cli("render", "prune", tmp_path / "scan.ply", "--floaters", "--out", tmp_path / "out.ply")
    is_far = [np.linalg.norm(scan.means, axis=1) > 20 for scan in (splats, render.load_splats(tmp_path / "out.ply"))]
    assert is_far[0].sum() == is_far[1].sum() > 0


def test_align_lays_a_tables_top_at_the_level_and_not_the_hem_of_its_cloth(tmp_path):
    build = Builder(np.random.default_rng(0))
    build.lathe([0, 0, 0], [(0.62, 0.3), (0.6, 0.75), (0, 0.75)], 0.01, [0.9, 0.9, 0.9])
    build.lathe([0.1, 0, 0.75], [(0.05, 0), (0.05, 0.2)], 0.005, [0.9, 0.1, 0.1])
    table = build.bake(np.ones(3), lambda points, _: np.ones(len(points)))
    write_scene(tmp_path, table.transform((1, 2, 3), (1, 0.05, 0.03, 0)))
    cli("align", tmp_path / "scan.xml", "--level", 0.75, "--up=+z", "--out", tmp_path / "level.xml")
    scene = mjxsim.load_scene(tmp_path / "level.xml")
    site = posed(scene.model, None).site("room")
    heights = (scene.splats["room"].means @ site.xmat.reshape(3, 3).T + site.xpos)[:, 2]
    np.testing.assert_allclose(heights, table.means[:, 2], atol=0.003)
