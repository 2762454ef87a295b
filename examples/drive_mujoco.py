"""Drive plain CPU MuJoCo with an exported `reach` or `lift` policy: python drive_mujoco.py EXPORT [SCENE]

All that the policy needs comes from policy.json. mjxsim only loads the scene and stands in for the real camera.
"""

import json
import sys
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime

import mjxsim
import render

about = json.loads(Path(sys.argv[1], "policy.json").read_text(encoding="utf-8"))
policy = onnxruntime.InferenceSession(Path(sys.argv[1], "policy.onnx"))
scene = mjxsim.load_scene(sys.argv[2] if len(sys.argv) > 2 else "tabletop")
model, data, period = scene.model, mujoco.MjData(scene.model), about["control_period"]
if "arm" not in about["mapping"] or len(about["cameras"]) != 1:
    sys.exit("this example drives the built-in reach and lift, with one camera; adapt it for another task")
((name, lens),) = about["cameras"].items()
if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, name) < 0:
    sys.exit(f"the scene has no camera {name!r}; give the scene that the policy was trained in")
camera = render.Renderer(model, scene.splats, name, width=lens["width"], height=lens["height"])

arm, actions, proprio = (about["mapping"][part] for part in ("arm", "action", "proprio"))
site, joints = data.site(arm["site"]), [model.joint(joint) for joint in arm["joints"]]
dofs, angles = [joint.dofadr[0] for joint in joints], [joint.qposadr[0] for joint in joints]
servos = [model.actuator(actuator).id for actuator in arm["actuators"]]

mujoco.mj_resetDataKeyframe(model, data, model.key(about["keyframe"]).id)
data.joint(model.body("bottle").jntadr[0]).qpos[:2] += [0.06, -0.05]
grip, frames, jacobian = 0.0, [], np.zeros((6, model.nv))
for _ in range(44):
    mujoco.mj_forward(model, data)
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], site.id)
    frames = [*frames[1:], image := np.asarray(camera(model, data).rgb)]
    frames = [image] * (about["frame_stack"]["frames"] - len(frames)) + frames
    place = (site.xpos - proprio["position"]["offset"]) / proprio["position"]["scale"]
    speed = jacobian[:3] @ data.qvel / proprio["velocity"]["scale"]
    felt = np.r_[place, speed, [2 * grip - 1] * ("grip" in proprio)].astype(np.float32)
    action = policy.run(None, {name: np.concatenate(frames, 2)[None], "proprio": felt[None]})[0][0]

    # A velocity for the hand, kept inside a box, becomes a target for each servo.
    limits = ((actions["velocity"][side] - site.xpos) / (2 * period) for side in ("low", "high"))
    velocity = np.clip(action[:3] * actions["velocity"]["scale"], *limits)
    turn = 0.5 * np.cross(site.xmat.reshape(3, 3).T, arm["axes"]).sum(0) / (3 * period)
    j = jacobian[:, dofs]
    speeds = j.T @ np.linalg.solve(j @ j.T + 1e-3 * np.eye(6), np.r_[velocity, turn])
    sag = (data.qfrc_bias - data.qfrc_gravcomp)[dofs] / arm["stiffness"]
    data.ctrl[servos] = data.qpos[angles] + speeds * (np.array(arm["lead"]) + period / 2) + sag
    if gripper := actions.get("grip"):
        grip = np.clip(grip + gripper["scale"] * action[3], 0, 1)
        data.actuator(gripper["actuator"]).ctrl = gripper["open"] + grip * (gripper["closed"] - gripper["open"])
    mujoco.mj_step(model, data, round(period / model.opt.timestep))

bottle = data.body("bottle").xpos
print(f"the hand ends {1e3 * np.linalg.norm((site.xpos - bottle)[:2]):.0f} mm off the bottle's axis")
print(f"the bottle rose {1e3 * (bottle[2] - model.body('bottle').pos[2]):.0f} mm")
