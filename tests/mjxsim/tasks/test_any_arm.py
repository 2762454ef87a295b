"""The hand controller on arms of five joints, and on servos from stiff to soft, in C MuJoCo."""

import types

import mujoco
import numpy as np
import pytest

from mjxsim.keyframes import posed
from mjxsim.tasks import Arm

CHAIN = [
    ("0 0 .06", "0 0 1"),
    (".03 0 .05", "0 1 0"),
    ("0 0 .115", "0 1 0"),
    (".135 0 0", "0 1 0"),
    (".06 0 0", "1 0 0"),
]
SERVOS = {"stiff": (998, 2.7, 0.05), "middling": (60, 1, 0.05), "soft": (14, 0.3, 0.15)}  # kp, kv and friction


def five_joints(kp, kv, friction):
    links = "".join(
        f'<body pos="{place}"><joint name="j{n}" axis="{axis}" damping=".6" armature=".028" frictionloss="{friction}"/>'
        '<geom size=".02" mass=".1" contype="0"/>'
        for n, (place, axis) in enumerate(CHAIN)
    )
    servos = "".join(f'<position joint="j{n}" kp="{kp}" kv="{kv}" forcerange="-3.35 3.35"/>' for n in range(5))
    return mujoco.MjModel.from_xml_string(
        f'<mujoco><option integrator="implicitfast"/><worldbody>{links}<site name="pinch" pos=".1 0 0"/>{"</body>" * 5}'
        f"</worldbody><actuator>{servos}</actuator><keyframe>"
        '<key name="home" qpos="0 -.4 0 1.4 0"/></keyframe></mujoco>'
    )


def after_a_second(model, ctrl_for):
    data = posed(model, "home")
    start = np.append(data.site_xpos[0], data.qpos)
    fields = ("ctrl", "qpos", "qvel", "qfrc_bias", "qfrc_gravcomp", "cdof", "subtree_com", "site_xpos")
    for _ in range(20):
        seen = types.SimpleNamespace(**{name: getattr(data, name) for name in fields})
        seen.site_xmat = data.site_xmat.reshape(-1, 3, 3)
        data.ctrl = ctrl_for(seen)
        mujoco.mj_step(model, data, 25)
        mujoco.mj_forward(model, data)
    return np.split(np.append(data.site_xpos[0], data.qpos) - start, [3])


@pytest.mark.parametrize("servo", SERVOS)
def test_joints_move_at_the_speed_asked(servo):
    model = five_joints(*SERVOS[servo])
    arm = Arm(model, "pinch")
    speeds = np.array([0.5, 0.2, -0.3, 0, 0])
    np.testing.assert_allclose(
        after_a_second(model, lambda data: arm.drive_joints(data, speeds, 0.05))[1], speeds, atol=0.05
    )


@pytest.mark.parametrize("servo", SERVOS)
def test_a_tilted_hand_on_five_joints_goes_sideways(servo):
    model = five_joints(*SERVOS[servo])
    arm = Arm(model, "pinch")
    moved, _ = after_a_second(model, lambda data: arm.drive(model, data, [0, 0.1, 0], 0.05))
    np.testing.assert_allclose(moved, [0, 0.1, 0], atol=0.015)
