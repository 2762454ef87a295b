"""A quadruped that learns to walk at a commanded velocity on a scan's floor, with a camera at every fifth step.

    mjxsim train --task examples/walk.py:Walk
    mjxsim train --task examples/walk.py:Walk --scene my_room.xml --option robot=mujoco_menagerie/unitree_go2/go2.xml

The robot is MJX's Barkour unless another is given. The scene needs a floor that collides; see `mjxsim collide`.
"""

from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

import mjxsim
import render

BARKOUR = Path(mjx.__file__).parent / "test_data/barkour_v0/assets/barkour_v0_mjx.xml"
RADIUS = 0.35  # metres, of the space that the robot needs
HEIGHT = 0.5
STIFFNESS = 35.0  # of each joint's servo, in N m/rad
ACTION_SCALE = 0.4  # radians from the standing pose
STRIDE = 0.4  # seconds
FOOT_LIFT = 0.05  # metres
LOWEST_COMMAND = np.array([-0.4, -0.3, -1.0])  # forward and left in m/s, and turning left in rad/s
HIGHEST_COMMAND = np.array([0.7, 0.3, 1.0])
SPEED_TOLERANCE = 0.15  # m/s, of the mean error in an episode that succeeds
TURN_TOLERANCE = 0.25  # rad/s, likewise
SETTLING = 0.5  # seconds that do not count towards those means


class Memory(NamedTuple):
    command: jax.Array  # (3,)
    action: jax.Array  # (12,), the last
    jerk: jax.Array  # the mean square of its change from the one before
    errors: jax.Array  # (2,): of the velocity and of the turning, summed over the steps that count


class Walk(mjxsim.Task):
    """The action (12,) moves each joint's target. Success is three seconds upright, close to the command on average.

    Args:
        robot: An MJCF file of a quadruped with a free joint, an actuator on each other joint, and spheres for feet.
    """

    scene = "room"
    keyframe = "standing"
    cameras = {"head": {"width": 32, "height": 32, "every": 5}}  # noqa: RUF012
    action_size = 12
    max_steps = 150
    substeps = 5
    training = {  # noqa: RUF012
        "steps": 2_000_000,
        "worlds": 128,
        "rollout": 24,
        "minibatches": 4,
        "gamma": 0.97,
        "gae_lambda": 0.9,
        "clip": 0.2,
        "learning_rate": 1e-3,
        "image_size": 8,
        "normalize": True,
        "video_every": 600,
    }

    def __init__(self, robot: str = str(BARKOUR)) -> None:
        self.robot = robot

    def edit_scene(self, spec: mujoco.MjSpec) -> None:
        robot = mujoco.MjSpec.from_file(self.robot)
        # The pose is a keyframe in Menagerie, and a numeric in Barkour's file.
        standing = np.array(robot.keys[0].qpos if robot.keys else robot.numeric("init_qpos").data)
        for key in list(robot.keys):
            robot.delete(key)
        for actuator in robot.actuators:
            make_servo(actuator)
        for site in robot.sites:
            site.group = 5  # hidden
        trunk = robot.worldbody.first_body()
        trunk.add_camera(name="head", pos=[RADIUS, 0, 0.05], xyaxes=[0, -1, 0, 0.2, 0, 1], fovy=80)

        others = spec.compile().qpos0
        spec.option.timestep = 0.004
        robot.option = spec.option
        spec.worldbody.add_frame().attach_body(trunk, "robot/")
        spec.camera("robot/head").name = "head"
        spec.add_key(name=self.keyframe, qpos=np.concatenate([others, standing]))
        self.trunk_name = trunk.name

    def prepare(self, scene: mjxsim.Scene) -> None:
        model = scene.model
        self.space = mjxsim.FreeSpace(scene, RADIUS, HEIGHT)
        self.dt = self.substeps * model.opt.timestep
        self.trunk = model.body(self.trunk_name).id
        self.root = model.jnt_qposadr[model.body_jntadr[self.trunk]]
        self.root_dof = model.body_dofadr[self.trunk]
        self.servos = np.arange(model.nu)[-self.action_size :]
        self.joints = model.jnt_qposadr[model.actuator_trnid[self.servos, 0]]
        self.dofs = model.jnt_dofadr[model.actuator_trnid[self.servos, 0]]

        data = mujoco.MjData(model)
        data.qpos = model.key(self.keyframe).qpos
        mujoco.mj_kinematics(model, data)
        self.pose = data.qpos[self.joints].copy()
        is_sphere = model.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE
        spheres = np.flatnonzero(is_sphere & (model.body_rootid[model.geom_bodyid] == self.trunk))
        self.feet = spheres[np.argsort(data.geom_xpos[spheres, 2])[:4]]
        self.foot_radius = model.geom_size[self.feet[0], 0]
        x, y, z = (data.geom_xpos[self.feet] - data.xpos[self.trunk]).T
        self.standing_height = self.foot_radius - z.min()
        self.trot = np.where(x * y > 0, 0.0, np.pi)  # Diagonal feet swing together.

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, Memory]:
        """Of many starts, take the one from which the command keeps clearest of obstacles."""
        command_key, place_key, heading_key = jax.random.split(key, 3)
        command = jax.random.uniform(command_key, (3,), minval=LOWEST_COMMAND, maxval=HIGHEST_COMMAND)
        places = jax.vmap(self.space.sample)(jax.random.split(place_key, 32))
        headings = jax.random.uniform(heading_key, (32,), maxval=2 * np.pi)
        best = jax.vmap(self.room_to_walk, (0, 0, None))(places, headings, command).argmax()

        height = self.space.floor(places[best]) + self.standing_height
        quat = jnp.array([jnp.cos(headings[best] / 2), 0, 0, jnp.sin(headings[best] / 2)])
        qpos = data.qpos.at[self.root : self.root + 7].set(jnp.concatenate([places[best], height[None], quat]))
        return data.replace(qpos=qpos), Memory(command, jnp.zeros(self.action_size), jnp.zeros(()), jnp.zeros(2))

    def room_to_walk(self, place: jax.Array, heading: jax.Array, command: jax.Array) -> jax.Array:
        """The least clearance along the arc that the command describes."""
        interval = self.max_steps * self.dt / 8
        turned = jnp.exp(1j * (heading + command[2] * interval * (jnp.arange(8) + 0.5)))
        moved = jnp.cumsum(turned * (command[0] + 1j * command[1]) * interval)
        return jax.vmap(self.space.clearance)(place[None] + jnp.stack([moved.real, moved.imag], 1)).min()

    def control(self, model: mjx.Model, data: mjx.Data, memory: Memory, action: jax.Array) -> tuple[jax.Array, Memory]:
        ctrl = data.ctrl.at[self.servos].set(self.pose + ACTION_SCALE * action)
        return ctrl, memory._replace(action=action, jerk=jnp.mean((action - memory.action) ** 2))

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: Memory, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        velocity, spin = self.motion(data)
        phase = 2 * np.pi * data.time / STRIDE
        clock = jnp.array([jnp.sin(phase), jnp.cos(phase)])
        up = data.xmat[self.trunk][2]
        joints = [data.qpos[self.joints] - self.pose, data.qvel[self.dofs]]
        proprio = jnp.concatenate([memory.command, clock, up, spin, *joints, memory.action])
        privileged = jnp.concatenate([proprio, velocity, self.foot_heights(data)])
        return {"head": frames["head"].rgb, "proprio": proprio, "privileged": privileged}

    def evaluate(
        self, model: mjx.Model, data: mjx.Data, memory: Memory
    ) -> tuple[jax.Array, jax.Array, dict[str, jax.Array], Memory]:
        velocity, spin = self.motion(data)
        speed_error = jnp.linalg.norm(velocity[:2] - memory.command[:2])
        turn_error = jnp.abs(spin[2] - memory.command[2])
        swing = FOOT_LIFT * jnp.maximum(jnp.sin(2 * np.pi * data.time / STRIDE + self.trot), 0)
        gait_error = jnp.mean((self.foot_heights(data) - swing) ** 2)
        up = data.xmat[self.trunk][2]
        height = data.xpos[self.trunk, 2] - self.space.floor(data.xpos[self.trunk, :2])
        fallen = (up[2] < 0.7) | (height < self.standing_height / 2)

        tracking = jnp.exp(-speed_error / 0.3) + 0.5 * jnp.exp(-turn_error / 0.5)
        gait = 0.5 * jnp.exp(-gait_error / 0.02**2)
        wobble = 3 * (up[:2] ** 2).sum() + 0.01 * (spin[:2] ** 2).sum() + 0.1 * memory.jerk
        reward = 0.1 * jnp.maximum(0.2 + tracking + gait - wobble, 0)

        counted_steps = jnp.round((data.time - SETTLING) / self.dt)
        errors = memory.errors + jnp.where(counted_steps > 0, jnp.array([speed_error, turn_error]), 0)
        means = errors / jnp.maximum(counted_steps, 1)
        success = ~fallen & (means[0] < SPEED_TOLERANCE) & (means[1] < TURN_TOLERANCE)
        info = {"success": success, "fallen": fallen, "speed_error": means[0], "turn_error": means[1]}
        return reward, fallen, info, memory._replace(errors=errors)

    def motion(self, data: mjx.Data) -> tuple[jax.Array, jax.Array]:
        """The trunk's velocity and angular velocity, (3,) each, along its own axes."""
        twist = data.qvel[self.root_dof : self.root_dof + 6]
        return twist[:3] @ data.xmat[self.trunk], twist[3:]

    def foot_heights(self, data: mjx.Data) -> jax.Array:
        return data.geom_xpos[self.feet, 2] - self.foot_radius - self.space.floor(data.xpos[self.trunk, :2])


def make_servo(actuator: mujoco.MjsActuator) -> None:
    """Turn a torque motor, such as Go2's, into a position servo with the same greatest torque."""
    if actuator.biastype == mujoco.mjtBias.mjBIAS_NONE:
        actuator.forcerange = actuator.ctrlrange
        actuator.ctrlrange = [-np.pi, np.pi]
        actuator.set_to_position(kp=STIFFNESS)
