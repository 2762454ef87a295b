"""Join Menagerie's UR5e and 2F-85, add a wrist camera, and write robot.xml: python make_robot.py MENAGERIE"""

import os
import sys
from pathlib import Path

import mujoco

import mjxsim

menagerie = Path(sys.argv[1]).resolve()


def load(file: str) -> mujoco.MjSpec:
    path = menagerie / file
    spec = mujoco.MjSpec.from_file(str(path))
    for mesh in spec.meshes:  # the two models keep their meshes in different folders
        mesh.file = str(path.parent / spec.meshdir / mesh.file)
    return spec


arm = load("universal_robots_ur5e/ur5e.xml")
hand = load("robotiq_2f85/2f85.xml")
arm.option.cone = hand.option.cone
arm.option.impratio = hand.option.impratio
hand.body("base").add_camera(name="wrist", pos=[0.07, 0, 0.01], xyaxes=[0, 1, 0, 0.94, 0, 0.34])
mjxsim.calibrate(hand, "wrist", K=[[380, 0, 319.5], [0, 380, 239.5], [0, 0, 1]], size=(640, 480), dist=[0, 0, 0, 0, 0])
arm.attach(hand, prefix="hand/", site="attachment_site")
arm.meshdir = ""
arm.compile()
# With relative paths, the folder can move.
Path("robot.xml").write_text(
    arm.to_xml().replace(f'"{menagerie}/', f'"{os.path.relpath(menagerie)}/'), encoding="utf-8"
)
