"""Renderer's options, checked against its model and turned into static records."""

import copy
import math
import numbers
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from render.backends.protocol import true_samples
from render.common.errors import UserError
from render.common.names import find, find_by_suffix
from render.frame import OUTPUTS
from render.pipeline.lens import Lens, plan
from render.scene.markers import visible_sites, visible_tendons, wraps_geoms
from render.scene.parts import LAST_DRAWN_GROUP, drawn_geoms
from render.splats import Splats
from render.view.camera import PINHOLE_FIELDS, Sensor, pinhole
from render.view.sites import WORLD_ID, Site

MAX_SIDE = 8192  # pixels, counting samples
MAX_SAMPLES = 64
MAX_CAPACITY = 2**29
COLOR_MAP_SUFFIX = ":color_map"  # after a camera's name, in an MJCF's <custom> section
GROUPS_SUFFIX = ":groups"  # likewise
USUAL_SIDE = 128  # pixels
_USUAL_NEAR = 0.01  # metres


def whole_number(name: str, value: object, most: float = math.inf, least: int = 1) -> int:
    """Check that `value` is an int from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        limits = f"from {least}" if most == math.inf else f"from {least} to {most}"
        raise UserError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def outputs(names: str | Sequence[str]) -> frozenset[str]:
    """Return the fields of Frame that are asked for."""
    chosen = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not chosen or any(name not in OUTPUTS for name in chosen):
        raise UserError(f"outputs must be some of {', '.join(OUTPUTS)}, not {names!r}")
    return frozenset(map(str, chosen))


def sites(model: mujoco.MjModel, splats: Mapping[str, Splats]) -> tuple[Site, ...]:
    """List the sites that carry the splats."""
    if not isinstance(splats, Mapping):
        raise UserError('splats must be a dict by site name, such as {"world": splats}')
    return tuple(Site(name, WORLD_ID if name == "world" else find(model, "site", name)) for name in splats)


def chosen_cameras(
    model: mujoco.MjModel, own: Mapping[str, Mapping[str, Any]], chosen: Sequence[str], size: Sequence[int] | None
) -> dict[str, dict[str, Any]]:
    """Return the options of a renderer for each camera that a user chose, by its full name.

    Args:
        model: The scene's model.
        own: A task's `cameras`, whose options hold unless `size` replaces them.
        chosen: Names with or without a prefix. If there are none, all of the task's own are meant.
        size: The width and height of every picture. A lidar keeps its own.
    """
    if size is not None and np.shape(size) != (2,):
        raise UserError(f"size must be a width and a height, not {size!r}")
    cameras = {}
    for given in [chosen] if isinstance(chosen, str) else chosen or own:
        name = model.camera(find_by_suffix(model, "camera", given)).name
        cameras[name] = {option: value for option, value in own.get(name, {}).items() if option != "every"}
        if size is not None and "rings" not in cameras[name]:
            cameras[name] |= {"width": size[0], "height": size[1]}
    return cameras


def near_plane(model: mujoco.MjModel, lod: bool = True) -> float:
    """Return the metres within which a camera sees nothing.

    MuJoCo's is `znear` times the model's extent, which hides a gripper's fingers once a room is added. So but for
    `lod=False`, it is at most a centimetre, or `znear` metres if that is more.
    """
    znear = float(model.vis.map.znear)
    as_in_mujoco = float(znear * model.stat.extent)
    return min(as_in_mujoco, max(znear, _USUAL_NEAR)) if lod else as_in_mujoco


def for_true_pictures(model: mujoco.MjModel, own: Mapping[str, Any]) -> dict[str, Any]:
    """Change a camera's options so that it draws every splat and triangle in a large frame and averages that down."""
    if "rings" in own:
        return {**own, "lod": False}
    side = max(own.get("width", USUAL_SIDE), own.get("height", USUAL_SIDE))
    near = own.get("near") or near_plane(model, own.get("lod", True))
    return {**own, "lod": False, "samples": min(true_samples(side), MAX_SAMPLES), "near": near}


def camera_index(model: mujoco.MjModel, camera: str | int) -> int:
    index = find(model, "camera", camera) if isinstance(camera, str) else camera
    if not isinstance(index, numbers.Integral) or not 0 <= int(index) < model.ncam:
        raise UserError(f"unknown camera {camera!r}; the model has {model.ncam}, and a <camera> adds one")
    return int(index)


def sensor(
    model: mujoco.MjModel, camera: str | int, width: int, height: int, crop: Sequence[float] | None, near: float
) -> Sensor:
    """Return the static facts of the chosen camera."""
    if isinstance(near, bool) or not isinstance(near, numbers.Real) or not 0 < float(near) < math.inf:
        raise UserError(f"near must be a number of metres above 0, not {near!r}")
    index = camera_index(model, camera)
    if model.cam_projection[index] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC:
        raise UserError(
            f"camera {camera!r} is orthographic, which is not supported; use a far camera with a small fovy"
        )
    if crop is None:
        window = (0.0, 0.0, 1.0, 1.0)
        aspect = width / height
    else:
        sensor_width, sensor_height = model.cam_resolution[index].tolist()
        if max(sensor_width, sensor_height) <= 1:
            raise UserError(f"crop is in sensor pixels, so camera {camera!r} needs a resolution attribute")
        window = _crop_window(crop, sensor_width, sensor_height)
        aspect = sensor_width / sensor_height
    return Sensor(
        width=width,
        height=height,
        calibrated=bool(model.cam_sensorsize[index].all()),
        window=window,
        aspect=aspect,
        near=float(near),
        far=float(model.vis.map.zfar * model.stat.extent),
    )


def _crop_window(crop: Sequence[float], sensor_width: int, sensor_height: int) -> tuple[float, float, float, float]:
    """Express `crop` as fractions of the sensor."""
    message = f"crop must be (x, y, w, h) within the {sensor_width}x{sensor_height} sensor, not {crop!r}"
    try:
        x, y, w, h = map(float, crop)
    except (TypeError, ValueError):
        raise UserError(message) from None
    if not (0 <= x < x + w <= sensor_width and 0 <= y < y + h <= sensor_height):
        raise UserError(message)
    return x / sensor_width, y / sensor_height, w / sensor_width, h / sensor_height


def lens(model: mujoco.MjModel, camera: int, sensor: Sensor, samples: int) -> Lens | None:
    """Return the camera's distorting or fisheye lens, or None for a plain pinhole."""
    fisheye = bool(model.cam_projection[camera] == mujoco.mjtProjection.mjPROJ_FISHEYE)
    distortion = model.cam_distortion[camera]
    if not fisheye and not distortion.any():
        return None
    focal, centre = pinhole(sensor, camera, {name: getattr(model, name) for name in PINHOLE_FIELDS})
    planned = plan(
        Lens(fisheye, tuple(distortion.tolist())),
        np.asarray(focal) * samples,
        np.asarray(centre) * samples,
        sensor.width * samples,
        sensor.height * samples,
    )
    if max(planned.width, planned.height) > MAX_SIDE:
        raise UserError(f"this lens needs pictures over {MAX_SIDE} pixels wide; lower width, height or samples")
    return planned


def color_map(model: mujoco.MjModel, camera: int) -> tuple[float, ...] | None:
    """Read the numbers of the camera's `<numeric name="CAMERA:color_map">`, if it has one."""
    name = model.camera(camera).name + COLOR_MAP_SUFFIX
    values = _numeric(model, name)
    if values is None:
        return None
    if len(values) != 12 or not np.isfinite(values).all():
        raise UserError(f"{name!r} must be 12 finite numbers, the rows of a 3x4 matrix, not {values.tolist()}")
    return tuple(values.tolist())


def showing_groups(model: mujoco.MjModel, camera: int, groups: Sequence[int] | None) -> mujoco.MjModel:
    """Return the model, or a copy in which the geoms of the camera's groups are those that are drawn.

    Its groups are `groups`, or else those of its `<numeric name="CAMERA:groups">`.
    """
    name = "groups"
    if groups is None:
        name = model.camera(camera).name + GROUPS_SUFFIX
        stored = _numeric(model, name)
        if stored is None:
            return model
        groups = stored.tolist()
    chosen = list(groups) if isinstance(groups, Iterable) else [groups]
    if any(isinstance(group, bool) or group not in range(mujoco.mjNGROUP) for group in chosen):
        raise UserError(f"{name} must be geom groups from 0 to {mujoco.mjNGROUP - 1}, such as (1, 2), not {groups!r}")
    regrouped = copy.copy(model)
    is_shown = np.isin(model.geom_group.clip(0, mujoco.mjNGROUP - 1), chosen)  # MuJoCo clips them too
    regrouped.geom_group = np.where(is_shown, 0, LAST_DRAWN_GROUP + 1)
    return regrouped


def _numeric(model: mujoco.MjModel, name: str) -> np.ndarray | None:
    is_absent = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, name) < 0
    return None if is_absent else model.numeric(name).data


def warn_of_undrawn(model: mujoco.MjModel, carriers: Sequence[int], markers: bool) -> None:
    """Warn once of everything that MuJoCo would draw of this model and the renderer does not.

    `carriers` are the ids of the sites that carry splats, and `markers` is the renderer's option.
    """
    materials = model.geom_matid[drawn_geoms(model)]
    tendons = visible_tendons(model)
    features = {
        "flexes": (model.flex_group <= LAST_DRAWN_GROUP).any(),
        "skins": (model.skin_group <= LAST_DRAWN_GROUP).any(),
        "tendons": not markers and len(tendons) > 0,
        "tendons that wrap geoms": markers and any(wraps_geoms(model, tendon) for tendon in tendons),
        "reflections": model.mat_reflectance[materials[materials >= 0]].any(),
        "image-based lights": (model.light_type == mujoco.mjtLightType.mjLIGHT_IMAGE).any(),
        "visible sites": not markers and len(visible_sites(model, carriers)) > 0,
    }
    undrawn = [name for name, present in features.items() if present]
    if undrawn:
        remedy = "; markers=True draws sites and tendons" if features["tendons"] or features["visible sites"] else ""
        warnings.warn(f"the model has {', '.join(undrawn)}, which the renderer does not draw{remedy}", stacklevel=3)
