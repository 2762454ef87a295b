"""Drive plain CPU MuJoCo with an exported `reach` or `lift` policy: python drive_mujoco.py EXPORT [SCENE]

EXPORT is the export's folder, or ws://HOST:PORT where `mjxsim train serve` serves it.
All that the policy needs comes from policy.json. mjxsim only loads the scene and stands in for the real camera.
"""

import collections
import json
import sys
from collections.abc import Callable
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime

import mjxsim
import render

STEPS = 44
Policy = Callable[[dict[str, np.ndarray]], np.ndarray]


def open_folder(folder: str) -> tuple[dict, Policy]:
    session = onnxruntime.InferenceSession(Path(folder, "policy.onnx"))
    about = json.loads(Path(folder, "policy.json").read_text(encoding="utf-8"))
    return about, lambda obs: session.run(None, {name: entry[None] for name, entry in obs.items()})[0][0]


def open_server(url: str) -> tuple[dict, Policy]:
    """openpi's protocol, in which an array is a map of its bytes, type and shape."""
    import msgpack
    from websockets.sync.client import connect

    server = connect(url)

    def as_map(array: np.ndarray) -> dict:
        return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}

    def ask(obs: dict[str, np.ndarray]) -> np.ndarray:
        server.send(msgpack.packb(obs, default=as_map))
        actions = msgpack.unpackb(server.recv())["actions"]
        return np.frombuffer(actions[b"data"], actions[b"dtype"])

    return msgpack.unpackb(server.recv())["mjxsim"], ask


about, policy = (open_server if sys.argv[1].startswith("ws://") else open_folder)(sys.argv[1])
if "arm" not in about["mapping"] or len(about["cameras"]) != 1:
    sys.exit("this example drives the built-in reach and lift, with one camera; adapt it for another task")
period = about["control_period"]
arm = about["mapping"]["arm"]
if len(arm["joints"]) < 6 or min(arm["lead"]) < period:
    sys.exit("this example's controller is for six or more joints with soft servos; for others, see `mjxsim deploy`")
actions = about["mapping"]["action"]
proprio = about["mapping"]["proprio"]
((camera_name, lens),) = about["cameras"].items()

scene = mjxsim.load_scene(sys.argv[2] if len(sys.argv) > 2 else "tabletop")
model = scene.model
data = mujoco.MjData(model)
if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, camera_name) < 0:
    sys.exit(f"the scene has no camera {camera_name!r}; give the scene that the policy was trained in")
camera = render.Renderer(model, scene.splats, camera_name, width=lens["width"], height=lens["height"])
hand = data.site(arm["site"])
dofs = [model.joint(joint).dofadr[0] for joint in arm["joints"]]
angles = [model.joint(joint).qposadr[0] for joint in arm["joints"]]
servos = [model.actuator(actuator).id for actuator in arm["actuators"]]


def proprioception(jacobian: np.ndarray, grip: float) -> np.ndarray:
    position = (hand.xpos - proprio["position"]["offset"]) / proprio["position"]["scale"]
    velocity = jacobian[:3] @ data.qvel / proprio["velocity"]["scale"]
    fingers = [2 * grip - 1] if "grip" in proprio else []
    return np.concatenate([position, velocity, fingers], dtype=np.float32)


def servo_targets(jacobian: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Targets that move the hand at the action's velocity, keep it inside a box, and hold its orientation."""
    slowest = (actions["velocity"]["low"] - hand.xpos) / (2 * period)
    fastest = (actions["velocity"]["high"] - hand.xpos) / (2 * period)
    velocity = np.clip(action[:3] * actions["velocity"]["scale"], slowest, fastest)
    turn = 0.5 * np.cross(hand.xmat.reshape(3, 3).T, arm["axes"]).sum(0) / (3 * period)
    own = jacobian[:, dofs]
    joint_speeds = own.T @ np.linalg.solve(own @ own.T + 1e-3 * np.eye(6), np.r_[velocity, turn])
    sag = (data.qfrc_bias - data.qfrc_gravcomp)[dofs] / arm["stiffness"]
    return data.qpos[angles] + joint_speeds * (np.array(arm["lead"]) + period / 2) + sag


mujoco.mj_resetDataKeyframe(model, data, model.key(about["keyframe"]).id)
data.joint(model.body("bottle").jntadr[0]).qpos[:2] += [0.06, -0.05]
grip = 0.0
jacobian = np.zeros((6, model.nv))
frames = collections.deque(maxlen=about["frame_stack"]["frames"])
for _ in range(STEPS):
    mujoco.mj_forward(model, data)
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], hand.id)
    image = np.asarray(camera(model, data).rgb)
    frames.extend([image] if frames else [image] * frames.maxlen)  # the first frame fills the stack
    action = policy({camera_name: np.concatenate(frames, 2), "proprio": proprioception(jacobian, grip)})

    data.ctrl[servos] = servo_targets(jacobian, action)
    if "grip" in actions:
        gripper = actions["grip"]
        grip = np.clip(grip + gripper["scale"] * action[3], 0, 1)
        data.actuator(gripper["actuator"]).ctrl = gripper["open"] + grip * (gripper["closed"] - gripper["open"])
    mujoco.mj_step(model, data, round(period / model.opt.timestep))

bottle = data.body("bottle").xpos
print(f"the hand ends {1e3 * np.linalg.norm((hand.xpos - bottle)[:2]):.0f} mm off the bottle's axis")
print(f"the bottle rose {1e3 * (bottle[2] - model.body('bottle').pos[2]):.0f} mm")
