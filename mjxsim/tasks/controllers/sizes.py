"""Sizes that fit a task to an arm. `mjxsim robot` measures them, and writes them in the scene's `<custom>` section."""

import math
from typing import NamedTuple

import mujoco

from render.common.errors import UserError
from render.common.names import numbers

# The names of <numeric> elements.
SCALE = "task:scale"
OBJECT_SIZE = "task:object_size"  # metres across
OPENING = "task:opening"  # metres between the open fingers
GRIP = "task:grip"  # the gripper's control when open, and when closed

USUAL_OBJECT_SIZE = 0.04  # metres


class Sizes(NamedTuple):
    """Factors on a task's lengths, which are written for an arm of a metre or more and an object of 4 cm."""

    arm: float = 1.0  # on distances over the table, and on speeds
    grasp: float = 1.0  # on distances between the fingers and the object


def sizes_of(model: mujoco.MjModel, scale: float | None = None, object_size: float | None = None) -> Sizes:
    """Read a scene's sizes, but for those that are given."""
    scale = numbers(model, SCALE, [1.0])[0] if scale is None else scale
    object_size = numbers(model, OBJECT_SIZE, [USUAL_OBJECT_SIZE])[0] if object_size is None else object_size
    return Sizes(positive("scale", scale), positive("the object's size", object_size) / USUAL_OBJECT_SIZE)


def positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise UserError(f"{name} must be a number above 0, not {value!r}")
    return float(value)
