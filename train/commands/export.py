"""`mjxsim train export`: a policy that runs without mjxsim."""

import importlib.util
from pathlib import Path
from typing import Any

import jax
import mujoco
import numpy as np

import mjxsim
from render.support import cli
from render.support.errors import UserError
from render.support.files import write_atomically
from render.support.names import names
from train.commands import overrides
from train.loops.build import prepare
from train.networks import actor_inputs
from train.policy import load_policy
from train.runs import paths
from train.runs.folders import write_json
from train.runs.run import Run

FORMAT = 1
_TOLERANCE = 1e-5


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim train export", "Write a run's newest policy as policy.onnx and policy.json.")
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    overrides.add_flags(parser)
    options = parser.parse_args(arguments)
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise UserError('export needs onnx and onnxruntime; install them with: pip install "mjxsim[export]"')
    if options.out.is_file() or (options.out / "policy.onnx").exists():
        raise UserError(f"--out {options.out} is a file or holds a policy, which is never overwritten; choose another")
    import onnxruntime

    from train.networks.onnx_actor import to_onnx

    run = Run.open(options.run)
    env, loop = prepare(config := overrides.applied(run.config, options))
    meant = {*overrides.given(options), *["task"] * bool(options.option)}
    # Otherwise policy.json would describe what was never trained.
    unmeant = [what for what in run.warn_if_changed(env, config) if what not in meant]
    run.require_unchanged(unmeant, "undo that, or name what changed with --task or --scene to export it as it is now")
    step, params = load_policy(run, loop)
    graph = to_onnx(*loop.actor(jax.device_get(params)), actor_inputs(env.observation_spec), env.action_size)
    obs = env.reset(jax.random.key(0))[1]
    with jax.default_matmul_precision("highest"):
        ours = np.clip(loop.greedy(params, obs), -1, 1)
    (theirs,) = onnxruntime.InferenceSession(graph).run(None, jax.device_get(actor_inputs(obs)))
    if not (error := np.abs(ours - theirs).max()) <= _TOLERANCE:
        raise UserError(f"onnxruntime's actions differ from the policy's by {error:.1e}, so nothing was written")
    options.out.mkdir(parents=True, exist_ok=True)
    about = {"format": FORMAT, **paths.brief({"task": config.task}), "option": config.option, "step": step}
    write_json(options.out / "policy.json", about | _describe(env))
    write_atomically(options.out / "policy.onnx", graph)
    print(f"wrote policy.onnx and policy.json in {options.out}; onnxruntime agrees to {error:.1e}")


def _describe(env: mjxsim.Env) -> dict[str, Any]:
    model, inputs = env.sim.scene.model, actor_inputs(env.observation_spec)
    cameras = {
        name: {
            "width": renderer.width,
            "height": renderer.height,
            "intrinsics": renderer.intrinsics(model).tolist(),
            "distortion": model.cam_distortion[model.camera(name).id].tolist(),
            "fisheye": bool(model.cam_projection[model.camera(name).id] == mujoco.mjtProjection.mjPROJ_FISHEYE),
            "crop": env.task.cameras[name].get("crop"),
        }
        for name, renderer in env.cameras.items()
    }
    return {
        "control_period": env.dt,
        "inputs": {name: {"shape": spec.shape, "dtype": str(spec.dtype)} for name, spec in inputs.items()},
        "output": {"name": "action", "size": env.action_size, "range": [-1, 1]},
        "frame_stack": {"frames": env.frame_stack, "axis": "channels", "order": "oldest first"},
        "cameras": cameras,
        "joints": names(model, "joint"),
        "actuators": names(model, "actuator"),
        "keyframe": env.task.keyframe,
        "mapping": env.task.describe(),
    }
