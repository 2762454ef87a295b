"""Exporting a policy as policy.onnx and policy.json, which run without mjxsim. It needs the `export` extra."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import mujoco
import numpy as np

import mjxsim
import render
from render.common.errors import UserError
from render.common.files import write_atomically, write_json
from render.common.names import names
from render.common.progress import waiting
from train.config import Config as Config
from train.config import WorldConfig, is_pickled
from train.export.to_onnx import Ports, action_error, to_onnx
from train.networks import actor_inputs
from train.networks.jaxprs import replacing as replacing
from train.policy import Policy
from train.runs.identity import identity
from train.world import stored_in

_FORMAT = 2  # Format 1 is the same, without memory.
_USUAL_SENSOR = (640, 480)  # for a camera whose MJCF has no resolution
_TOLERANCE = 1e-5  # between onnxruntime's actions and the policy's


def export_policy(policy: Policy, step: int, world: WorldConfig, env: mjxsim.Env, folder: Path) -> float:
    """Write the policy in `folder`, if onnxruntime acts as it does.

    Args:
        policy: The policy.
        step: That of its checkpoint.
        world: What `env` was made from.
        env: The environment that policy.json describes.
        folder: Made if it is absent.

    Returns:
        The largest difference between onnxruntime's actions and the policy's.
    """
    spec = actor_inputs(env.observation_spec)
    _check_description(env)
    carry = policy.start(1)
    ports = Ports.of(sorted(spec), has_memory=carry is not None)
    with waiting("converting the policy to ONNX"):
        model = to_onnx(policy, spec, ports)
    with waiting("compiling the task, to compare onnxruntime with the policy"):
        error = action_error(model, ports, policy, env)
    if not error <= _TOLERANCE:
        raise UserError(f"onnxruntime's actions differ from the policy's by {error:.1e}, so nothing was written")

    stored = stored_in(world, folder)
    about = {"format": _FORMAT, "task": stored.task, "scene": stored.scene, "option": stored.option}
    about |= {"physics": stored.physics, "step": step} | _describe_env(env, ports)
    if carry is not None:
        about["memory"] = {"input": ports.carry, "output": ports.next_carry, "size": carry.shape[1], "start": 0}
    about["sha256"] = hashlib.sha256(model).hexdigest()
    about["identity"] = identity(env, is_pickled(world.task))
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "policy.json", about)
    write_atomically(folder / "policy.onnx", model)
    return error


def _check_description(env: mjxsim.Env) -> None:
    """Refuse a task whose `describe` names other entries than it has, as one may that inherits that method."""
    described = env.task.describe()
    proprio = env.observation_spec.get("proprio")
    for name, size in {"action": env.action_size, "proprio": 0 if proprio is None else proprio.size}.items():
        groups = described.get(name)
        groups = groups.values() if isinstance(groups, Mapping) else ()
        named = sorted(index for group in groups if isinstance(group, Mapping) for index in group.get("index", ()))
        if named and named != list(range(size)):
            raise UserError(
                f"{type(env.task).__name__}.describe names the entries {named} of {name!r}, which has {size}; "
                "a robot would be driven wrongly by that, so override describe"
            )


def _describe_env(env: mjxsim.Env, ports: Ports) -> dict[str, object]:
    """Describe what a robot needs to know to feed the policy and to apply its actions."""
    model = env.sim.scene.model
    inputs = actor_inputs(env.observation_spec)
    return {
        "control_period": env.dt,
        "max_steps": env.task.max_steps,
        "inputs": {name: {"shape": spec.shape, "dtype": str(spec.dtype)} for name, spec in inputs.items()},
        "output": {"name": ports.action, "size": env.action_size, "range": [-1, 1]},
        "frame_stack": {"frames": env.frame_stack, "axis": "channels", "order": "oldest first"},
        "cameras": {name: _describe_camera(env, name) for name in env.cameras},
        "joints": names(model, "joint"),
        "actuators": names(model, "actuator"),
        "keyframe": env.task.keyframe,
        "mapping": env.task.describe(),
    }


def _describe_camera(env: mjxsim.Env, name: str) -> dict[str, object]:
    model = env.sim.scene.model
    camera = model.camera(name).id
    renderer = env.cameras[name]
    every = env.task.cameras[name].get("every", 1)
    if isinstance(renderer, render.Lidar):
        degrees = np.degrees(np.arcsin(renderer.directions[:, 0, 1]))
        return {"width": renderer.width, "height": renderer.height, "elevations": degrees.tolist(), "every": every}
    return {
        "width": renderer.width,
        "height": renderer.height,
        "intrinsics": renderer.intrinsics(model).tolist(),
        "distortion": model.cam_distortion[camera].tolist(),
        "fisheye": bool(model.cam_projection[camera] == mujoco.mjtProjection.mjPROJ_FISHEYE),
        "crop": env.task.cameras[name].get("crop"),
        "every": every,
    } | _describe_sensor(model, camera, renderer.width / renderer.height, env.task.cameras[name].get("crop"))


def _describe_sensor(
    model: mujoco.MjModel, camera: int, aspect: float, crop: Sequence[float] | None
) -> dict[str, object]:
    """Give the real camera's resolution, and the window of its pixels that a picture of this aspect shows."""
    width, height = model.cam_resolution[camera].tolist() if model.cam_resolution[camera].max() > 1 else _USUAL_SENSOR
    window = crop or (0, 0, width, height)
    if crop is None and not model.cam_sensorsize[camera].all():  # A plain camera keeps its vertical field of view.
        width = max(width, math.ceil(aspect * height))
        window = ((width - aspect * height) / 2, 0, aspect * height, height)
    return {"resolution": [width, height], "window": list(window)}
