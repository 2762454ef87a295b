"""Keyframes: the poses that a scene's worlds start from. A keyframe of None stands for the model's defaults."""

import mujoco
import numpy as np

from render.common.errors import UserError
from render.common.names import names


def keyframe_id(model: mujoco.MjModel, name: str | None) -> int | None:
    """Find the id of a named keyframe."""
    if name is None:
        return None
    known = names(model, "key")
    if name not in known:
        raise UserError(f"unknown keyframe {name!r}: choose from {[*_named_keyframes(model), None]}")
    return known.index(name)


def home_keyframe(model: mujoco.MjModel) -> str | None:
    """Find the keyframe "home", or else the first one that has a name."""
    named = _named_keyframes(model)
    if "home" in named:
        return "home"
    return named[0] if named else None


def posed(model: mujoco.MjModel, keyframe: str | None) -> mujoco.MjData:
    """Make C MuJoCo's data at a keyframe, after `mj_forward`."""
    data = mujoco.MjData(model)
    index = keyframe_id(model, keyframe)
    if index is not None:
        mujoco.mj_resetDataKeyframe(model, data, index)
        hold_delayed_controls(model, data)
    mujoco.mj_forward(model, data)
    return data


def hold_delayed_controls(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Give actuators with a delay their present controls as their past. MuJoCo's zeros would jerk an arm away."""
    for actuator in np.flatnonzero(model.actuator_history[:, 0]):
        past = np.full(model.actuator_history[actuator, 0], data.ctrl[actuator])
        mujoco.mj_initCtrlHistory(model, data, actuator, None, past)


def _named_keyframes(model: mujoco.MjModel) -> list[str]:
    return [name for name in names(model, "key") if name]
