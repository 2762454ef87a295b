"""`mjxsim identify`, on motions of an arm in C MuJoCo whose servos are known."""

import json
import re

import arms
import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import cli

from mjxsim.keyframes import posed
from mjxsim.robots.recordings import Servos, read_recordings
from render.common.errors import UserError

SERVOS = Servos(["pan", "wrist_roll", "gripper"], np.array([[-2, 2], [-2, 2], [0, 2.0]]), [None, None, (0, 2.0)])
TIMES = np.arange(60) / 50
COMMANDS = np.column_stack([np.sin(TIMES), -TIMES, TIMES / 2]).round(4)
POSITIONS = COMMANDS / 2


def table(header, *columns, delimiter=","):
    rows = (delimiter.join(f"{x:.10f}" for x in row) for row in np.column_stack(columns))
    return "\n".join([delimiter.join(header), *rows]) + "\n"


def labels(pattern):
    return [pattern.format(name) for name in SERVOS.names]


PLAIN = table(["time", *labels("{}.command"), *labels("{}.position")], TIMES, COMMANDS, POSITIONS)


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig") + b",,,\r\n\r\n",
        PLAIN.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + re.sub(r"(?<=\d)\.", ",", PLAIN.replace(",", ";"))).encode("cp1252"),
        table(
            ["Time (ms)", *labels("{} (°)"), *labels("Goal {} (°)")], 1e3 * TIMES, *np.degrees([POSITIONS, COMMANDS])
        ).encode("cp1252"),
        table(
            [*labels("{}_vel"), "t", *labels("action.{}.pos"), *labels("{}")],
            9 * COMMANDS,
            1e6 * TIMES,
            COMMANDS,
            POSITIONS,
        ).encode(),
        ("Arm 2,,,\n,,,\n# time: 12:00, Monday\n" + PLAIN.replace("\n", "\n# slowly\n", 1)).encode(),
        table(["t", *labels("{} goal"), *labels("{}")], TIMES, np.degrees(COMMANDS), POSITIONS)
        .replace("\n", "\ns,deg,deg,deg,rad,rad,rad\n", 1)
        .encode(),
    ],
    ids=["plain", "excel", "unicode text", "german", "degrees and ms", "other columns", "titles", "a row of units"],
)
def test_tables_as_people_save_them(tmp_path, data):
    (tmp_path / "a.csv").write_bytes(data)
    (found,) = read_recordings(tmp_path / "a.csv", SERVOS, None)
    np.testing.assert_allclose(
        np.c_[found.times, found.commands, found.positions], np.c_[TIMES, COMMANDS, POSITIONS], atol=1e-6
    )


def test_a_lerobot_dataset_and_a_pair_of_sages_files(tmp_path):
    def in_lerobots_units(values):
        return np.c_[np.degrees(values[:, :2]), 50 * values[:, 2]][:, ::-1].tolist() * 2

    (tmp_path / "set/meta").mkdir(parents=True)
    (tmp_path / "set/data/chunk-000").mkdir(parents=True)
    feature = {"names": labels("{}.pos")[::-1]}
    (tmp_path / "set/meta/info.json").write_text(
        json.dumps({"features": {"action": feature, "observation.state": feature}})
    )
    columns = {"action": in_lerobots_units(COMMANDS), "observation.state": in_lerobots_units(POSITIONS)}
    columns |= {"timestamp": np.tile(TIMES, 2), "episode_index": np.repeat([0, 1], len(TIMES))}
    pq.write_table(pa.table(columns), tmp_path / "set/data/chunk-000/file-000.parquet")
    (tmp_path / "sage/one").mkdir(parents=True)
    for name, values in {"control": COMMANDS, "state_motor": POSITIONS}.items():
        rows = [f'X,{1e6 * time},"{(row / [1, 1, 2]).tolist()}"' for time, row in zip(TIMES, values, strict=True)]
        (tmp_path / f"sage/one/{name}.csv").write_text("\n".join(["type,timestamp,positions", *rows]))
    found = read_recordings(tmp_path / "set", SERVOS, None) + read_recordings(tmp_path / "sage", SERVOS, None)
    assert len(found) == 3
    for each in found:
        np.testing.assert_allclose(
            np.c_[each.times, each.commands, each.positions], np.c_[TIMES, COMMANDS, POSITIONS], atol=1e-6
        )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        (PLAIN.replace("time", "when"), "no column is named time"),
        (PLAIN.replace(".command", ".vel"), "both commands and positions"),
        (PLAIN.replace("wrist_roll.position", "pan.angle"), "two columns are of pan"),
        (PLAIN + "1.3,0,0,nan,0,0,0\n", "line 62 has 'nan'"),
        (PLAIN + "#DIV/0!,0,0,0,0,0,0\n", "line 62 has '#DIV/0!'"),
        (PLAIN + "0,0,0,0,0,0,0\n", "times must rise"),
        (
            table(["time", *labels("{} cmd"), *labels("{}")], TIMES, *np.degrees([COMMANDS, POSITIONS])),
            "the right --units",
        ),
    ],
    ids=range(8),
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=words):
        read_recordings(tmp_path / "a.csv", SERVOS, None)


def motion(model, seed, delay=0.0):
    """Play 10 s of random steps and ramps at 50 Hz. Returns the times, the commands and the positions."""
    rng = np.random.default_rng(seed)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    data = posed(model, "home")
    times = np.arange(500) / 50
    waypoints = data.ctrl + np.vstack([np.zeros(6), rng.uniform(-0.25, 0.25, (16, 6))])
    commands = np.transpose([np.interp(times, np.sort([0, *rng.uniform(0, 10, 16)]), joint) for joint in waypoints.T])
    positions = []
    for row in range(len(times)):
        positions.append([data.joint(name).qpos[0] for name in arms.MOTORS])
        data.ctrl = commands[max(row - round(50 * delay), 0)]
        mujoco.mj_step(model, data, 8)
    return times, commands, np.array(positions)


@pytest.mark.slow
def test_the_fitted_scene_moves_in_plain_mujoco_as_the_arm_did(small_arm, tmp_path, capsys):
    real = mujoco.MjModel.from_xml_path(str(small_arm))
    real.actuator_gainprm[:, 0] = 12
    real.actuator_biasprm[:, 1:3] = -12, -0.1
    real.dof_damping[:6] = 0.9
    real.dof_frictionloss[:6] = 0.08
    real.dof_armature[:6] = 0.03
    header = ["time", *(f"{name}.command" for name in arms.MOTORS), *arms.MOTORS]
    (tmp_path / "motions").mkdir()
    for seed in range(5):
        (tmp_path / f"motions/{seed}.csv").write_text(table(header, *motion(real, seed, delay=0.06)))
    cli("identify", small_arm, tmp_path / "motions", "--out", tmp_path / "out")
    after, before = map(float, re.search(r"is (\S+) degrees RMS.* was (\S+)", capsys.readouterr().out).groups())
    assert after < 0.15 and before > 2

    fitted = mujoco.MjModel.from_xml_path(str(tmp_path / "out/scene.xml"))
    np.testing.assert_allclose(fitted.actuator_gainprm[1:3, 0], 12, rtol=0.15)  # of the joints that bear weight
    np.testing.assert_allclose(fitted.actuator_delay, 0.06, atol=0.012)
    data = posed(fitted, "home")
    start = data.qpos.copy()
    mujoco.mj_step(fitted, data, 400)
    np.testing.assert_allclose(data.qpos, start, atol=3e-3)
    fitted.key_ctrl = real.key_ctrl
    assert np.degrees(motion(fitted, 9)[2] - motion(real, 9, delay=0.06)[2]).std() < 0.2
    assert (tmp_path / "out/identify.png").is_file()
