"""Real arm, through LeRobot's own robot and camera classes."""

import contextlib
import dataclasses
import importlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from render.common.errors import UserError, one_line
from render.maths.joints import MOST_DISAGREEMENT, Joint, Joints
from train.robots.description import Camera

_FRAMES_PER_SECOND = 30
_TICKS = 4095  # in a turn of a servo's encoder, as LeRobot counts them
_FULL_TURN = 300.0  # degrees, from which a joint's calibration says nothing of its travel
_FAULTS = (OSError, RuntimeError)  # which LeRobot raises when a device fails


def make_robot(kind: str, port: str, name: str | None, calibrations: Path | None, cameras: Mapping[str, Any]) -> Any:
    """Construct LeRobot's robot of a type such as "so101_follower". It keeps its torque when it is disconnected."""
    from lerobot.robots import RobotConfig, make_robot_from_config

    for module in ("so_follower", "koch_follower"):  # Importing one makes its types known.
        importlib.import_module(f"lerobot.robots.{module}")
    needed = {"port", "use_degrees", "disable_torque_on_disconnect"}
    known = {
        choice: config
        for choice, config in RobotConfig.get_known_choices().items()
        if needed <= {field.name for field in dataclasses.fields(config)}
    }
    if kind not in known:
        raise UserError(f"--robot must be one of {', '.join(sorted(known))}, not {kind!r}")
    config = known[kind](
        port=port,
        id=name,
        calibration_dir=calibrations,
        cameras=dict(cameras),
        use_degrees=True,
        disable_torque_on_disconnect=False,
    )
    return make_robot_from_config(config)


def camera_configs(wanted: Mapping[str, Camera], given: tuple[str, ...]) -> dict[str, Any]:
    """Configure LeRobot's camera for each `--camera NAME=DEVICE`."""
    devices = dict(entry.partition("=")[::2] for entry in given)
    full_names = {name.rpartition("/")[2]: name for name in wanted} | {name: name for name in wanted}
    if not all(devices.values()) or sorted(full_names.get(name, "") for name in devices) != sorted(wanted):
        flags = " ".join(f"--camera {name}={index}" for index, name in enumerate(wanted)) or "no --camera"
        raise UserError(f"give a device for each camera of the policy, as in: {flags}")
    from lerobot.cameras.opencv import OpenCVCameraConfig

    configs = {}
    for name, device in devices.items():
        width, height = wanted[full_names[name]].resolution
        source = int(device) if device.isdecimal() else Path(device)
        configs[full_names[name]] = OpenCVCameraConfig(source, fps=_FRAMES_PER_SECOND, width=width, height=height)
    return configs


class Lost(Exception):
    """The arm or a camera has stopped answering."""


class Arm:
    """LeRobot's robot, in the order and the units of an export's joints."""

    def __init__(self, robot: Any, joints: Joints) -> None:
        self._robot = robot
        self._joints = joints
        motors = list(robot.bus.motors)
        if sorted(motors) != sorted(joints.names):
            raise UserError(
                f"the export is for another robot: its joints are {', '.join(joints.names)}, and this one's are "
                f"{', '.join(motors)}"
            )

    @contextlib.contextmanager
    def connected(self, may_move: bool) -> Iterator[None]:
        """Connect, and check that the export is for this arm. Unless it may move, nothing is written to it."""
        robot = self._robot
        with contextlib.ExitStack() as opened:
            try:
                # LeRobot's own `connect` lets go of the arm for a moment, which would drop one that is held up.
                robot.bus.connect()
                opened.callback(robot.bus.disconnect, disable_torque=False)
                self._check_calibration()
                for camera in robot.cameras.values():
                    camera.connect()
                    opened.callback(camera.disconnect)
                if may_move and not self._is_holding():
                    robot.bus.sync_write("Goal_Position", robot.bus.sync_read("Present_Position"))
                    robot.configure()
            except _FAULTS as error:
                raise UserError(f"cannot connect: {one_line(error)}") from None
            yield

    def _is_holding(self) -> bool:
        return all(self._robot.bus.sync_read("Torque_Enable", normalize=False).values())

    def _check_calibration(self) -> None:
        robot = self._robot
        if robot.id is None:  # The servos hold their calibration too.
            robot.calibration = robot.bus.calibration = robot.bus.read_calibration()
        elif not robot.is_calibrated:
            raise UserError(f"the arm is not calibrated as {robot.calibration_fpath} says; run lerobot-calibrate")
        for joint in self._joints.each:
            calibration = robot.calibration[joint.name]
            degrees = (calibration.range_max - calibration.range_min) * 360 / _TICKS
            if not _travels_alike(joint, degrees):
                low, high = sorted(map(math.degrees, joint.ends))
                raise UserError(
                    f"the export is for another robot, or this one needs lerobot-calibrate: {joint.name} goes from "
                    f"{low:.0f} to {high:.0f} degrees there, and from {-degrees / 2:.0f} to {degrees / 2:.0f} here"
                )

    def observe(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Read the joints' positions, and each camera's newest frame."""
        with _answering():
            obs = self._robot.get_observation()
        readings = np.array([obs[f"{name}.pos"] for name in self._joints.names], float)
        return self._joints.units.from_lerobot(readings), {name: obs[name] for name in self._robot.cameras}

    def arrival(self, camera: str) -> float:
        """Give the `time.perf_counter` at which a camera's newest frame came."""
        return float(self._robot.cameras[camera].latest_timestamp)

    def positions(self) -> np.ndarray:
        return self._read("Present_Position")

    def targets(self) -> np.ndarray:
        """Read the targets that the servos hold. Those of a limp arm are its positions."""
        with _answering():
            return self._read("Goal_Position") if self._is_holding() else self.positions()

    def _read(self, register: str) -> np.ndarray:
        with _answering():
            readings = self._robot.bus.sync_read(register, num_retry=2)
        return self._joints.units.from_lerobot(np.array([readings[name] for name in self._joints.names], float))

    def command(self, targets: np.ndarray) -> None:
        readings = self._joints.units.to_lerobot(targets).tolist()
        with _answering():
            self._robot.send_action({f"{name}.pos": x for name, x in zip(self._joints.names, readings, strict=True)})


def _travels_alike(joint: Joint, degrees: float) -> bool:
    """Compare an export's joint with a calibration's travel, whose middle is LeRobot's zero."""
    low, high = sorted(map(math.degrees, joint.ends))
    if joint.is_gripper:
        return abs(high - low - degrees) < 2 * MOST_DISAGREEMENT
    if min(degrees, high - low) > _FULL_TURN:
        return True
    return max(abs(low + degrees / 2), abs(high - degrees / 2)) < MOST_DISAGREEMENT


@contextlib.contextmanager
def _answering() -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise Lost(one_line(error)) from None
