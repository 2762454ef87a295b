"""Joint targets: from an action to targets, from readings to "proprio", and to LeRobot's units and back.

Training and `mjxsim deploy` both run this code, on JAX's arrays and on NumPy's. It imports neither JAX nor MuJoCo.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any  # (..., joints), of NumPy or JAX

# The joints of LeRobot's followers, by the servo's id from 1
MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
MOST_DISAGREEMENT = 25.0  # degrees, between the ends of a joint's travel in a scene and in LeRobot's calibration

_POSITION_STEPS = 5  # Positions are observed in units of this many steps,
_LAG_STEPS = 2  # and the way from there to the targets in units of this many.
_FULLY_OPEN = 100.0  # LeRobot's reading of a gripper


@dataclasses.dataclass(frozen=True)
class Joint:
    """Position servo, in the units of its control: radians for a hinge.

    Attributes:
        name: The joint's name.
        home: Its target when an episode begins.
        low: Its least target.
        high: Its greatest target.
        step: How far a full action moves the target.
        lead: The furthest that the target may be from the joint, so that a blocked arm does not push ever harder.
        ends: The ends of its whole travel. A gripper's closed end is first.
        is_gripper: Whether it opens and closes the hand.
    """

    name: str
    home: float
    low: float
    high: float
    step: float
    lead: float
    ends: tuple[float, float]
    is_gripper: bool = False


class Joints:
    """Servos of one robot, in the order of an action's entries."""

    def __init__(self, joints: Sequence[Joint]) -> None:
        self.each = tuple(joints)
        self.names = [joint.name for joint in joints]
        self.home, self.low, self.high, self.step, self.lead = np.array(
            [(joint.home, joint.low, joint.high, joint.step, joint.lead) for joint in joints], np.float32
        ).T
        self.units = LeRobotUnits([joint.ends if joint.is_gripper else None for joint in joints])

    def next_targets(self, targets: Array, measured: Array, action: Array) -> Array:
        """Move the targets by an action, within their limits."""
        moved = targets + action.clip(-1, 1) * self.step
        return moved.clip(measured - self.lead, measured + self.lead).clip(self.low, self.high)

    def proprio(self, targets: Array, measured: Array) -> Array:
        """Build (..., 2 * joints) from all that a real arm reports, and the last targets."""
        position = (measured - self.home) / (_POSITION_STEPS * self.step)
        lag = (targets - measured) / (_LAG_STEPS * self.step)
        return position.__array_namespace__().concatenate([position, lag], axis=-1)

    def from_proprio(self, proprio: Array) -> tuple[Array, Array]:
        """Recover the targets and the measured positions."""
        count = len(self.each)
        measured = self.home + proprio[..., :count] * _POSITION_STEPS * self.step
        return measured + proprio[..., count:] * _LAG_STEPS * self.step, measured

    def describe(self) -> dict[str, Any]:
        """Give "joints", "action" and "proprio" of an export's mapping."""
        count = len(self.each)
        moves = "target += step * action; then clip it to within lead of the joint, and to low and high"
        position = f"(the joint's position - home) / ({_POSITION_STEPS} * step)"
        lag = f"(the last target - the joint's position) / ({_LAG_STEPS} * step)"
        return {
            "joints": [dataclasses.asdict(joint) for joint in self.each],
            "action": {"joint_targets": {"index": list(range(count)), "meaning": moves}},
            "proprio": {
                "joint_positions": {"index": list(range(count)), "meaning": position},
                "joint_lags": {"index": list(range(count, 2 * count)), "meaning": lag},
            },
        }


class LeRobotUnits:
    """LeRobot's units: degrees, and for a gripper 0 when closed to 100 when open.

    Args:
        grippers: For each joint, a gripper's closed and open ends, or None for any other.
    """

    def __init__(self, grippers: Sequence[tuple[float, float] | None]) -> None:
        self._zero = np.array([ends[0] if ends else 0.0 for ends in grippers])
        self._unit = np.array([(ends[1] - ends[0]) / _FULLY_OPEN if ends else np.radians(1) for ends in grippers])

    def to_lerobot(self, positions: Array) -> Array:
        return (positions - self._zero) / self._unit

    def from_lerobot(self, readings: Array) -> Array:
        return self._zero + readings * self._unit


def after_backlash(engaged: Array, targets: Array, backlash: Array) -> Array:
    """Find where gears with this much play drive the joints, which they last drove to `engaged`."""
    return engaged.clip(targets - backlash / 2, targets + backlash / 2)
