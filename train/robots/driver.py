"""Driving an arm by a policy. At any fault no more is sent, so that the servos hold their last targets."""

import time
from typing import Protocol

import numpy as np
from PIL import Image

from train.robots.arm import Arm
from train.robots.description import Camera, Description
from train.robots.timing import Tick
from train.serve import Export, Refused

HOMING_SPEED = 0.35  # rad/s
_SETTLING_SECONDS = 0.6
_OLDEST_FRAME = 0.25  # seconds
_STRAYED_STEPS = 2  # beyond its lead, at which a joint is taken not to follow


class Stopped(Exception):
    """It is not safe to go on."""


class Clock(Protocol):
    """Time, in seconds."""

    def now(self) -> float: ...

    def sleep_until(self, moment: float) -> None: ...


class WallClock:
    """Real time, by the clock with which LeRobot stamps frames."""

    def now(self) -> float:
        return time.perf_counter()

    def sleep_until(self, moment: float) -> None:
        time.sleep(max(moment - self.now(), 0))


class Driver:
    """Runs an export on a connected arm.

    Args:
        export: The policy.
        described: Its description.
        arm: The arm.
        clock: The arm's time.
        may_move: If not, nothing is sent, and the policy sees targets that are where the joints are.

    Attributes:
        episodes: The steps of each episode so far.
    """

    def __init__(self, export: Export, described: Description, arm: Arm, clock: Clock, may_move: bool) -> None:
        self._export = export
        self._described = described
        self._joints = described.joints
        self._arm = arm
        self._clock = clock
        self._may_move = may_move
        self._targets = arm.targets()
        self._newest: dict[str, tuple[np.ndarray, float]] = {}  # each camera's frame, and when it was first seen
        self.episodes: list[list[Tick]] = []

    def go_home(self) -> None:
        """Move slowly to the home pose, along a straight line in the joints' angles."""
        if not self._may_move:
            return
        period = self._described.period
        start = self._targets
        steps = int(np.ceil(np.abs(self._joints.home - start).max() / (HOMING_SPEED * period)))
        for targets in np.linspace(start, self._joints.home, steps + 1)[1:]:
            began = self._clock.now()
            self._check_joints(self._arm.positions())
            self._send(targets)
            self._clock.sleep_until(began + period)

    def play(self, steps: int) -> None:
        """Let the arm and the pictures settle, and play one episode."""
        period = self._described.period
        ticks: list[Tick] = []
        self.episodes.append(ticks)
        self._export.reset()
        self._newest.clear()
        pictures: dict[str, np.ndarray] = {}
        start = self._clock.now() + _SETTLING_SECONDS
        for step in range(steps):
            due = start + step * period
            self._clock.sleep_until(due)
            began = self._clock.now()
            measured, frames = self._observe()
            ages = {name: self._clock.now() - self._arm.arrival(name) for name in frames}
            for name, camera in self._described.cameras.items():
                if step % camera.every == 0:
                    pictures[name] = _shrunk(name, frames[name], camera)
            targets = self._targets if self._may_move else measured
            action = self._choose(pictures | {"proprio": self._joints.proprio(targets, measured)})
            taken = self._clock.now() - due
            if taken > period:
                raise Stopped(f"a step was late: it took {1000 * taken:.0f} ms, of the {1000 * period:.0f} that it has")
            if self._may_move:
                self._send(self._joints.next_targets(targets, measured, action))
            ticks.append(Tick(began, self._clock.now() - began, measured, dict(pictures), ages, action))
        self._clock.sleep_until(start + steps * period)

    def _choose(self, obs: dict[str, np.ndarray]) -> np.ndarray:
        try:
            return self._export(obs)
        except Refused as error:
            raise Stopped(str(error)) from None

    def _observe(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Read the arm and its cameras, and stop if either cannot be trusted."""
        measured, frames = self._arm.observe()
        self._check_joints(measured)
        self._check_frames(frames)
        return measured, frames

    def _check_joints(self, measured: np.ndarray) -> None:
        joints = self._joints
        for index in np.flatnonzero(~np.isfinite(measured)):
            raise Stopped(f"the position of {joints.names[index]} is NaN")
        strayed = np.abs(self._targets - measured) > joints.lead + _STRAYED_STEPS * joints.step
        for index in np.flatnonzero(strayed & self._may_move):
            raise Stopped(f"{joints.names[index]} does not follow its target; is it blocked?")

    def _check_frames(self, frames: dict[str, np.ndarray]) -> None:
        now = self._clock.now()
        for name, frame in frames.items():
            # A sensor's noise makes each frame differ, so one that repeats is from a camera that has frozen.
            if name not in self._newest or not np.array_equal(frame, self._newest[name][0]):
                self._newest[name] = frame, now
            age = now - min(self._arm.arrival(name), self._newest[name][1])
            if age > _OLDEST_FRAME:
                raise Stopped(f"the camera {name} is stale: its newest frame is {1000 * age:.0f} ms old")

    def _send(self, targets: np.ndarray) -> None:
        """Send targets, which move by no more than a step of the policy's."""
        most = np.maximum(self._joints.step, HOMING_SPEED * self._described.period)
        self._targets = targets.clip(self._targets - most, self._targets + most)
        self._arm.command(self._targets)


def _shrunk(name: str, frame: np.ndarray, camera: Camera) -> np.ndarray:
    """Average the policy's window of a frame down to the policy's size."""
    if frame.shape != (*camera.resolution[::-1], 3):
        raise Stopped(f"the camera {name} gives frames of the shape {frame.shape}, not of {camera.resolution} pixels")
    x, y, width, height = camera.window
    box = (x, y, x + width, y + height)
    return np.asarray(Image.fromarray(frame).resize((camera.width, camera.height), Image.Resampling.BOX, box))
