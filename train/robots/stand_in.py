"""Stand-in for a real SO-101 and its cameras, to rehearse `mjxsim deploy` on.

It shares only a scene with training: plain C MuJoCo steps it, and its cameras draw every splat at the real camera's
resolution, late, with noise, and through JPEG. Its time passes only while the driver sleeps.
"""

import collections
import copy
import dataclasses
import io
from collections.abc import Mapping
from typing import Any

import jax
import mujoco
import numpy as np
from PIL import Image

import mjxsim
import render
from mjxsim.keyframes import hold_delayed_controls
from mjxsim.real.servos import BACKLASH, per_servo, servo_names
from render.common.errors import UserError
from render.maths.joints import MOTORS, after_backlash
from train.robots import feetech
from train.robots.description import Camera

_FRAME_SECONDS = 1 / 30
_JPEG_QUALITY = 80
_NOISE = 2.0  # of 255
_NEAR = 0.005  # metres
_FOUND_AT = 0.4  # radians by which its first joint is off home at the start


class StandIn:
    """Arm in a scene, which is also the driver's clock.

    Args:
        task: Places the objects and judges each episode.
        scene: The scene, or its file.
        cameras: The policy's.
        camera_delay: The seconds from a moment until a frame of it arrives.

    Attributes:
        bus: Its servos.
        cameras: For LeRobot's robot, by name.
        data: Its state.
    """

    def __init__(self, task: mjxsim.Task, scene: Any, cameras: Mapping[str, Camera], camera_delay: float) -> None:
        task.substeps = 1  # so that a step only judges
        self._env = mjxsim.make(task, 1, scene, auto_reset=False, physics="mujoco", real=False)
        self.model = model = copy.copy(self._env.sim.scene.model)
        joints = servo_names(model)
        if sorted(joints) != sorted(MOTORS):
            raise UserError(f"the stand-in is an SO-101, so its scene needs servos on just {', '.join(MOTORS)}")
        self._actuators = np.array([joints.index(name) for name in MOTORS])
        joint_ids = model.actuator_trnid[self._actuators, 0]
        self._addresses = model.jnt_qposadr[joint_ids]
        self._backlash = per_servo(model, BACKLASH)
        self._servos = model.actuator_gainprm.copy(), model.actuator_biasprm.copy()

        # As after lerobot-calibrate, the zero of each joint but the gripper is in the middle of its ticks.
        ranges = model.jnt_range[joint_ids]
        self._middles = np.where(np.array(MOTORS) == "gripper", ranges.mean(1), 0)
        half_travels = feetech.TICKS_PER_RADIAN * np.ptp(ranges, axis=1) / 2
        limits = feetech.MIDDLE + np.outer(half_travels.round() + 0.5, [-1, 1])
        self.bus = feetech.Bus(limits, self._ticks)

        self.data = mujoco.MjData(model)
        mujoco.mj_resetDataKeyframe(model, self.data, model.key(self._env.task.keyframe).id)
        self.data.qpos[self._addresses[0]] += _FOUND_AT
        self.data.ctrl[self._actuators] = self.data.qpos[self._addresses]
        hold_delayed_controls(model, self.data)
        kept = int((camera_delay + _FRAME_SECONDS) / model.opt.timestep) + 2
        self._past = collections.deque([self.data.qpos.copy()] * kept, kept)
        splats = self._env.sim.scene.splats
        self.cameras = {name: _Camera(self, splats, name, camera, camera_delay) for name, camera in cameras.items()}

    def _ticks(self) -> np.ndarray:
        return feetech.MIDDLE + feetech.TICKS_PER_RADIAN * (self.data.qpos[self._addresses] - self._middles)

    def now(self) -> float:
        return self.data.time

    def sleep_until(self, moment: float) -> None:
        """Simulate until then, with the goals that the servos have been sent. One without torque is limp."""
        model = self.model
        goals, has_torque = self.bus.commands()
        order = np.argsort(self._actuators)
        targets = (self._middles + (goals - feetech.MIDDLE) / feetech.TICKS_PER_RADIAN)[order]
        model.actuator_gainprm, model.actuator_biasprm = (own * has_torque[order, None] for own in self._servos)
        self.data.ctrl = after_backlash(self.data.ctrl, targets, self._backlash)
        for _ in range(round((moment - self.now()) / model.opt.timestep)):
            mujoco.mj_step(model, self.data)
            self._past.append(self.data.qpos.copy())

    def qpos_at(self, moment: float) -> np.ndarray:
        return self._past[-1 - round((self.now() - moment) / self.model.opt.timestep)]

    def place_objects(self, seed: int) -> None:
        """Put the free bodies where the task has them in the episode with this seed."""
        self._state, _ = self._env.reset(jax.random.key(seed))
        drawn = np.asarray(self._state.sim.data.qpos[0])
        for joint in np.flatnonzero(self.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
            address = self.model.jnt_qposadr[joint]
            self.data.joint(joint).qpos = drawn[address : address + 7]
            self.data.joint(joint).qvel = 0
        self.data.xfrc_applied = self._state.sim.data.xfrc_applied[0]

    def has_succeeded(self) -> bool:
        """Ask the task, of the present state."""
        sim = self._state.sim
        data = sim.data.replace(
            qpos=self.data.qpos[None].astype(np.float32), qvel=self.data.qvel[None].astype(np.float32)
        )
        state = dataclasses.replace(self._state, sim=dataclasses.replace(sim, data=data))
        _, step = self._env.act(state, np.zeros((1, self._env.action_size)))
        return bool(step.info["success"][0])


class _Camera:
    """Camera with the methods that LeRobot's robots call."""

    def __init__(
        self, world: StandIn, splats: Mapping[str, render.Splats], name: str, camera: Camera, delay: float
    ) -> None:
        self.width, self.height = camera.resolution
        self.is_connected = False
        self.latest_timestamp = 0.0
        self._world = world
        self._delay = delay
        self._posed = mujoco.MjData(world.model)
        self._renderer = render.Renderer(
            world.model, splats, name, width=self.width, height=self.height, lod=False, near=_NEAR
        )
        self._rng = np.random.default_rng(0)

    def connect(self) -> None:
        self.is_connected = True

    def disconnect(self) -> None:
        self.is_connected = False

    def read_latest(self) -> np.ndarray:
        world = self._world
        self.latest_timestamp = _FRAME_SECONDS * np.floor(world.now() / _FRAME_SECONDS + 1e-6)
        self._posed.qpos = world.qpos_at(self.latest_timestamp - self._delay)
        mujoco.mj_fwdKinematics(world.model, self._posed)
        frame = np.asarray(self._renderer(world.model, self._posed).rgb)
        noisy = (frame + _NOISE * self._rng.standard_normal(frame.shape, np.float32)).round().clip(0, 255)
        file = io.BytesIO()
        Image.fromarray(noisy.astype(np.uint8)).save(file, "JPEG", quality=_JPEG_QUALITY)
        return np.asarray(Image.open(file))

    async_read = read_latest  # which LeRobot 0.4 calls
