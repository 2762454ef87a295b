"""Camera calibration: giving a MuJoCo camera the lens that OpenCV measured."""

from collections.abc import Sequence

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from render.common.errors import UserError

_PIXEL_PITCH = 1e-5  # metres; only ratios to the sensor's size matter
_MAX_SKEW = 1e-6  # as a fraction of fx
_FEWEST_COEFFICIENTS = 4
_FISHEYE_COEFFICIENTS = 4


def calibrate(
    spec: mujoco.MjSpec,
    camera: str,
    K: ArrayLike,
    size: Sequence[int],
    dist: ArrayLike | None = None,
    *,
    fisheye: bool = False,
) -> None:
    """Set a camera's intrinsics and distortion from the results of OpenCV's calibration.

    Args:
        spec: The model to edit in place, before it is compiled.
        camera: The name of one of its cameras.
        K: The (3, 3) camera matrix in pixels, in which the first pixel's centre is (0, 0).
        size: (width, height) in pixels of the images that were calibrated.
        dist: k1 k2 p1 p2 [k3 [k4 k5 k6]], or k1 k2 k3 k4 for a fisheye. None means no distortion.
        fisheye: Whether the results are those of `cv2.fisheye.calibrate`, in place of `cv2.calibrateCamera`.
    """
    lens = _find_camera(spec, camera)
    matrix = _checked_matrix(K)
    pixels = _checked_size(size)
    distortion = _checked_distortion(dist, fisheye)

    lens.proj = mujoco.mjtProjection.mjPROJ_FISHEYE if fisheye else mujoco.mjtProjection.mjPROJ_PERSPECTIVE
    lens.resolution = pixels.astype(int)
    lens.sensor_size = pixels * _PIXEL_PITCH
    # A lens is given either in metres or in pixels, so clear the former.
    lens.focal_length = np.zeros(2)
    lens.principal_length = np.zeros(2)
    lens.focal_pixel = np.diag(matrix)[:2]
    image_centre = (pixels - 1) / 2
    lens.principal_pixel = image_centre - matrix[:2, 2]
    lens.distortion = distortion


def _find_camera(spec: mujoco.MjSpec, name: str) -> mujoco.MjsCamera:
    cameras = {camera.name: camera for camera in spec.cameras if camera.name}
    if name not in cameras:
        raise UserError(f"unknown camera {name!r}; the model has {', '.join(map(repr, cameras)) or 'none'}")
    return cameras[name]


def _checked_matrix(K: ArrayLike) -> np.ndarray:
    matrix = np.asarray(K, float)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or min(matrix[0, 0], matrix[1, 1]) <= 0:
        raise UserError(f"K must be a finite 3x3 matrix with positive focal lengths, not {matrix.tolist()}")
    is_skewed = matrix[1, 0] != 0 or abs(matrix[0, 1]) > _MAX_SKEW * matrix[0, 0]
    if is_skewed or matrix[2].tolist() != [0, 0, 1]:
        raise UserError(f"K must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with no skew, not {matrix.tolist()}")
    return matrix


def _checked_size(size: Sequence[int]) -> np.ndarray:
    pixels = np.asarray(size, float)
    if pixels.shape != (2,) or (pixels < 2).any() or (pixels % 1 != 0).any():
        raise UserError(f"size must be (width, height) in whole pixels, not {size!r}")
    return pixels


def _checked_distortion(dist: ArrayLike | None, fisheye: bool) -> np.ndarray:
    """Return the coefficients, padded with zeros to as many as MuJoCo has."""
    padded = np.zeros(mujoco.mjNDISTCOEF)
    if dist is None:
        return padded
    given = np.asarray(dist, float).ravel()
    most = _FISHEYE_COEFFICIENTS if fisheye else mujoco.mjNDISTCOEF
    if len(given) < _FEWEST_COEFFICIENTS or given[most:].any() or not np.isfinite(given).all():
        order = "k1 k2 k3 k4" if fisheye else "k1 k2 p1 p2 [k3 [k4 k5 k6]], without prism or tilt terms"
        raise UserError(f"dist must be {order}, not {given.tolist()}")
    used = given[:most]
    padded[: len(used)] = used
    return padded
