"""What an export's policy.json says of the robot that it is for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from render.common.errors import UserError
from render.common.files import reading
from render.maths.joints import Joint, Joints

Span = tuple[float, float]  # the least and the most seconds


class Camera(msgspec.Struct):
    """Camera that a policy sees through."""

    width: int  # of the policy's pictures
    height: int
    resolution: tuple[int, int]  # of the real camera's frames
    window: tuple[float, float, float, float]  # the x, y, width and height of them that it sees
    every: int


class Delays(msgspec.Struct):
    """Delays that a policy was trained for."""

    action: Span
    servos: Span
    cameras: dict[str, Span]


class Description(NamedTuple):
    """All that a driver needs."""

    joints: Joints
    cameras: dict[str, Camera]
    period: float  # seconds
    max_steps: int
    delays: Delays


def describe(about: Mapping[str, Any], label: str) -> Description:
    """Read policy.json, or refuse a policy that a real arm cannot feed or follow."""
    mapping = about.get("mapping", {})
    inputs = about["inputs"]
    if "joints" not in mapping:
        raise UserError(f"{label} does not act by joint targets, as a real arm must; train it with --option real=true")
    if "proprio" in inputs and "joint_lags" not in mapping.get("proprio", {}):
        raise UserError(f"{label} reads more than a real arm reports; train it with --option measured_only=true")
    with reading(label, "policy's description"):
        joints = Joints(msgspec.convert(mapping["joints"], list[Joint]))
        pictures = [name for name in inputs if name in about["cameras"] and inputs[name]["dtype"] == "uint8"]
        cameras = {name: msgspec.convert(about["cameras"][name], Camera) for name in pictures}
        delays = msgspec.convert(mapping["delays"], Delays)
        described = Description(joints, cameras, float(about["control_period"]), int(about["max_steps"]), delays)
    for name in inputs.keys() - {"proprio", *cameras}:
        raise UserError(f"{label} needs {name!r}, and deploy has only the joints' positions and colour pictures")
    if len(joints.each) != about["output"]["size"]:
        raise UserError(f"{label} describes {len(joints.each)} joints, and its policy moves {about['output']['size']}")
    return described
