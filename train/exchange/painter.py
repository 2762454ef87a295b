"""Drawing an episode from its stored states, in any scene, light and camera. No physics is run."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

import mjxsim
import render
from render.support.errors import UserError
from train.exchange.episodes import COLOR_PREFIX, MODEL_PREFIX, VISIBLE_PREFIX, Arrays
from train.loops.rollout import POSITION_FIELDS

# How far `varied` moves each quantity, either way.
_CAMERA_TURN = 0.03  # radians about each axis
_CAMERA_SHIFT = 0.01  # metres
_LIGHT_TURN = 0.4
_LIGHT_GAIN = 0.5  # as a fraction
_SCAN_GAIN = 0.35
_COLOUR_MIXING = 0.1


class Painter:
    """The colour cameras of one scene.

    Args:
        scene: What is drawn.
        cameras: Each camera's options for `render.Renderer`, by its name or its id.
    """

    def __init__(self, scene: mjxsim.Scene, cameras: Mapping[Any, Mapping[str, Any]]) -> None:
        self.scene = scene
        self.renderers = {
            camera: render.Renderer(scene.model, scene.splats, camera, **{**options, "outputs": ["rgb"]})
            for camera, options in cameras.items()
            if "rings" not in options
        }
        self.model = copy.copy(scene.model)
        for flags in (self.model.body_sameframe, self.model.geom_sameframe, self.model.site_sameframe):
            flags[:] = 0  # or MuJoCo would ignore a pose that an episode drew
        self.data = mujoco.MjData(self.model)
        self._look = render.Look()
        self._changed: list[str] = []

    def begin(self, conditions: Arrays) -> None:
        """Take on an episode's model and look."""
        fields = _under(MODEL_PREFIX, conditions)
        fields = {name: value for name, value in fields.items() if isinstance(getattr(self.model, name, 0), np.ndarray)}
        for name in {*self._changed, *fields}:
            original = getattr(self.scene.model, name)
            getattr(self.model, name)[:] = fields.get(name, original).reshape(original.shape)
        self._changed = list(fields)
        self._look = render.Look(_under(VISIBLE_PREFIX, conditions), _under(COLOR_PREFIX, conditions))

    def pose(self, steps: Arrays, time: int) -> None:
        """Put `data` at one of an episode's steps."""
        for name in POSITION_FIELDS:
            field = getattr(self.data, name)
            field[:] = steps[f"sim/{name}"][time].reshape(field.shape)
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(self.model, self.data)

    def frame(self, renderer: render.Renderer, camera: str | int) -> render.Frame:
        """At the last pose."""
        frame = renderer(self.model, self.data, self._look)
        if frame.overflow:
            raise UserError(f"camera {camera!r} ran out of capacity, so its picture has holes; raise that option")
        return frame

    def pictures(self, steps: Arrays, camera: str | int) -> Iterator[np.ndarray]:
        """A picture for each step of the episode that has begun."""
        for time in range(len(steps["sim/qpos"])):
            self.pose(steps, time)
            yield np.asarray(self.frame(self.renderers[camera], camera).rgb)


def varied(scene: mjxsim.Scene, conditions: Arrays, rng: np.random.Generator) -> Arrays:
    """An episode's conditions with other lights, camera mountings and tints of the scans."""
    model = scene.model

    def field(name: str) -> np.ndarray:
        return conditions.get(MODEL_PREFIX + name, getattr(model, name))

    def jitter(amount: float, *shape: int) -> np.ndarray:
        return rng.uniform(-amount, amount, shape)

    turns = Rotation.from_rotvec(jitter(_CAMERA_TURN, model.ncam, 3))
    quats = Rotation.from_quat(field("cam_quat"), scalar_first=True) * turns
    fields = {
        "cam_pos": field("cam_pos") + jitter(_CAMERA_SHIFT, model.ncam, 3),
        "cam_quat": quats.as_quat(scalar_first=True),
        "light_dir": field("light_dir") + jitter(_LIGHT_TURN, model.nlight, 3),
        "light_diffuse": field("light_diffuse") * (1 + jitter(_LIGHT_GAIN, model.nlight, 1)),
    }
    changes = {MODEL_PREFIX + name: value for name, value in fields.items()}
    for site in scene.splats:
        changes[COLOR_PREFIX + site] = (1 + jitter(_SCAN_GAIN)) * np.eye(3, 4) + jitter(_COLOUR_MIXING, 3, 4)
    return conditions | {name: value.astype(np.float32) for name, value in changes.items()}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
