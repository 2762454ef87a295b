"""Drawing an episode from its stored states, in any scene, light and camera. No physics is run."""

import copy

import mujoco
import numpy as np

import mjxsim
import render
from train.loop.episodes import COLOR_PREFIX, MODEL_PREFIX, VISIBLE_PREFIX, Arrays
from train.loop.rollout import POSITION_FIELDS


class EpisodeRenderer:
    """C MuJoCo's model and data for one scene, which follow a stored episode so that any renderer can draw it."""

    def __init__(self, scene: mjxsim.Scene) -> None:
        self.scene = scene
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

    def frame(self, renderer: render.Renderer) -> render.Frame:
        """Draw the last pose."""
        return renderer(self.model, self.data, self._look)


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
