"""The driver's guards, on a scripted arm and policy. test_deploy.py has LeRobot itself."""

import subprocess
import sys

import numpy as np
import pytest

from render.maths.joints import Joint, Joints
from train.robots import timing
from train.robots.description import Camera, Delays, Description
from train.robots.driver import HOMING_SPEED, Driver, Stopped
from train.serve import Refused

JOINTS = Joints([Joint("a", 0.5, -1, 1, 0.08, 0.4, (-1, 1)), Joint("b", 0.0, -1, 1, 0.08, 0.4, (-1, 1))])
CAMERA = Camera(width=4, height=4, resolution=(16, 8), window=(4, 0, 8, 8), every=1)
DESCRIBED = Description(JOINTS, {"eye": CAMERA}, 0.1, 20, Delays((0, 0.05), (0, 0), {"eye": (0.03, 0.08)}))


class Scripted:
    """Arm, clock and policy in one. From its sixth step of an episode on, it has a fault."""

    def __init__(self, fault=None):
        self.time = 0.0
        self.sent = [np.array([-0.9, 0.2])]
        self.seen = []
        self._fault = fault
        self._rng = np.random.default_rng(0)

    def has(self, fault):
        return self._fault == fault and len(self.seen) >= 5

    def now(self):
        return self.time

    def sleep_until(self, moment):
        self.time = max(self.time, moment)

    def targets(self):
        return self.sent[-1]

    def positions(self):
        return self.sent[-1] + (np.nan if self.has("nan") else 0.7 * self.has("pushed"))

    def observe(self):
        frame = np.zeros((8, 16, 3), np.uint8)
        frame[:, 4:12] = 200 if self.has("frozen") else self._rng.integers(190, 210, (8, 8, 3))
        return self.positions(), {"eye": frame}

    def arrival(self, camera):
        return self.time - (0.3 if self.has("old") else 0.02)

    def command(self, targets):
        self.sent.append(targets)

    def reset(self):
        self.homing = len(self.sent)

    def __call__(self, obs):
        if self.has("refused"):
            raise Refused("the policy's action is NaN")
        self.time += 0.11 if self.has("slow") else 0.01
        self.seen.append(obs)
        return np.array([50.0, -1.0])


def driven(rig, may_move=True):
    driver = Driver(rig, DESCRIBED, rig, rig, may_move)
    driver.go_home()
    driver.play(20)
    return driver


def test_it_goes_home_slowly_and_then_within_each_steps_limits():
    rig = Scripted()
    driver = driven(rig)
    moves = np.abs(np.diff(rig.sent, axis=0))
    assert moves[: rig.homing - 1].max() <= HOMING_SPEED * 0.1 + 1e-6 and moves.max() == pytest.approx(0.08)
    np.testing.assert_allclose([rig.sent[rig.homing - 1], rig.sent[-1]], [JOINTS.home, [1, -1]], atol=1e-6)
    assert rig.seen[0]["eye"].shape == (4, 4, 3) and rig.seen[0]["eye"].min() >= 190  # only the window
    rate, action, camera = timing.report(driver.episodes, DESCRIBED)
    assert rate == "rate: 10.0 steps a second; trained for 10.0"
    assert action.startswith("action delay: 10 ms") and camera.endswith("20 ms or more; trained for 30 to 80")


@pytest.mark.parametrize(
    ("fault", "words", "steps"),
    [
        ("nan", "position of a is NaN", 5),
        ("refused", "action is NaN", 5),
        ("slow", "a step was late", 5),
        ("old", "eye is stale", 5),
        ("frozen", "eye is stale", 8),
        ("pushed", "does not follow", 5),
    ],
)
def test_at_a_fault_it_stops_and_sends_no_more(fault, words, steps):
    rig = Scripted(fault)
    with pytest.raises(Stopped, match=words):
        driven(rig)
    assert len(rig.sent) - rig.homing == steps


def test_a_dry_run_sends_nothing():
    rig = Scripted()
    driven(rig, may_move=False)
    assert len(rig.sent) == 1 and len(rig.seen) == 20


@pytest.mark.parametrize("delay", [0.04, 0.13, 0.26])
def test_a_cameras_delay_is_found_from_the_motion(delay):
    rng = np.random.default_rng(0)
    knots = np.cumsum(rng.normal(0, 0.1, 60) * (rng.random(60) < 0.6))

    def angle(time):
        return np.interp(time, np.arange(60) * 0.23, knots)

    def picture(time):
        return np.sin(8 * (np.linspace(0, 3, 64) + angle(time - delay))).reshape(8, 8, 1)

    ticks = [
        timing.Tick(t, 0, np.array([angle(t)]), {"eye": picture(t)}, {"eye": 0}, None) for t in np.arange(120) / 10
    ]
    assert timing.camera_delay([ticks], "eye") == pytest.approx(delay, abs=0.025)
    assert ("WHICH IS LESS" in list(timing.report([ticks], DESCRIBED))[2]) == (delay > 0.1)


def test_it_needs_neither_jax_nor_mujoco():
    program = """
import sys
sys.modules["jax"] = sys.modules["mujoco"] = None
import train.robots.driver
from render.common.commands import main
main("deploy", "nowhere", "--port", "none")
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert result.returncode == 2 and "nowhere is not a whole export" in result.stderr
