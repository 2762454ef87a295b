"""Cameras that see a scan as its users would: from inside a room, or from all round an object."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from render.common.errors import UserError
from render.frame import Frame
from render.levels.cameras import Viewpoint
from render.renderer import Renderer
from render.splats import Splats
from render.tools.interior import find_interior, spread_out
from render.tools.main_part import in_main_part
from render.tools.planes import extent
from render.tools.upright import find_up

SIZE = 256  # pixels a side
_FOVY = 70.0  # degrees
_GOLDEN_ANGLE = 2.4  # radians between views, so that no two look the same way
_MOST_PARTS = 6
_SAMPLED_SPLATS = 500_000


class Pose(NamedTuple):
    """Camera with a square picture."""

    position: np.ndarray
    axes: np.ndarray  # columns right, up and back
    fovy: float = _FOVY

    @property
    def focal(self) -> float:
        """In pixels."""
        return SIZE / 2 / np.tan(np.radians(self.fovy / 2))


class Survey:
    """Scan's shape, and views of it.

    Attributes:
        centre: (3,) in the units of the scan's file, as `radius` is.
        up: Which way is up, and whether that is sure.
        inside: Whether it looks like a room.
        parts: How many times the usual number of views it takes to see it all.
    """

    def __init__(self, splats: Splats) -> None:
        sample = splats[:: len(splats) // _SAMPLED_SPLATS + 1]
        main_part = sample[in_main_part(sample.means)]
        self.centre, self.radius = extent(main_part)
        self.up = find_up(sample)
        if not self.up.is_sure and len(main_part) < len(sample):  # The view from a window may hide a room's shape.
            self.up = find_up(main_part)
        self._interior = find_interior(main_part, self.up.direction)
        self.inside = self._interior.is_room
        self.parts = int(np.clip(np.ceil(self._interior.rooms), 1, _MOST_PARTS)) if self.inside else 1
        self._reach = min(self.radius, 10 * self._interior.voxel) if self.inside else self.radius
        self._model = mujoco.MjModel.from_xml_string(
            f'<mujoco><statistic extent="{self._reach}"/><worldbody><camera/></worldbody></mujoco>'
        )

    def poses(self, count: int, seed: int) -> list[Pose]:
        """Place cameras that face every way: all over a room, at a robot's height and a person's, or all round."""
        rng = np.random.default_rng(seed)
        headings = _GOLDEN_ANGLE * np.arange(count) + rng.uniform(0, 2 * np.pi)
        if self.inside:
            standpoints = spread_out(self._interior.standpoints, count, rng)
            tilts = rng.uniform(-0.3, 0.7, count)
            return [Pose(p, _axes(self.up.direction, *a)) for p, *a in zip(standpoints, headings, tilts, strict=True)]
        turns = [_axes(self.up.direction, heading, rng.uniform(0.05, 0.9)) for heading in headings]
        return [Pose(self.centre + axes[:, 2] * self.radius * rng.uniform(1.5, 2.2), axes) for axes in turns]

    def upright_pose(self, up: np.ndarray) -> Pose:
        """Return a camera that shows the scan upright, if this way is up."""
        axes = _axes(up, heading=0.6, tilt=0.2)
        if not self.inside:
            return Pose(self.centre + 2 * self.radius * axes[:, 2], axes)
        standpoints = self._interior.standpoints
        return Pose(standpoints[np.linalg.norm(standpoints - self.centre, axis=1).argmin()], axes)

    def viewpoint(self, pose: Pose) -> Viewpoint:
        """Give the same camera as a fit takes it."""
        near = self._model.vis.map.znear * self._reach
        return Viewpoint((pose.axes * [1, -1, -1]).T, pose.position, pose.focal / SIZE, near)

    def pictures(self, splats: Splats, poses: list[Pose]) -> Iterator[Frame]:
        outputs = ("rgb", "depth")
        renderer = Renderer(self._model, {"world": splats}, width=SIZE, height=SIZE, outputs=outputs, lod=False)
        data = mujoco.MjData(self._model)
        for pose in poses:
            self._model.cam_fovy = pose.fovy
            data.cam_xpos = pose.position
            data.cam_xmat = pose.axes.ravel()
            frame = renderer(self._model, data)
            if frame.overflow:
                raise UserError(
                    "this scan is too dense for the xla backend; install a C++ compiler and reinstall mjxsim"
                )
            yield frame


def _axes(up: np.ndarray, heading: float, tilt: float) -> np.ndarray:
    """Return those of a camera that looks `tilt` radians below the horizon."""
    side = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    side /= np.linalg.norm(side)
    level = np.cos(heading) * side + np.sin(heading) * np.cross(up, side)
    back = np.cos(tilt) * level + np.sin(tilt) * up
    right = np.cross(up, level)
    return np.stack([right, np.cross(back, right), back], 1)
