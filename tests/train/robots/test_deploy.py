"""From a run to an arm: exports, datasets in its units, and LeRobot's own SO-101 class on the stand-in."""

import json
import os

import arms
import numpy as np
import pyarrow.parquet as pq
import pytest
from commands import cli

import mjxsim
import train
from render.common.errors import UserError
from train.export import export_policy
from train.robots import arm, driver, feetech
from train.robots.description import describe


def test_an_export_whose_description_does_not_match_its_inputs_is_refused(cpu, tmp_path):
    class Longer(mjxsim.tasks.Reach):
        def observe(self, key, model, data, memory, frames):
            return super().observe(key, model, data, memory, frames) | {"proprio": data.qpos}

    with pytest.raises(UserError, match=r"Longer\.describe names .* of 'proprio', which has 15"):
        export_policy(None, 0, None, mjxsim.make(Longer(size=16), 1), tmp_path / "export")
    assert not (tmp_path / "export").exists()


def test_the_bus_answers_as_feetechs_manual_says():
    bus = feetech.Bus(np.array([[100, 4000]]), lambda: np.array([1304]))
    with bus.serving():
        port = os.open(bus.port, os.O_RDWR | os.O_NOCTTY)
        os.write(port, bytes.fromhex("ffff0104023802be"))
        assert os.read(port, 8).hex() == "ffff0104001805dd"
        os.write(port, bytes.fromhex("fffffe07832a0201000842") + bytes.fromhex("fffffe07832a0201000900"))
        assert bus.commands()[0].tolist() == [2048]  # The second packet's checksum is wrong.
        os.close(port)


@pytest.mark.slow
def test_a_dataset_in_a_real_arms_units_has_only_what_lerobot_records(small_arm, tmp_path):
    flags = {"scene": small_arm, "option": {"real": True, "size": 16}, "format": "lerobot", "noise": 0}
    train.record("lift", tmp_path / "real", 1, robot="so_follower", **flags)
    info = json.loads((tmp_path / "real/meta/info.json").read_text())
    bookkeeping = {"timestamp", "frame_index", "episode_index", "index", "task_index"}
    assert info["features"].keys() == {"action", "observation.state", "observation.images.wrist", *bookkeeping}
    assert info["features"]["action"]["names"] == [f"{name}.pos" for name in arms.MOTORS]
    assert (info["robot_type"], info["fps"]) == ("so_follower", 10)
    rows = pq.read_table(tmp_path / "real/data/chunk-000/file-000.parquet").to_pydict()
    model = mjxsim.load_scene(small_arm).model
    home = model.key("home").qpos[:6]
    np.testing.assert_allclose(
        rows["observation.state"][0], [*np.degrees(home[:5]), 100 * (home[5] + 0.3) / 1.9], atol=0.01
    )
    np.testing.assert_allclose(rows["action"][-1][:5], rows["observation.state"][-1][:5], atol=2)
    assert rows["action"][-1][5] == pytest.approx(0, abs=0.01) and rows["observation.state"][-1][5] > 5  # It holds on.


@pytest.fixture(scope="module")
def export(small_arm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deploy")
    options = {"real": True, "size": 32}
    train.fit("reach", scene=small_arm, option=options, steps=12_288, out=folder / "run").export(folder / "export")
    return folder / "export"


@pytest.fixture
def stand_ins(lerobot, monkeypatch):
    """Those that `deploy` makes."""
    from train.robots.stand_in import StandIn

    made = []
    construct = StandIn.__init__
    monkeypatch.setattr(StandIn, "__init__", lambda self, *given: made.append(self) or construct(self, *given))
    return made


@pytest.mark.long
class TestWithLeRobot:
    def test_a_policy_reaches_on_the_stand_in(self, stand_ins, export, small_arm, capsys):
        assert not cli("deploy", export, "--stand-in", small_arm, "--episodes", 8)
        printed = capsys.readouterr().out
        assert float(printed.partition("success ")[2].partition("%")[0]) >= 75 and "rate: 10.0" in printed

    def test_a_dry_run_writes_nothing_to_the_servos(self, stand_ins, export, small_arm):
        assert not cli("deploy", export, "--stand-in", small_arm, "--dry-run", "--seconds", 0.3)
        assert stand_ins[0].bus.writes == 0

    def test_ctrl_c_leaves_the_torque_on(self, stand_ins, export, small_arm, monkeypatch):
        def interrupt(self, obs):
            raise KeyboardInterrupt

        monkeypatch.setattr(driver.Driver, "_choose", interrupt)
        with pytest.raises(KeyboardInterrupt):
            cli("deploy", export, "--stand-in", small_arm)
        assert stand_ins[0].bus._registers[:, 40].all()

    def test_an_arm_that_is_holding_is_not_let_go_and_another_robots_export_is_refused(
        self, stand_ins, export, tmp_path
    ):
        about = json.loads((export / "policy.json").read_text())
        joints = describe(about, "export").joints
        half_travels = [feetech.TICKS_PER_RADIAN * np.ptp(joint.ends) / 2 for joint in joints.each]
        bus = feetech.Bus(feetech.MIDDLE + np.outer(half_travels, [-1, 1]), lambda: np.full(6, 2300))
        with bus.serving():
            robot = arm.make_robot("so101_follower", bus.port, None, tmp_path, {})
            writes = []
            for _ in range(2):
                with arm.Arm(robot, joints).connected(may_move=True):
                    goals, has_torque = bus.commands()
                    writes.append(bus.writes)
                assert np.abs(goals - 2300).max() <= 1 and has_torque.all()
            assert writes[0] == writes[1]

            about["mapping"]["joints"][1]["ends"] = [-3.3, 0.17]  # as with the maker's old zeros
            with pytest.raises(UserError, match=r"another robot.*shoulder_lift goes from -189 to 10"):
                arm.Arm(robot, describe(about, "export").joints).connected(may_move=True).__enter__()
            about["mapping"]["joints"][1]["name"] = "joint2"
            with pytest.raises(UserError, match="another robot: its joints are shoulder_pan, joint2"):
                arm.Arm(robot, describe(about, "export").joints)
