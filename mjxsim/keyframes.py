"""Where a scene's worlds start."""

import mujoco

from render.support.errors import UserError
from render.support.names import names


def keyframe_id(model: mujoco.MjModel, name: str | None) -> int | None:
    """None stands for the model's defaults."""
    known = names(model, "key")
    if name is not None and name not in known:
        raise UserError(f"unknown keyframe {name!r}: choose from {[*filter(None, known), None]}")
    return None if name is None else known.index(name)


def home_keyframe(model: mujoco.MjModel) -> str | None:
    """The keyframe "home", or else the first one that has a name."""
    known = list(filter(None, names(model, "key")))
    return "home" if "home" in known else next(iter(known), None)


def posed(model: mujoco.MjModel, keyframe: str | None) -> mujoco.MjData:
    data = mujoco.MjData(model)
    if (key := keyframe_id(model, keyframe)) is not None:
        mujoco.mj_resetDataKeyframe(model, data, key)
    mujoco.mj_forward(model, data)
    return data
