"""Giving a MuJoCo camera the lens that OpenCV measured."""

from collections.abc import Sequence

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from render.support.errors import UserError

_PIXEL = 1e-5  # metres; only ratios to the sensor's size matter


def calibrate(
    spec: mujoco.MjSpec,
    camera: str,
    K: ArrayLike,
    size: Sequence[int],
    dist: ArrayLike | None = None,
    *,
    fisheye: bool = False,
) -> None:
    """Set a camera of `spec` from cv2.calibrateCamera's results, or with `fisheye` from cv2.fisheye.calibrate's.

    Args:
        K: The 3x3 camera matrix, in which the first pixel's centre is (0, 0).
        size: (width, height) of the images that were calibrated.
        dist: k1 k2 p1 p2 [k3 [k4 k5 k6]], or k1 k2 k3 k4 for a fisheye.
    """
    cameras = {c.name: c for c in spec.cameras if c.name}
    if camera not in cameras:
        raise UserError(f"unknown camera {camera!r}; the model has {', '.join(map(repr, cameras)) or 'none'}")
    matrix, pixels = np.asarray(K, float), np.asarray(size, float)
    coefficients = np.zeros(4) if dist is None else np.asarray(dist, float).ravel()
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or min(matrix[0, 0], matrix[1, 1]) <= 0:
        raise UserError(f"K must be a finite 3x3 matrix with positive focal lengths, not {matrix.tolist()}")
    if matrix[2].tolist() != [0, 0, 1] or matrix[1, 0] or abs(matrix[0, 1]) > 1e-6 * matrix[0, 0]:
        raise UserError(f"K must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with no skew, not {matrix.tolist()}")
    if pixels.shape != (2,) or (pixels < 2).any() or (pixels % 1).any():
        raise UserError(f"size must be (width, height) in whole pixels, not {size!r}")
    most = 4 if fisheye else mujoco.mjNDISTCOEF
    if len(coefficients) < 4 or coefficients[most:].any() or not np.isfinite(coefficients).all():
        order = "k1 k2 k3 k4" if fisheye else "k1 k2 p1 p2 [k3 [k4 k5 k6]], without prism or tilt terms"
        raise UserError(f"dist must be {order}, not {coefficients.tolist()}")

    lens = cameras[camera]
    lens.proj = mujoco.mjtProjection.mjPROJ_FISHEYE if fisheye else mujoco.mjtProjection.mjPROJ_PERSPECTIVE
    lens.resolution, lens.sensor_size = pixels.astype(int), pixels * _PIXEL
    lens.focal_length = lens.principal_length = np.zeros(2)
    lens.focal_pixel, lens.principal_pixel = np.diag(matrix)[:2], (pixels - 1) / 2 - matrix[:2, 2]
    lens.distortion = np.pad(coefficients[:most], (0, mujoco.mjNDISTCOEF - len(coefficients[:most])))
