"""Look-ups that fit a task to any scene."""

from typing import Any

import mujoco

from render.common.errors import UserError
from render.common.names import find_by_suffix


def camera_options(model: mujoco.MjModel, *given: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Merge several `Task.cameras` by the cameras' full names. Later options take the place of earlier ones."""
    merged: dict[str, dict[str, Any]] = {}
    for cameras in given:
        for name, options in cameras.items():
            full_name = model.camera(find_by_suffix(model, "camera", name)).name
            merged[full_name] = merged.get(full_name, {}) | options
    return merged


def free_joint_address(model: mujoco.MjModel, body: int) -> int:
    """Find where a free body's position starts in qpos."""
    joint = model.body_jntadr[body]
    if joint < 0 or model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_FREE:
        raise UserError(f"body {model.body(body).name!r} needs a <freejoint/> to be the task's object")
    return int(model.jnt_qposadr[joint])
