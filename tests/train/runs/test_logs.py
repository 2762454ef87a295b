"""Damage to metrics.jsonl costs only the rows that it touches."""

import subprocess
import sys

import numpy as np
import pytest
from tensorboardX import SummaryWriter

from train.runs import best
from train.runs.logs import Log, read_rows


def write(folder, steps, start=0):
    log = Log(folder, start)
    for step in steps:
        log.add({"step": step, "loss": 0.5})
    log.close()


@pytest.mark.filterwarnings("ignore:.*damaged")
def test_any_bad_byte_in_one_row_spares_the_others_on_resuming(tmp_path):
    write(tmp_path, range(10, 90, 10))
    whole = (tmp_path / "metrics.jsonl").read_bytes()
    length = whole.index(b"\n") + 1
    for at in range(2 * length, 3 * length - 1):
        for byte in b'\xff\x009\r\n"':
            damaged = whole[:at] + bytes([byte]) + whole[at + 1 :]
            (tmp_path / "metrics.jsonl").write_bytes(damaged + b'{"step": 9')
            write(tmp_path, [70], start=60)
            assert (tmp_path / "metrics.jsonl").read_bytes() == damaged[: 7 * length]
            steps = [row["step"] for row in read_rows(tmp_path)]
            assert steps[:2] + steps[-4:] == [10, 20, 40, 50, 60, 70]


def test_the_damage_is_named_and_later_rows_reach_tensorboard(tmp_path):
    write(tmp_path, [1, 2, 3, 4, 5])
    path = tmp_path / "metrics.jsonl"
    path.write_bytes(path.read_bytes().replace(b'"step": 3', b'"step": \xff'))
    with pytest.warns(UserWarning, match="damaged, and passed over: line 3"):
        write(tmp_path, [], start=5)
    (events,) = tmp_path.glob("events.*")
    assert events.read_bytes().count(b"loss") == 4


def test_a_score_is_the_mean_of_enough_of_the_latest_episodes():
    def row(episodes, success):
        return {"rollout/episodes": episodes, "rollout/success_rate": success, "rollout/reward": 10 * success}

    none_ended = {"rollout/episodes": 0}
    np.testing.assert_allclose(best.recent_score([row(64, 0), row(60, 0.5), none_ended, row(20, 1)]), [0.625, 6.25])
    assert best.recent_score([row(63, 1)]) is None and best.recent_score([row(64, 1), none_ended]) is None


def test_a_users_own_events_are_kept(tmp_path):
    with SummaryWriter(str(tmp_path)) as writer:
        writer.add_scalar("real_robot/success", 0.8, 64)
    (mine,) = tmp_path.iterdir()
    (tmp_path / "events.out.tfevents.1700000000.mjxsim").touch()
    Log(tmp_path, 0).close()
    assert mine.exists() and len(list(tmp_path.glob("events.*"))) == 2


@pytest.mark.slow
def test_importing_neither_loads_nor_hides_torch():
    program = "import sys, train.runs.logs; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
