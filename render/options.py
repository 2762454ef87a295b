"""Checking a renderer's options against its model."""

import numbers
import warnings
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from render.frame import OUTPUTS
from render.pipeline.lens import Lens, plan
from render.scene.parts import drawn_geoms
from render.support.errors import UserError
from render.support.names import find
from render.view.camera import Sensor, pinhole

MAX_SIDE = 8192  # pixels, counting samples


def whole_number(name: str, value: Any, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 1 <= int(value) <= most:
        raise UserError(f"{name} must be a whole number from 1 to {most}, not {value!r}")
    return int(value)


def outputs(names: str | Sequence[str]) -> frozenset[str]:
    chosen = frozenset([names] if isinstance(names, str) else names)
    if not chosen or not chosen <= set(OUTPUTS):
        raise UserError(f"outputs must be some of {', '.join(OUTPUTS)}, not {names!r}")
    return chosen


def sensor(model: mujoco.MjModel, camera: str | int, width: int, height: int, crop: Sequence[float] | None) -> Sensor:
    index = find(model, "camera", camera) if isinstance(camera, str) else camera
    if not isinstance(index, numbers.Integral) or not 0 <= int(index) < model.ncam:
        raise UserError(f"unknown camera {camera!r}; the model has {model.ncam}, and a <camera> adds one")
    if model.cam_projection[index] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC:
        raise UserError(
            f"camera {camera!r} is orthographic, which is not supported; use a far camera with a small fovy"
        )
    window, aspect, pixels = (0.0, 0.0, 1.0, 1.0), width / height, model.cam_resolution[index]
    if crop is not None:
        if pixels.max() <= 1:
            raise UserError(f"crop is in sensor pixels, so camera {camera!r} needs a resolution attribute")
        box = np.asarray(crop, float)
        if box.shape != (4,) or not ((box[:2] >= 0) & (box[2:] > 0) & (box[:2] + box[2:] <= pixels)).all():
            raise UserError(f"crop must be (x, y, w, h) within the {pixels[0]}x{pixels[1]} sensor, not {crop!r}")
        window, aspect = tuple((box / np.tile(pixels, 2)).tolist()), float(pixels[0] / pixels[1])
    near, far = (float(share * model.stat.extent) for share in (model.vis.map.znear, model.vis.map.zfar))
    return Sensor(int(index), width, height, bool(model.cam_sensorsize[index].all()), window, aspect, near, far)


def lens(model: mujoco.MjModel, sensor: Sensor, samples: int) -> Lens | None:
    """None for a plain pinhole."""
    fisheye = bool(model.cam_projection[sensor.index] == mujoco.mjtProjection.mjPROJ_FISHEYE)
    if not fisheye and not model.cam_distortion[sensor.index].any():
        return None
    fields = {name: getattr(model, name) for name in ("cam_fovy", "cam_intrinsic", "cam_sensorsize")}
    focal, centre = (np.asarray(value) * samples for value in pinhole(sensor, fields))
    curved = Lens(fisheye, tuple(model.cam_distortion[sensor.index].tolist()))
    planned = plan(curved, focal, centre, sensor.width * samples, sensor.height * samples)
    if max(planned.width, planned.height) > MAX_SIDE:
        raise UserError(f"this lens needs pictures over {MAX_SIDE} pixels wide; lower width, height or samples")
    return planned


def warn_of_undrawn(model: mujoco.MjModel) -> None:
    materials = model.geom_matid[drawn_geoms(model)]
    spatial = model.wrap_type[model.tendon_adr] != mujoco.mjtWrap.mjWRAP_JOINT
    present = {
        "flexes": (model.flex_group <= 2).any(),
        "skins": (model.skin_group <= 2).any(),
        "tendons": (spatial & (model.tendon_group <= 2) & (model.tendon_rgba[:, 3] > 0)).any(),
        "reflections": model.mat_reflectance[materials[materials >= 0]].any(),
        "image-based lights": (model.light_type == mujoco.mjtLightType.mjLIGHT_IMAGE).any(),
    }
    if missing := [name for name, there in present.items() if there]:
        warnings.warn(f"the model has {', '.join(missing)}, which the renderer does not draw", stacklevel=3)
