"""Episodes as LeRobot records a real arm's: its joints' names and units, and targets as actions."""

import msgspec
import numpy as np

import mjxsim
from render.common.errors import UserError
from render.maths.joints import Joint, Joints
from train.loop.episodes import Arrays


class RealUnits:
    """Converts the steps of a task that has joint targets.

    Attributes:
        robot: The dataset's "robot_type".
        names: Of the entries of both "action" and "observation.state".
    """

    def __init__(self, env: mjxsim.Env, robot: str) -> None:
        described = env.task.describe()
        if "joints" not in described or "joint_lags" not in described.get("proprio", {}):
            raise UserError("--robot needs a task with joint targets; give --option real=true")
        self._joints = Joints(msgspec.convert(described["joints"], list[Joint]))
        self.robot = robot
        self.names = [f"{name}.pos" for name in self._joints.names]

    def columns(self, steps: Arrays) -> Arrays:
        joints = self._joints
        targets, measured = joints.from_proprio(steps["obs/proprio"])
        columns = {"action": joints.next_targets(targets, measured, steps["action"]), "observation.state": measured}
        return {name: joints.units.to_lerobot(column).astype(np.float32) for name, column in columns.items()}
