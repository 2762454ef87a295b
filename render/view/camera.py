"""MuJoCo's cameras as pinholes with OpenCV's axes."""

import dataclasses
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np

from render.maths.arrays import Array
from render.view.inputs import Inputs
from render.view.types import Camera

PINHOLE_FIELDS = ("cam_fovy", "cam_intrinsic", "cam_sensorsize")  # of a model; all that `pinhole` reads
_MUJOCO_TO_OPENCV = np.array([[1], [-1], [-1]], np.float32)  # MuJoCo's y is up, and it looks along -z


@dataclasses.dataclass(frozen=True)
class Sensor:
    """Static facts of a camera. Its index is not one of them, so that like cameras share a compiled program."""

    width: int  # of the output, in pixels
    height: int
    calibrated: bool  # it has a sensorsize
    window: tuple[float, float, float, float]  # the part shown: left, top, width, height, as fractions of the sensor
    aspect: float  # of the whole sensor, for a camera that has only fovy
    near: float  # metres
    far: float


def place_camera(sensor: Sensor, index: Array, inputs: Inputs) -> Camera:
    """Place the camera's pose and intrinsics in one world."""
    focal, centre = pinhole(sensor, index, inputs)
    return Camera(
        rotation=inputs["cam_xmat"][index].T * _MUJOCO_TO_OPENCV,
        position=inputs["cam_xpos"][index],
        focal=jnp.asarray(focal),
        centre=jnp.asarray(centre),
        near=jnp.float32(sensor.near),
        far=jnp.float32(sensor.far),
    )


def pinhole(sensor: Sensor, index: Array | int, fields: Mapping[str, Array]) -> tuple[Array, Array]:
    """Compute focal lengths (2,) and principal point (2,), in output pixels from the top left corner."""
    # Both are first found as fractions of the whole sensor.
    if sensor.calibrated:
        intrinsic = fields["cam_intrinsic"][index]
        size = fields["cam_sensorsize"][index]
        focal = intrinsic[:2] / size
        centre = 0.5 - intrinsic[2:] / size
    else:
        half_fovy = fields["cam_fovy"][index] * (np.pi / 360)
        focal = np.array([0.5 / sensor.aspect, 0.5], np.float32) / jnp.tan(half_fovy)
        centre = jnp.full(2, 0.5, jnp.float32)
    window = np.array(sensor.window, np.float32)
    pixels_per_sensor = np.array([sensor.width, sensor.height], np.float32) / window[2:]
    return focal * pixels_per_sensor, (centre - window[:2]) * pixels_per_sensor
