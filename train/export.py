"""Exporting a policy as policy.onnx and policy.json, which run without mjxsim. It needs the `export` extra."""

from pathlib import Path

import jax
import mujoco
import numpy as np
import onnxruntime
from jaxtyping import PyTree

import mjxsim
from render.support.errors import UserError
from render.support.files import write_atomically
from render.support.names import names
from train.config import Config
from train.loops.base import Loop
from train.networks import actor_inputs
from train.networks.onnx_actor import to_onnx
from train.policy import load_policy
from train.runs import paths
from train.runs.folders import write_json
from train.runs.run import Run

FORMAT = 1
_TOLERANCE = 1e-5  # between onnxruntime's actions and the policy's


def export_policy(run: Run, config: Config, env: mjxsim.Env, loop: Loop, folder: Path) -> float:
    """Write the run's newest policy in `folder`, if onnxruntime acts as it does.

    Args:
        run: The run that holds the policy.
        config: What `env` and `loop` were made from.
        env: The environment that policy.json describes.
        loop: The learner that the policy belongs to.
        folder: Made if it is absent.

    Returns:
        The largest difference between onnxruntime's actions and the policy's.
    """
    step, params = load_policy(run, loop)
    actor_params, head = loop.actor(jax.device_get(params))
    graph = to_onnx(actor_params, head, actor_inputs(env.observation_spec), env.action_size)
    error = _action_error(graph, env, loop, params)
    if np.isnan(error) or error > _TOLERANCE:
        raise UserError(f"onnxruntime's actions differ from the policy's by {error:.1e}, so nothing was written")

    task = paths.brief({"task": config.task})["task"]
    header = {"format": FORMAT, "task": task, "option": config.option, "step": step}
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "policy.json", header | _describe_env(env))
    write_atomically(folder / "policy.onnx", graph)
    return error


def _action_error(graph: bytes, env: mjxsim.Env, loop: Loop, params: PyTree) -> float:
    _, obs = env.reset(jax.random.key(0))
    with jax.default_matmul_precision("highest"):
        expected = np.clip(loop.greedy(params, obs), -1, 1)
    (found,) = onnxruntime.InferenceSession(graph).run(None, jax.device_get(actor_inputs(obs)))
    return float(np.abs(expected - found).max())


def _describe_env(env: mjxsim.Env) -> dict[str, object]:
    """What a robot needs to know to feed the policy and to apply its actions."""
    model = env.sim.scene.model
    inputs = actor_inputs(env.observation_spec)
    return {
        "control_period": env.dt,
        "inputs": {name: {"shape": spec.shape, "dtype": str(spec.dtype)} for name, spec in inputs.items()},
        "output": {"name": "action", "size": env.action_size, "range": [-1, 1]},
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
    return {
        "width": renderer.width,
        "height": renderer.height,
        "intrinsics": renderer.intrinsics(model).tolist(),
        "distortion": model.cam_distortion[camera].tolist(),
        "fisheye": bool(model.cam_projection[camera] == mujoco.mjtProjection.mjPROJ_FISHEYE),
        "crop": env.task.cameras[name].get("crop"),
    }
