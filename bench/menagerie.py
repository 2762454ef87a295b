"""Scenes of a copy of MuJoCo Menagerie, and poses for them."""

import copy
from pathlib import Path

import mujoco
import numpy as np

import mjxsim
from bench.measure import Unavailable
from mjxsim.keyframes import home_keyframe, posed
from render.common.errors import UserError

_CONTROLS = 8  # drawn in turn for a pose
_STEPS_PER_CONTROL = 50


def scenes(folder: Path) -> list[str]:
    """List the paths of its scenes, within the folder."""
    found = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/scene*.xml"))
    if not found:
        raise UserError(f"--menagerie {folder} holds no ROBOT/scene*.xml; give a checkout of MuJoCo Menagerie")
    return found


def load(folder: str, robot: str, extra_camera: str | None = None) -> mjxsim.Scene:
    """Load a scene. One that MuJoCo itself cannot load, as when a mesh is missing from the copy, is `Unavailable`."""
    try:
        spec = mujoco.MjSpec.from_file(str(Path(folder, robot)))
        if extra_camera:
            spec.worldbody.add_camera(name=extra_camera)
        model = spec.compile()
    except ValueError as error:
        raise Unavailable(f"MuJoCo cannot load it: {str(error).splitlines()[0].replace(folder, '')}") from None
    return mjxsim.Scene(model, {})


def in_contact(model: mujoco.MjModel, rng: np.random.Generator) -> mujoco.MjData:
    """Find the data with the most contacts along a motion under random controls, which ends early if it blows up."""
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    data = posed(model, home_keyframe(model))
    best = None
    for _ in range(_CONTROLS):
        data.ctrl = rng.uniform(low, high)
        mujoco.mj_step(model, data, _STEPS_PER_CONTROL)
        mujoco.mj_forward(model, data)
        if data.warning.number.any():
            break
        if best is None or data.ncon >= best.ncon:
            best = copy.copy(data)
    return best or posed(model, home_keyframe(model))
