"""The task "lift"."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

import render
from mjxsim.scene import Scene
from mjxsim.task import Evaluation
from mjxsim.tasks.table import POSITION_UNIT, TableTask
from render.support.errors import UserError

_LIFTED_HEIGHT = 0.1  # metres
_HELD_DISTANCE = 0.04  # metres between the pinch point and the goal
_GRIP_RATE = 0.2  # of the gripper's travel, in a step at a full action
_TOPPLED_COSINE = 0.5  # of the bottle's tilt
_REWARD_DISTANCE = 0.1  # metres over which the reward for closeness falls by a factor of e
_EXPERT_SLOWING_DISTANCE = 0.05  # metres


class Lift(TableTask):
    """Pick up a bottle that only the camera can find.

    The action (4,) is the pinch point's velocity along the world's axes, in units of 0.5 m/s, and the rate at which the
    gripper closes. The observation holds the camera's image, "proprio" (7,) and "privileged" (11,). Success is the
    bottle held 10 cm up at the end, and an episode terminates if it topples.

    The gripper is the one actuator that is not the arm's, and it is open at the keyframe. Memory is its command, the
    grip, from 0 (open) to 1.

    The scene needs an arm of position servos and a free body. Names match with or without a prefix such as "arm/". A
    subclass's `cameras` add to the one named here, or give that one other options.

    Args:
        camera: The camera that the policy sees through.
        pinch: The site between the fingers.
        target: The free body.
        keyframe: Where the arm starts; by default "home", or the scene's first keyframe.
        size: The width and height of that camera's image, in pixels.
        vary: Whether each episode draws its own colours, lights, camera mounting and tint of the scans.
    """

    action_size = 4
    max_steps = 44
    training = {"steps": 40_960, "gamma": 0.9, "teacher": 2.0}  # noqa: RUF012
    _object_range = (0.08, 0.08)
    _goal_height = 0.03
    _margin_below = 0.02

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        model = scene.model
        others = np.setdiff1d(np.arange(model.nu), self._arm.actuators)
        if len(others) != 1 or not model.actuator_ctrllimited[others[0]]:
            raise UserError(
                f"lift needs one gripper actuator, with a ctrlrange; besides the arm's there are {len(others)}"
            )
        self._gripper = int(others[0])
        self._gripper_name = model.actuator(self._gripper).name
        at_home = self._arm.home_ctrl[self._gripper]
        ctrl_range = model.actuator_ctrlrange[self._gripper].tolist()
        self._open_ctrl, self._closed_ctrl = sorted(ctrl_range, key=lambda end: abs(end - at_home))

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        data, _ = self._place_object(key, data)
        return data, jnp.zeros(())

    def control(
        self, model: mjx.Model, data: mjx.Data, memory: jax.Array, action: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        grip = jnp.clip(memory + _GRIP_RATE * action[3], 0, 1)
        ctrl = self._drive(model, data, action)
        gripper_ctrl = self._open_ctrl + grip * (self._closed_ctrl - self._open_ctrl)
        return ctrl.at[self._gripper].set(gripper_ctrl), grip

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: jax.Array, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        images = super().observe(key, model, data, memory, frames)
        proprio = jnp.append(self._proprio(model, data), 2 * memory - 1)
        to_goal = self._to_goal(data) / POSITION_UNIT
        height = self._height(data)[None] / POSITION_UNIT
        return images | {"proprio": proprio, "privileged": jnp.concatenate([proprio, to_goal, height])}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> Evaluation:
        grip = memory
        distance = jnp.linalg.norm(self._to_goal(data))
        height = self._height(data)
        held = distance < _HELD_DISTANCE
        reaching_reward = 0.3 * jnp.exp(-distance / _REWARD_DISTANCE)
        lifting_reward = 0.1 * grip + 0.6 * jnp.clip(height / _LIFTED_HEIGHT, 0, 1.2)
        reward = reaching_reward + held.astype(lifting_reward.dtype) * lifting_reward

        tilt_cosine = (data.xmat[self._target][2] * self._target_up).sum()
        toppled = tilt_cosine < _TOPPLED_COSINE
        success = held & (height >= _LIFTED_HEIGHT) & ~toppled
        return reward, toppled, {"success": success, "height": height}, memory

    def expert(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> jax.Array:
        # Come down a funnel with open fingers, close them, and rise. Lengths are in metres.
        grip = memory
        to_goal = self._to_goal(data)
        height = self._height(data)
        sideways = jnp.linalg.norm(to_goal[:2])
        distance = jnp.linalg.norm(to_goal)

        closing_distance = 0.015 + 0.025 * grip  # It grows with the grip, so that closing fingers stay closed.
        closing = jnp.clip((closing_distance - distance) / 0.007, -1, 1)
        funnel_height = jnp.clip(6 * (sideways - 0.012), 0, 0.09)
        approach = to_goal.at[2].add(funnel_height) / _EXPERT_SLOWING_DISTANCE

        to_top = jnp.clip((1.6 * _LIFTED_HEIGHT - height) / _EXPERT_SLOWING_DISTANCE, -1, 1)
        gentle_start = jnp.clip(0.4 + height / 0.02, 0, 1)
        rise = to_top * gentle_start

        firmness = jnp.clip((grip - 0.8) / 0.2, 0, 1)
        holding = jnp.where(closing > 0, firmness, 0)
        velocity = (1 - holding) * approach + holding * jnp.array([0, 0, rise])
        return jnp.append(jnp.clip(velocity, -1, 1), closing)

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        description["action"]["grip"] = {
            "index": [3],
            "meaning": "grip = clip(grip + scale * action, 0, 1), from 0; ctrl = open + grip * (closed - open)",
            "scale": _GRIP_RATE,
            "actuator": self._gripper_name,
            "open": self._open_ctrl,
            "closed": self._closed_ctrl,
        }
        description["proprio"]["grip"] = {"index": [6], "meaning": "2 * grip - 1"}
        return description

    def _height(self, data: mjx.Data) -> jax.Array:
        """How far the bottle is above its height at home, in metres."""
        return data.xipos[self._target][2] + self._goal_height - self._home_goal[2]
