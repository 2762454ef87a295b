"""Surface of a scan as its pictures show it: points from depth pictures, taken all over its open space."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import render
from mjxsim.scans.voxels import Grid
from render.common.errors import UserError
from render.maths.rotations import normalize
from render.renderer import RangeRenderer

_NEAR = 0.02  # metres
_SIDE = 128  # pixels, of pictures that span 90 degrees
_STRIDE = 2  # pixels between the points that are kept
_STEEPEST = 0.05  # the share by which a surface's depth may change from one pixel to the next
_STANDING_CELL = 0.1  # metres, which a camera keeps from the scan at least
_SOLID = 1.0  # the opacity, summed over such a cell, that keeps a camera out
_HIGHEST_CAMERA = 2.0  # metres over the lowest
_PITCHES = (-1.2, 0.7)  # radians, the lowest and the highest
_VIEWS_PER_CUBIC_METRE = 12
_VIEWS = (200, 1500)  # the fewest and the most
_OBJECT_VIEWS = 600
_OBJECT_DISTANCES = (4, 8)  # cells from an object, between which cameras stand
_NEAREST = 0.01  # metres, the least length of such a cell, so that no camera clips the object

_ACROSS = (np.arange(_SIDE) + 0.5) * 2 / _SIDE - 1
_RAYS = np.stack([*np.meshgrid(_ACROSS, -_ACROSS), np.full((_SIDE, _SIDE), -1.0)], -1)  # to a depth of 1


class Surface(NamedTuple):
    """Points (N, 3), each with its normal and the place from which it was seen."""

    points: np.ndarray
    normals: np.ndarray  # towards the camera
    eyes: np.ndarray

    def subset(self, index: np.ndarray | slice) -> "Surface":
        return Surface(*(array[index] for array in self))

    def turned(self, rotation: Rotation) -> "Surface":
        return Surface(*(array @ rotation.as_matrix().T.astype(np.float32) for array in self))


def see_surface(splats: render.Splats, corners: np.ndarray) -> Surface:
    """Look from cameras that stand within the box of these corners (2, 3)."""
    standpoints = _standpoints(splats, corners)
    views = int(np.clip(len(standpoints) * _STANDING_CELL**3 * _VIEWS_PER_CUBIC_METRE, *_VIEWS))
    rng = np.random.default_rng(0)
    eyes = rng.choice(standpoints, views) + _STANDING_CELL * rng.uniform(-0.5, 0.5, (views, 3))
    angles = np.column_stack([rng.uniform(0, 2 * np.pi, views), np.pi / 2 + rng.uniform(*_PITCHES, size=views)])
    return _seen_from(splats, eyes, angles)


def see_object(splats: render.Splats, corners: np.ndarray, cell: float) -> Surface:
    """Look from close by on every side, for a scan with no floor over which cameras could stand."""
    grid = Grid.around(corners, max(cell, _NEAREST))
    solid = grid.tally(splats.means, splats.opacities) >= _SOLID
    distances, nearest = ndimage.distance_transform_edt(~solid, return_indices=True)
    least, most = _OBJECT_DISTANCES
    around = np.argwhere((distances >= min(least, distances.max())) & (distances <= most))
    voxels = np.random.default_rng(0).choice(around, _OBJECT_VIEWS)
    x, y, z = nearest[:, *voxels.T] - voxels.T
    angles = np.column_stack([np.arctan2(-x, y), np.pi / 2 + np.arctan2(z, np.hypot(x, y))])
    return _seen_from(splats, grid.centres(voxels), angles)


def _seen_from(splats: render.Splats, eyes: np.ndarray, angles: np.ndarray) -> Surface:
    """Look through cameras (N, 3) that face down, and are then turned about z and their own x by the angles (N, 2)."""
    axes = Rotation.from_euler("ZX", angles).as_matrix()
    seen = map(_unproject, _depth_pictures(splats, eyes, axes), eyes, axes)
    return Surface(*map(np.concatenate, zip(*seen, strict=True)))


def _standpoints(splats: render.Splats, corners: np.ndarray) -> np.ndarray:
    """Find points (N, 3) in the largest open space over the scan, and not inside cupboards or outside walls."""
    grid = Grid.around(corners, _STANDING_CELL)
    solid = grid.tally(splats.means, splats.opacities) >= _SOLID
    near_scan = ndimage.binary_dilation(solid, np.ones((3, 3, 3)))
    over_scan = np.logical_or.accumulate(solid, axis=2)
    spaces, count = ndimage.label(over_scan & ~near_scan)
    if count == 0:
        raise UserError("the scan has no open space from which to look at it; check its scale, or widen the box")
    voxels = np.argwhere(spaces == np.bincount(spaces[spaces > 0]).argmax())
    standpoints = grid.centres(voxels)
    return standpoints[standpoints[:, 2] < np.percentile(standpoints[:, 2], 2) + _HIGHEST_CAMERA]


def _depth_pictures(splats: render.Splats, eyes: np.ndarray, axes: np.ndarray) -> Iterator[np.ndarray]:
    model = mujoco.MjModel.from_xml_string('<mujoco><worldbody><camera fovy="90"/></worldbody></mujoco>')
    data = mujoco.MjData(model)
    renderer = RangeRenderer(model, {"world": splats}, width=_SIDE, height=_SIDE, outputs=["depth"], near=_NEAR)
    for eye, turned in zip(eyes, axes, strict=True):
        data.cam_xpos = eye
        data.cam_xmat = turned.ravel()
        frame = renderer(model, data)
        if frame.overflow:
            raise UserError("this scan is too dense for the xla backend; install a C++ compiler and reinstall mjxsim")
        yield np.asarray(frame.depth)


def _unproject(depth: np.ndarray, eye: np.ndarray, axes: np.ndarray) -> Surface:
    points = (eye + depth[..., None] * _RAYS @ axes.T)[::_STRIDE, ::_STRIDE]
    normals = np.cross(*np.gradient(points, axis=(0, 1)))
    # A splat's edge is soft, so the depths there lie in the air between it and what is behind.
    step = np.minimum(depth - ndimage.minimum_filter(depth, 3), ndimage.maximum_filter(depth, 3) - depth)
    on_surface = (step < _STEEPEST * depth)[::_STRIDE, ::_STRIDE]
    seen = on_surface & ndimage.binary_erosion(depth[::_STRIDE, ::_STRIDE] > 0, border_value=1)
    kept = (points[seen], normalize(normals[seen]), np.broadcast_to(eye, (seen.sum(), 3)))
    return Surface(*(array.astype(np.float32) for array in kept))
