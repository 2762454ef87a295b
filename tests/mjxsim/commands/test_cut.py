"""`mjxsim cut`, on a block whose mass is known and on real scans."""

import resource

import jax
import mujoco
import numpy as np
import pytest
from commands import cli
from pictures import splat_floor

import mjxsim
import render
from mjxsim.keyframes import posed
from mjxsim.scenes.surfaces import Builder
from mjxsim.tools import scene_files
from render.common.errors import UserError

pytestmark = pytest.mark.usefixtures("cpu")
GREEN = (0.2, 0.8, 0.3)
AROUND = ["--box", "-0.1", "-0.1", "-0.01", "0.1", "0.1", "0.2"]


def blocks_on_a_floor(folder, *boxes):
    """The floor has no splats under them, as in a real scan. The scan's file is turned, and in half metres."""
    build = Builder(np.random.default_rng(0))
    floor = splat_floor(0.3, 0.004, GREEN)
    for low, high in np.array(boxes):
        build.box(low, high, 0.003, [0.9, 0.1, 0.1], glow=1.0)
        floor = floor[~((floor.means > low - 0.008) & (floor.means < high + 0.008)).all(1)]
    scan = render.concatenate([floor, build.bake(np.ones(3), lambda points, _: np.ones(len(points)))])
    render.save_splats(folder / "scan.ply", scan.transform(quat=(1, 1, 0, 0), scale=2))
    (folder / "scene.xml").write_text(
        '<mujoco><statistic extent="1"/><worldbody><site name="room" group="5" quat="1 -1 0 0"/>'
        '<camera pos="0 0 0.4"/></worldbody><keyframe><key name="home"/></keyframe><custom>'
        '<text name="room:splat" data="scan.ply"/><numeric name="room:splat_scale" data="0.5"/></custom></mujoco>'
    )
    return str(folder / "scene.xml")


def cut(source, out, *flags, name="thing"):
    cli("cut", str(source), *flags, "--name", name, "--out", str(out))
    return mjxsim.load_scene(out / "scene.xml")


@pytest.mark.slow
def test_a_block_gets_its_mass_rests_and_leaves_a_whole_floor(tmp_path):
    source = blocks_on_a_floor(tmp_path, [[-0.04, -0.03, 0], [0.04, 0.03, 0.1]])
    before = mjxsim.load_scene(source)
    scene = cut(source, tmp_path / "out", *AROUND, "--density", "800")
    model = scene.model
    sides = np.array([0.08, 0.06, 0.1])
    mass = 800 * sides.prod()
    assert model.body("thing").mass[0] == pytest.approx(mass, rel=0.03) and model.body("thing").geomnum == 1
    inertia = mass / 12 * ((sides**2).sum() - sides**2)
    np.testing.assert_allclose(np.sort(model.body("thing").inertia), np.sort(inertia), rtol=0.06)

    data = posed(model, "home")
    renderer = render.Renderer(model, scene.splats, outputs=["color", "depth"])
    as_it_was = render.Renderer(before.model, before.splats, outputs=["color"])(before.model, posed(before.model, None))
    assert np.abs(renderer(model, data).color - as_it_was.color).mean() < 0.005
    mujoco.mj_step(model, data, 500)
    np.testing.assert_allclose(data.qpos, model.qpos0, atol=0.002)

    data.qpos[0] = 5
    mujoco.mj_forward(model, data)
    without = renderer(model, data)
    assert np.abs(without.color - np.array(GREEN)).max() < 0.05
    np.testing.assert_allclose(without.depth, 0.4, atol=0.003)


@pytest.mark.slow
def test_a_concave_object_is_cut_into_pieces(tmp_path):
    step = [[-0.06, -0.03, 0], [0.06, 0.03, 0.03]], [[-0.06, -0.03, 0.03], [-0.02, 0.03, 0.12]]
    model = cut(blocks_on_a_floor(tmp_path, *step), tmp_path / "out", *AROUND).model
    assert model.body("thing").mass[0] == pytest.approx(500 * 0.06 * (0.12 * 0.03 + 0.04 * 0.09), rel=0.15)
    to_step = mujoco.mj_ray(model, posed(model, None), np.array([0.02, 0, 1]), [0, 0, -1.0], None, 1, -1, None)
    assert 1 - to_step == pytest.approx(0.03, abs=0.01)


@pytest.mark.long
def test_lift_picks_up_a_plant_and_a_toy_that_were_cut_from_their_scans(tmp_path, data_dir):
    def clear_table(spec):
        spec.delete(spec.body("bottle"))
        spec.worldbody.add_site(name="scans", group=5)

    y_down = (1, -1, 0, 0)
    plant = render.load_splats(data_dir / "splats" / "plant.splat")[::4].transform((0.5, 0, 0.825), y_down, 0.15)
    toy = render.load_splats(data_dir / "splats" / "playbot_125k")[::4].transform((0.5, 0.3, 0.75), y_down, 0.1)
    table = mjxsim.load_scene("tabletop")._edited(clear_table)
    (tmp_path / "in").mkdir()
    scene_files.write_scene(
        scene_files.with_splats(table, {"scans": render.concatenate([plant, toy])}), tmp_path / "in"
    )
    cut(
        tmp_path / "in/scene.xml",
        tmp_path / "one",
        "--box",
        *["0.44", "-0.06", "0.74", "0.56", "0.06", "0.92"],
        name="plant",
    )
    box = ["0.445", "0.245", "0.745", "0.555", "0.355", "0.9"]
    scene = cut(tmp_path / "one/scene.xml", tmp_path / "both", "--box", *box, name="toy")
    assert len(scene.splats["plant"]) > 0.999 * len(plant) and 0.1 < len(scene.splats["toy"]) / len(toy) < 0.2

    env = mjxsim.make(mjxsim.tasks.Lift(target="plant, toy"), 8, scene)
    state, _ = env.reset(jax.random.key(0))
    for _ in range(env.task.max_steps):
        state, step = env.act(state, env.expert(state))
    assert step.info["success"].all()
    assert 0 < (state.sim.data.xpos[:, scene.model.body("toy").id, 2] < 2).sum() < 8


@pytest.mark.parametrize(
    ("flags", "name", "message"),
    [
        (["--box", "1", "1", "1", "2", "2", "2"], "thing", "holds no splats"),
        (["--box", "0.15", "0.15", "-0.01", "0.2", "0.2", "0.1"], "thing", "only 0 splats above the surface"),
        (AROUND, "room", "--name must be"),
        ([*AROUND, "--density", "-1"], "thing", "--density. Must be > 0"),
    ],
)
def test_refusals_write_nothing(tmp_path, flags, name, message):
    source = blocks_on_a_floor(tmp_path, [[-0.04, -0.03, 0], [0.04, 0.03, 0.1]])
    with pytest.raises(UserError, match=message):
        cut(source, tmp_path / "out", *flags, name=name)
    with pytest.raises(UserError, match="never overwritten"):
        cut(source, tmp_path, *AROUND)
    assert {path.name for path in tmp_path.iterdir()} == {"scan.ply", "scene.xml"}


def test_a_scene_that_does_not_fit_on_the_disk_leaves_nothing(tmp_path):
    spec = mujoco.MjSpec.from_string('<mujoco><worldbody><geom size="1"/></worldbody></mujoco>')
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(UserError, match="disk is full"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            with scene_files.new_folder(tmp_path / "out") as folder:
                scene_files.write_scene(mjxsim.Scene.from_spec(spec), folder)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_new_scans_site_takes_no_pose_from_the_scenes_defaults():
    defaults = '<default><site pos="1 0 0" euler="90 0 0"/></default>'
    spec = mujoco.MjSpec.from_string(f"<mujoco>{defaults}<worldbody><body/></worldbody></mujoco>")
    scene_files.add_scan_site(spec.worldbody.first_body(), "scan")
    site = spec.compile().site("scan")
    assert [*site.pos, *site.quat] == [0, 0, 0, 1, 0, 0, 0]
