"""`mjxsim robot`, and the tasks in the scenes that it makes."""

from unittest import mock

import arms
import mujoco
import numpy as np
import pytest
from commands import cli
from lxml import etree
from pictures import plain_splats

import mjxsim
import render
import train
from mjxsim.keyframes import posed
from mjxsim.robots import actuators, stage
from mjxsim.robots.colliders import _convex_pieces
from mjxsim.scans.geoms import colliders, half_spaces
from mjxsim.tools.experts import try_expert
from render.common.errors import UserError


@pytest.fixture(scope="module")
def large_arm(cpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    cli("robot", arms.large_arm(folder), "--out", folder / "out")
    return folder / "out/scene.xml"


@pytest.mark.slow
def test_the_scene_is_plain_mjcf_that_holds_its_home_pose_with_nothing_between_its_jaws(small_arm):
    model = mujoco.MjModel.from_xml_path(str(small_arm))
    data = posed(model, "home")
    start = data.qpos.copy()
    mujoco.mj_step(model, data, 400)
    np.testing.assert_allclose(data.qpos, start, atol=2e-3)
    pinch = data.site("pinch").xpos
    clearances = [(half_spaces(model, data, geom) @ [*pinch, 1]).max() for geom in colliders(model)]
    assert min(clearances) > model.geom("bottle").size[0]
    np.testing.assert_allclose(pinch[:2], data.body("bottle").xpos[:2], atol=2e-3)
    assert (small_arm.parent / "robot.png").is_file()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arm", "task", "options"),
    [
        ("small_arm", "lift", ["real=true"]),
        ("small_arm", "stack", []),
        ("large_arm", "lift", []),
        pytest.param("small_arm", "reach", [], marks=pytest.mark.long),
        pytest.param("large_arm", "stack", [], marks=pytest.mark.long),
    ],
)
def test_the_experts_succeed_with_no_edit(request, arm, task, options):
    is_fine, text = try_expert(mjxsim.load_scene(request.getfixturevalue(arm)), task, options)
    assert is_fine, text


@pytest.mark.slow
def test_a_goal_out_of_reach_or_an_object_too_wide_is_refused(small_arm, tmp_path):
    with pytest.raises(UserError, match="cannot reach a goal"):
        train.fit("reach", scene=small_arm, option={"object_range": 0.3}, out=tmp_path / "run")
    assert try_expert(mjxsim.load_scene(small_arm), "stack", ["block_size=0.07"])[0] is False
    task = mjxsim.tasks.Stack(block_size=0.062, object_range=0)
    env = mjxsim.make(task, 1, small_arm)
    with pytest.raises(UserError, match="the object is 62 mm wide"):
        env.task.check(env.sim.scene)


@pytest.mark.parametrize(("upper", "is_told"), [("1.75", False), ("3.5", True)])
def test_zero_angles_that_deploy_would_refuse_are_told_at_once(tmp_path, capsys, upper, is_told):
    file = arms.small_arm(tmp_path)
    file.write_text(file.read_text().replace('upper="1.75"', f'upper="{upper}"'))
    with mock.patch.object(actuators, "set_solver", side_effect=UserError("far enough")), pytest.raises(UserError):
        cli("robot", file, "--out", tmp_path / "out")
    said = capsys.readouterr().out
    assert "arm: shoulder_pan" in said
    assert ("zero angles: those of shoulder_lift are not LeRobot's" in said) == is_told


def test_a_finger_is_split_once_and_another_afresh():
    def whole(mesh, **_):
        return [(mesh.vertices, mesh.indices)]

    fingers = [arms.box([0, 0, 0], [length, 0.01, 0.01]) for length in (0.03, 0.04, 0.03)]
    with mock.patch("coacd.run_coacd", side_effect=whole) as split:
        lengths = [_convex_pieces(finger)[0].max() for finger in fingers]
    assert lengths == [0.03, 0.04, 0.03] and split.call_count == 2


@pytest.mark.slow
def test_sizes_follow_the_arm_unless_they_are_given(small_arm):
    class Own(mjxsim.tasks.Lift):
        object_range = (0.01, 0.02)

    scene = mjxsim.load_scene(small_arm)
    (scale,) = scene.model.numeric("task:scale").data
    tasks = [mjxsim.tasks.Lift(), Own(lift_height=0.03)]
    for task in tasks * 2:  # Preparing again scales nothing twice.
        task.prepare(scene)
    assert scale < 0.6 and [(*task.object_range, task.lift_height) for task in tasks] == [
        pytest.approx((0.08 * scale, 0.08 * scale, 0.1 * scale)),
        (0.01, 0.02, 0.03),
    ]


@pytest.mark.slow
def test_it_stands_on_a_scans_table_and_not_on_its_floor_or_ceiling(cpu, tmp_path):
    rng = np.random.default_rng(0)
    sheets = [(3.0, 0.0), (3.0, 2.5), (0.9, 0.72)]  # half a side, and a height
    means = np.vstack(
        [np.c_[rng.uniform(-side, side, (60_000, 2)), rng.normal(z, 0.002, 60_000)] for side, z in sheets]
    )
    render.save_splats(tmp_path / "room.ply", plain_splats(means, 0.01, 0.6))
    (tmp_path / "room.xml").write_text(
        '<mujoco><compiler meshdir="elsewhere"/><default><default class="visual"/></default>'
        '<custom><text name="world:splat" data="room.ply"/></custom></mujoco>'
    )
    place = ["robot", arms.large_arm(tmp_path), "--scene", tmp_path / "room.xml", "--out", tmp_path / "out"]
    with pytest.raises(UserError, match=r"0\.72 under the base, and -?0\.00 under the hand"):
        cli(*place, "--at", 0.7, 0)
    cli(*place, "--at", 0.7, 0, "--yaw", 180)
    scene = mjxsim.load_scene(tmp_path / "out/scene.xml")
    data = posed(scene.model, "home")
    mujoco.mj_step(scene.model, data, 200)
    np.testing.assert_allclose(data.body("arm/l0").xpos, [0.7, 0, 0.72], atol=2e-3)
    assert data.body("bottle").xpos[0] < 0.4 and data.body("bottle").xpos[2] == pytest.approx(0.745, abs=2e-3)
    assert len(scene.splats["world"]) == len(means)
    with pytest.raises(UserError, match="holds a robot already"):
        cli(*place[:3], tmp_path / "out/scene.xml", "--at", 0, 0, "--out", tmp_path / "two")


@pytest.mark.slow
def test_a_bare_flange_with_its_last_joint_in_its_face_sees_the_object(cpu, tmp_path):
    file = arms.small_arm(tmp_path)
    robot = etree.parse(file).getroot()
    for part in robot.xpath('link[@name="jaw"] | joint[@name="gripper"] | link[@name="palm"]/*[geometry]'):
        part.getparent().remove(part)
    file.write_bytes(etree.tostring(robot))
    cli("robot", file, "--out", tmp_path / "out")
    model = mjxsim.load_scene(tmp_path / "out/scene.xml").model
    frame = render.Renderer(model, camera="wrist", outputs=["segmentation"])(model, posed(model, "home"))
    assert set(np.unique(frame.segmentation[..., 0])) - {-1} >= {model.geom("bottle").id, model.geom("robot_table").id}


@pytest.mark.long
def test_menageries_arm_without_a_gripper_reaches(cpu, data_dir, tmp_path):
    cli("robot", data_dir / "robots/universal_robots_ur5e/ur5e.xml", "--out", tmp_path)
    assert try_expert(mjxsim.load_scene(tmp_path / "scene.xml"), "reach", [])[0]


@pytest.mark.parametrize(
    ("edit", "flags", "words"),
    [
        (("gripper", "j6x"), ["--gripper", "thumb"], "unknown joint 'thumb'"),
        (("", ""), ["--gripper", "shoulder_lift"], "3 or more driven joints"),
        (("", ""), ["--at", "0", "0"], "--scene and --at X Y go together"),
        (("", ""), ["--arg", "a=b"], r"for a \.xacro file"),
        (("</robot>", ""), [], "not well-formed XML"),
        (('name="gripper"', 'name="j6"'), [], "give one of .*j6 with --gripper"),
    ],
)
def test_what_it_cannot_work_out_it_asks_for_and_writes_nothing(tmp_path, edit, flags, words):
    file = arms.small_arm(tmp_path)
    file.write_text(file.read_text().replace(*edit))
    with pytest.raises(UserError, match=words):
        cli("robot", file, "--out", tmp_path / "out", *flags)
    assert not (tmp_path / "out").exists()


def test_a_dense_object_is_not_taken_for_the_table_that_it_stands_on():
    rng = np.random.default_rng(0)
    table = np.c_[rng.uniform(-0.2, 0.2, (3000, 2)), rng.normal(0.8, 0.01, 3000)]
    toy = rng.uniform([-0.015, -0.015, 0.8], [0.015, 0.015, 0.86], (20_000, 3))
    room = mjxsim.Scene(mujoco.MjSpec().compile(), {"world": plain_splats(np.vstack([table, toy]), 0.01, 0.6)})
    assert stage.surface_height(room, np.zeros(2)) == pytest.approx(0.8, abs=0.005)


def test_the_object_is_never_put_inside_another():
    body = '<body name="{}"><freejoint/><geom size="0.02"/></body>'
    bodies = body.format("toy") + body.format("bottle")
    xml = f'<mujoco><worldbody>{bodies}</worldbody><keyframe><key name="home"/></keyframe></mujoco>'
    with pytest.raises(UserError, match="'toy' stands where"):
        stage.require_room_for_object(mujoco.MjModel.from_xml_string(xml))


@pytest.mark.parametrize(("given", "kept"), [("-1 1", [0, 0.04]), ("-0.01 0.04", [-0.01, 0.04])])
def test_a_servos_range_that_limits_nothing_becomes_its_joints(given, kept):
    spec = mujoco.MjSpec.from_string(
        '<mujoco><worldbody><body><joint name="finger" type="slide" range="0 0.04"/><geom size="0.01"/></body>'
        f'</worldbody><actuator><position name="finger" joint="finger" ctrlrange="{given}"/></actuator></mujoco>'
    )
    actuators.add_servos(spec, mock.Mock(arm=(), gripper="finger"))
    np.testing.assert_allclose(spec.compile().actuator_ctrlrange, [kept])
