"""Surface of a scan as its pictures show it: points from depth pictures, taken all over its open space."""

import copy
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import mujoco
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import render
from mjxsim.keyframes import posed
from mjxsim.scans.voxels import Grid
from render.common.devices import usable_cores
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
_FURTHEST = 6.0  # metres from a camera, beyond which its points are too coarse
_VIEWS = (200, 2400)  # the fewest and the most
_STRIP = 0.2  # metres wide
_STRIP_LENGTH = 1e5  # metres, more than any scan's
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


class Lookup:
    """Surface in strips along x, each sorted by y, so that the points near a place are quick to find."""

    def __init__(self, surface: Surface) -> None:
        keys = self._keys(surface.points[:, 0] // _STRIP, surface.points[:, 1])
        order = np.argsort(keys)
        self._sorted_keys = keys[order]
        self._surface = surface.subset(order)

    def around(self, corners: np.ndarray, margin: float) -> Surface:
        """Find at least the points within a margin of the upright box around some corners (N, 3)."""
        low, high = corners.min(0) - margin, corners.max(0) + margin
        strips = np.arange(low[0] // _STRIP, high[0] // _STRIP + 1)
        firsts, ends = (np.searchsorted(self._sorted_keys, self._keys(strips, y)) for y in (low[1], high[1]))
        rows = np.concatenate([np.arange(first, end) for first, end in zip(firsts, ends, strict=True)])
        heights = self._surface.points[rows, 2]
        return self._surface.subset(rows[(heights >= low[2]) & (heights <= high[2])])

    @staticmethod
    def _keys(strips: np.ndarray, y: np.ndarray) -> np.ndarray:
        return strips.astype(float) * _STRIP_LENGTH + y


class DepthCamera:
    """Camera that spans 90 degrees, and measures the depth of a scan or of a model's geoms from any pose."""

    def __init__(self, splats: render.Splats | None, spec: mujoco.MjSpec | None = None) -> None:
        spec = spec.copy() if spec else mujoco.MjSpec()
        spec.worldbody.add_camera(fovy=90)
        self._model = spec.compile()
        self._model.geom_group = 0
        self._model.vis.map.zfar = 1e3 / self._model.stat.extent
        self._data = posed(self._model, None)
        scans = None if splats is None else {"world": splats}
        self._renderer = RangeRenderer(self._model, scans, width=_SIDE, height=_SIDE, outputs=["depth"], near=_NEAR)

    def depths(self, eyes: np.ndarray, axes: np.ndarray) -> list[np.ndarray]:
        """Take a picture (H, W) from each place (N, 3), with each of the axes (N, 3, 3)."""

        def take(poses: np.ndarray) -> list[np.ndarray]:
            data = copy.copy(self._data)
            pictures = []
            for pose in poses:
                data.cam_xpos = eyes[pose]
                data.cam_xmat = axes[pose].ravel()
                frame = self._renderer(self._model, data)
                if frame.overflow:
                    raise UserError("this scan is too dense for the xla backend; install a C++ compiler and reinstall")
                pictures.append(np.asarray(frame.depth))
            return pictures

        with ThreadPoolExecutor(usable_cores()) as threads:
            shares = threads.map(take, np.array_split(np.arange(len(eyes)), usable_cores()))
            return [picture for share in shares for picture in share]


def points_of(depth: np.ndarray, eye: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Locate (H, W, 3) what each pixel of a `DepthCamera`'s picture shows."""
    return eye + depth[..., None] * _RAYS @ axes.T


def camera_axes(headings: np.ndarray, pitches: np.ndarray) -> np.ndarray:
    """Make (N, 3, 3) the axes of upright cameras, from radians about z and radians over the horizon."""
    return Rotation.from_euler("ZX", np.column_stack([headings, np.pi / 2 + pitches])).as_matrix()


def see_surface(camera: DepthCamera, splats: render.Splats, corners: np.ndarray) -> Surface:
    """Look from places within the box of these corners (2, 3)."""
    standpoints = _standpoints(splats, corners)
    views = int(np.clip(len(standpoints) * _STANDING_CELL**3 * _VIEWS_PER_CUBIC_METRE, *_VIEWS))
    rng = np.random.default_rng(0)
    eyes = rng.choice(standpoints, views) + _STANDING_CELL * rng.uniform(-0.5, 0.5, (views, 3))
    return _seen_from(camera, eyes, camera_axes(rng.uniform(0, 2 * np.pi, views), rng.uniform(*_PITCHES, size=views)))


def see_object(camera: DepthCamera, splats: render.Splats, corners: np.ndarray, cell: float) -> Surface:
    """Look from close by on every side, for a scan with no floor over which cameras could stand."""
    grid = Grid.around(corners, max(cell, _NEAREST))
    solid = grid.tally(splats.means, splats.opacities) >= _SOLID
    distances, nearest = ndimage.distance_transform_edt(~solid, return_indices=True)
    least, most = _OBJECT_DISTANCES
    around = np.argwhere((distances >= min(least, distances.max())) & (distances <= most))
    voxels = np.random.default_rng(0).choice(around, _OBJECT_VIEWS)
    x, y, z = nearest[:, *voxels.T] - voxels.T
    return _seen_from(camera, grid.centres(voxels), camera_axes(np.arctan2(-x, y), np.arctan2(z, np.hypot(x, y))))


def _seen_from(camera: DepthCamera, eyes: np.ndarray, axes: np.ndarray) -> Surface:
    with ThreadPoolExecutor(usable_cores()) as threads:
        seen = threads.map(_unproject, camera.depths(eyes, axes), eyes, axes)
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


def _unproject(depth: np.ndarray, eye: np.ndarray, axes: np.ndarray) -> Surface:
    points = points_of(depth, eye, axes)[::_STRIDE, ::_STRIDE]
    normals = np.cross(*np.gradient(points, axis=(0, 1)))
    # A splat's edge is soft, so the depths there lie in the air between it and what is behind.
    step = np.minimum(depth - ndimage.minimum_filter(depth, 3), ndimage.maximum_filter(depth, 3) - depth)
    on_surface = ((step < _STEEPEST * depth) & (depth < _FURTHEST))[::_STRIDE, ::_STRIDE]
    seen = on_surface & ndimage.binary_erosion(depth[::_STRIDE, ::_STRIDE] > 0, border_value=1)
    kept = (points[seen], normalize(normals[seen]), np.broadcast_to(eye, (seen.sum(), 3)))
    return Surface(*(array.astype(np.float32) for array in kept))
