"""Cameras that see a scan as its users would: from inside a room, or from all round an object."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from render.frame import Frame
from render.renderer import Renderer
from render.splats import Splats
from render.support.errors import UserError
from render.tools.planes import extent, find_planes

SIZE = 256  # pixels a side
FOVY = 70.0  # degrees
FOCAL = SIZE / 2 / np.tan(np.radians(FOVY / 2))


class Pose(NamedTuple):
    position: np.ndarray
    axes: np.ndarray  # columns right, up and back


class Survey:
    """A scan's shape, and views of it.

    Attributes:
        centre: (3,) in the units of the scan's file, as `radius` is.
        up: (3,) the normal of its largest plane.
        inside: Whether it looks like a room.
    """

    def __init__(self, splats: Splats) -> None:
        self.centre, self.radius = extent(splats)
        planes = find_planes(splats, 1)
        self.up = planes[0].normal if planes else np.array([0.0, -1, 0])
        self._model = mujoco.MjModel.from_xml_string(
            f'<mujoco><statistic extent="{self.radius}"/><worldbody><camera fovy="{FOVY}"/></worldbody></mujoco>'
        )
        low, high = np.percentile(splats.means[:: len(splats) // 200_000 + 1], [2, 98], axis=0)
        self._middle = (low + high) / 2
        self._half = (high - low) / 2
        # A room is hollow, and surrounds its middle.
        self.inside = True
        sample = splats[:: len(splats) // 500_000 + 1]
        depths = np.array([frame.depth for frame in self.pictures(sample, self.poses(12, seed=0))])
        self.inside = bool((depths > 0.15 * self.radius).mean() > 0.55)

    def poses(self, count: int, seed: int) -> list[Pose]:
        """Cameras that face every way in turn."""
        rng = np.random.default_rng(seed)
        poses = []
        side = np.cross(self.up, np.eye(3)[np.abs(self.up).argmin()])
        side /= np.linalg.norm(side)
        for angle in 2 * np.pi * (np.arange(count) + rng.random()) / count:
            tilt = rng.uniform(-0.4, 1.0) if self.inside else rng.uniform(0.05, 0.9)
            level = np.cos(angle) * side + np.sin(angle) * np.cross(self.up, side)
            back = np.cos(tilt) * level + np.sin(tilt) * self.up
            right = np.cross(self.up, level)
            if self.inside:
                position = self._middle + self._half * rng.uniform(-0.35, 0.35, 3)
            else:
                position = self.centre + back * self.radius * rng.uniform(1.5, 2.2)
            poses.append(Pose(position, np.stack([right, np.cross(back, right), back], 1)))
        return poses

    def pictures(self, splats: Splats, poses: list[Pose]) -> Iterator[Frame]:
        renderer = Renderer(
            self._model, {"world": splats}, width=SIZE, height=SIZE, outputs=("rgb", "depth"), lod=False
        )
        data = mujoco.MjData(self._model)
        for pose in poses:
            data.cam_xpos = pose.position
            data.cam_xmat = pose.axes.ravel()
            frame = renderer(self._model, data)
            if frame.overflow:
                raise UserError(
                    "this scan is too dense for the xla backend; install a C++ compiler and reinstall mjxsim"
                )
            yield frame
