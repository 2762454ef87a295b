"""Action spaces of an arm: what an action moves, what the policy is told of the arm, and how to say so."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.tasks.controllers.arm import Arm

_MAX_SPEED = 0.5  # m/s
_POSITION_UNIT = 0.1  # metres
_MAX_SPIN = 1.5  # rad/s about each axis
_MAX_JOINT_SPEED = 1.0  # rad/s


@dataclasses.dataclass(frozen=True, eq=False)
class Translation:
    """Motion: the action is the site's velocity, and the hand keeps facing as it does at home."""

    arm: Arm
    dt: float
    origin: np.ndarray  # that positions are observed from
    low: np.ndarray  # the corners of the box that the site stays in
    high: np.ndarray
    scale: float = 1.0  # of lengths and speeds

    @property
    def max_speed(self) -> float:
        """Metres a second along each axis, at a full action."""
        return _MAX_SPEED * self.scale

    @property
    def position_unit(self) -> float:
        """Metres in which positions are observed."""
        return _POSITION_UNIT * self.scale

    @property
    def size(self) -> int:
        """Entries of an action."""
        return 3

    def drive(self, model: mjx.Model, data: mjx.Data, action: jax.Array) -> jax.Array:
        """Compute the ctrl for an action."""
        return self.arm.drive(model, data, self._velocity(data, action), self.dt)

    def action_for(self, model: mjx.Model, data: mjx.Data, translation: jax.Array) -> jax.Array:
        """Compute the action that does what this one would as a `Translation`."""
        return translation

    def proprio(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        """Return the arm's own state, scaled."""
        position = (self.arm.position(data) - self.origin) / self.position_unit
        velocity = self.arm.velocity(model, data) / self.max_speed
        return jnp.concatenate([position, velocity])

    def describe(self) -> dict[str, Any]:
        """Return the meaning of each entry of "action" and of "proprio"."""
        box = {"low": self.low.tolist(), "high": self.high.tolist()}
        position = entries(0, 3, "(the site's position - offset) / scale", self.position_unit)
        return {
            "action": {
                "velocity": entries(0, 3, "the site's velocity along the world's x, y and z", self.max_speed) | box
            },
            "proprio": {
                "position": position | {"offset": self.origin.tolist()},
                "velocity": entries(3, 3, "the site's velocity / scale", self.max_speed),
            },
        }

    def _velocity(self, data: mjx.Data, action: jax.Array) -> jax.Array:
        """Limit the velocity, so that in a step the site goes at most halfway to a wall of its box."""
        lowest = (self.low - self.arm.position(data)) / (2 * self.dt)
        highest = (self.high - self.arm.position(data)) / (2 * self.dt)
        return jnp.clip(action * self.max_speed, lowest, highest)


class Pose(Translation):
    """Motion: the action is the site's velocity and then its angular velocity."""

    @property
    def size(self) -> int:
        return 6

    def drive(self, model: mjx.Model, data: mjx.Data, action: jax.Array) -> jax.Array:
        return self.arm.drive(model, data, self._velocity(data, action[:3]), self.dt, spin=action[3:] * _MAX_SPIN)

    def action_for(self, model: mjx.Model, data: mjx.Data, translation: jax.Array) -> jax.Array:
        return jnp.concatenate([translation, self.arm._spin_to_home(data, self.dt) / _MAX_SPIN])

    def proprio(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        x_and_y_axes = self.arm.rotation(data).T[:2].ravel()
        return jnp.concatenate([super().proprio(model, data), x_and_y_axes])

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        description["action"]["spin"] = entries(3, 3, "the site's angular velocity about the world's axes", _MAX_SPIN)
        description["proprio"]["axes"] = entries(6, 6, "the site's x axis and then its y axis, in the world", 1.0)
        return description


class Joints(Translation):
    """Motion: the action is each joint's velocity. Only the joints' own limits bound the hand."""

    @property
    def size(self) -> int:
        return len(self.arm.actuators)

    def drive(self, model: mjx.Model, data: mjx.Data, action: jax.Array) -> jax.Array:
        return self.arm.drive_joints(data, action * _MAX_JOINT_SPEED, self.dt)

    def action_for(self, model: mjx.Model, data: mjx.Data, translation: jax.Array) -> jax.Array:
        spin = self.arm._spin_to_home(data, self.dt)
        action = self.arm._inverse_kinematics(model, data, self._velocity(data, translation), spin) / _MAX_JOINT_SPEED
        return action / jnp.maximum(jnp.abs(action).max(), 1)  # slower, where clipping would change the direction

    def proprio(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        velocities = self.arm.joint_velocities(data) / _MAX_JOINT_SPEED
        return jnp.concatenate([super().proprio(model, data), self.arm.joint_positions(data), velocities])

    def describe(self) -> dict[str, Any]:
        joints = self.size
        proprio = super().describe()["proprio"] | {
            "joint_positions": entries(6, joints, "each joint's position", 1.0),
            "joint_velocities": entries(6 + joints, joints, "each joint's velocity / scale", _MAX_JOINT_SPEED),
        }
        action = {"joint_velocities": entries(0, joints, "each joint's velocity", _MAX_JOINT_SPEED)}
        return {"action": action, "proprio": proprio}


MOTIONS = {"translation": Translation, "pose": Pose, "joints": Joints}


def entries(first: int, count: int, meaning: str, scale: float) -> dict[str, object]:
    """Return the description of some neighbouring entries of a vector."""
    return {"index": list(range(first, first + count)), "meaning": meaning, "scale": scale}
