"""Scans moved between their sites' frames and the world's."""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

import render
from mjxsim.scene import Scene


class Pose(NamedTuple):
    """Frame in the world."""

    position: np.ndarray  # (3,)
    rotation: Rotation

    @classmethod
    def of_site(cls, data: mujoco.MjData, site: str) -> "Pose":
        if site == "world":
            return cls(np.zeros(3), Rotation.identity())
        return cls(data.site(site).xpos.copy(), Rotation.from_matrix(data.site(site).xmat.reshape(3, 3)))

    @classmethod
    def of_body(cls, data: mujoco.MjData, body: int) -> "Pose":
        return cls(data.xpos[body].copy(), Rotation.from_matrix(data.xmat[body].reshape(3, 3)))

    def to_world(self, splats: render.Splats) -> render.Splats:
        return splats.transform(self.position, self.rotation.as_quat(scalar_first=True))

    def to_local(self, splats: render.Splats) -> render.Splats:
        inverse = self.rotation.inv()
        return splats.transform(-inverse.apply(self.position), inverse.as_quat(scalar_first=True))


def fixed_sites(scene: Scene) -> list[str]:
    """List the sites whose scans never move."""
    model = scene.model
    return [site for site in scene.splats if site == "world" or is_fixed(model, int(model.site(site).bodyid[0]))]


def is_fixed(model: mujoco.MjModel, body: int) -> bool:
    """Tell whether neither a joint nor a mocap pose moves a body."""
    return bool(model.body_weldid[body] == 0 and model.body_mocapid[model.body_rootid[body]] < 0)
