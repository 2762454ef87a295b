"""Velocity controller for any robot with two driven wheels."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.geoms import collider_corners
from mjxsim.tasks.lookups import free_joint_address
from render.common.errors import UserError
from render.common.names import find_by_suffix
from render.maths import rotations

_UP = np.array([0, 0, 1.0])
_PARALLEL = 0.99  # the least cosine between a wheel's axis and the axle


class DifferentialDrive:
    """Two wheels on one axle, driven by the speed and the turning rate of the point between them.

    Make one in `Task.prepare`. Its methods are for one world, and work under `jit`.

    Args:
        model: The scene's model. The robot has a free joint, and stands upright at the keyframe.
        left: The name of the left wheel's hinge, with or without a prefix such as "base/". It needs a `<velocity>`
            actuator.
        right: Likewise.
        keyframe: The home pose; by default "home", or the scene's first keyframe.

    Attributes:
        top_speed: Of a wheel's rim, in m/s, as its `ctrlrange` allows. It is infinite without one.
        radius: That of the upright cylinder about the axle's middle which holds all the robot's colliders, in metres.
        height: Likewise.
    """

    top_speed: float
    radius: float
    height: float

    def __init__(self, model: mujoco.MjModel, left: str, right: str, keyframe: str | None = None) -> None:
        home = posed(model, keyframe or home_keyframe(model))
        if not model.nu == model.nout == model.nactuator:
            raise UserError("a DifferentialDrive needs a robot whose actuators each have one control")
        joints = [find_by_suffix(model, "joint", name) for name in (left, right)]
        self._actuators = np.array([_velocity_servo(model, joint) for joint in joints])
        self._home_ctrl = home.ctrl.astype(np.float32)
        self._body = int(model.body_rootid[model.jnt_bodyid[joints[0]]])
        self._address = free_joint_address(model, self._body)
        self._dofs = model.jnt_dofadr[joints]
        self._names = [model.actuator(actuator).name for actuator in self._actuators]

        wheels = [collider_corners(model, home, model.geom_bodyid == model.jnt_bodyid[joint]) for joint in joints]
        if not all(map(len, wheels)):
            raise UserError("each wheel of a DifferentialDrive needs a geom that collides")
        left_hub, right_hub = ((wheel.min(0) + wheel.max(0)) / 2 for wheel in wheels)
        self._track = float(np.linalg.norm(left_hub - right_hub))
        self._wheel_radius = float(left_hub[2] - wheels[0][:, 2].min())
        leftward = (left_hub - right_hub) / max(self._track, 1e-9)
        alignments = home.xaxis[joints] @ leftward
        if np.abs(alignments).min() < _PARALLEL:
            raise UserError(f"joints {left!r} and {right!r} must be the hinges of two wheels on one axle")
        self._signs = np.sign(alignments).astype(np.float32)
        self._gears = model.actuator_gear[self._actuators, 0].astype(np.float32)
        limits = np.abs(model.actuator_ctrlrange[self._actuators]).min(1) / np.abs(self._gears)
        is_limited = model.actuator_ctrllimited[self._actuators].astype(bool)
        self.top_speed = self._wheel_radius * float(limits.min(initial=np.inf, where=is_limited))

        # The robot's own frame lies on the ground under the axle, with x forward.
        origin = (left_hub + right_hub) / 2 - self._wheel_radius * _UP
        forward = np.cross(leftward, _UP)
        body_axes = home.xmat[self._body].reshape(3, 3)
        self._origin_in_body = ((origin - home.xpos[self._body]) @ body_axes).astype(np.float32)
        self._forward_in_body = (forward @ body_axes).astype(np.float32)
        self._home_heading = float(np.arctan2(forward[1], forward[0]))
        self._home_quat = home.xquat[self._body].astype(np.float32)
        whole = collider_corners(model, home, model.body_rootid[model.geom_bodyid] == self._body) - origin
        self.radius = float(np.linalg.norm(whole[:, :2], axis=1).max())
        self.height = float(whole[:, 2].max())

    def describe(self) -> dict[str, object]:
        """Return the wheels' "actuators", and their "wheel_radius" and "track" in metres, for `Task.describe`."""
        return {"actuators": self._names, "wheel_radius": self._wheel_radius, "track": self._track}

    def position(self, data: mjx.Data) -> jax.Array:
        """Return the x and y (2,) of the axle's middle in the world, in metres.

        Args:
            data: One world's data.
        """
        return (data.xpos[self._body] + rotations.apply(data.xmat[self._body], self._origin_in_body))[:2]

    def heading(self, data: mjx.Data) -> jax.Array:
        """Return the way that the robot faces, in radians from the world's x towards its y.

        Args:
            data: One world's data.
        """
        x, y, _ = rotations.apply(data.xmat[self._body], self._forward_in_body)
        return jnp.arctan2(y, x)

    def velocity(self, data: mjx.Data) -> jax.Array:
        """Read the wheels' encoders as (2,): the speed forward in m/s, and the rate of turning left in rad/s.

        Args:
            data: One world's data.
        """
        left, right = data.qvel[self._dofs] * self._signs * self._wheel_radius
        return jnp.array([(left + right) / 2, (right - left) / self._track])

    def drive(self, speed: ArrayLike, turn: ArrayLike) -> jax.Array:
        """Compute the ctrl (nu,) that moves the robot, and holds any other actuator as it is at the keyframe.

        Past `top_speed`, the robot follows the same curve more slowly.

        Args:
            speed: Forward, in m/s.
            turn: To the left, in rad/s.
        """
        rims = speed + turn * self._track / 2 * jnp.array([-1, 1])
        rims /= jnp.maximum(jnp.abs(rims).max() / self.top_speed, 1)
        wheel_ctrl = rims / self._wheel_radius * self._signs * self._gears
        return jnp.asarray(self._home_ctrl).at[self._actuators].set(wheel_ctrl)

    def place(self, data: mjx.Data, position: ArrayLike, heading: ArrayLike) -> mjx.Data:
        """Return the data with the robot standing somewhere else, for `Task.reset`.

        Args:
            data: One world's data.
            position: (3,) the point of the floor under the axle's middle, in metres.
            heading: In radians from the world's x towards its y.
        """
        half_turn = (heading - jnp.float32(self._home_heading)) / 2
        quat = rotations.multiply(jnp.array([jnp.cos(half_turn), 0, 0, jnp.sin(half_turn)]), self._home_quat)
        body = jnp.asarray(position) - rotations.apply(rotations.to_matrix(quat), self._origin_in_body)
        return data.replace(qpos=data.qpos.at[self._address : self._address + 7].set(jnp.concatenate([body, quat])))


def _velocity_servo(model: mujoco.MjModel, joint: int) -> int:
    # A <velocity> actuator has gainprm (kv, 0, 0) and biasprm (0, 0, -kv).
    on_joint = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT) & (model.actuator_trnid[:, 0] == joint)
    is_servo = (model.actuator_biasprm[:, 1] == 0) & (model.actuator_biasprm[:, 2] == -model.actuator_gainprm[:, 0])
    found = np.flatnonzero(on_joint & is_servo)
    if len(found) != 1:
        raise UserError(f"wheel joint {model.joint(joint).name!r} needs one <velocity> actuator")
    return int(found[0])
