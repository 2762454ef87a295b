"""Task "lift"."""

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

import render
from mjxsim.task import Evaluation
from mjxsim.tasks.controllers.motions import POSITION_UNIT
from mjxsim.tasks.gripper import SAC_RECIPE, SMALL_CNN, GripperTask

_LIFTED_HEIGHT = 0.1  # metres
_HELD_DISTANCE = 0.04  # metres between the pinch point and the goal
_GRASP_DEPTHS = (0.015, 0.05)  # the least and most metres from the object's top down to the goal
_TOPPLED_COSINE = 0.5  # of the bottle's tilt
_REWARDED_HEIGHT = 0.12  # metres
_EXPERT_SLOWING_DISTANCE = 0.05  # metres


class Lift(GripperTask):
    """Pick up a bottle that only the camera can find.

    The action (4,) is the pinch point's velocity along the world's axes, in units of 0.5 m/s, and the rate at which the
    gripper closes. The observation holds the camera's image, "proprio" (7,) and "privileged" (11,). Success is the
    bottle held 10 cm up at the end, and an episode terminates if it topples.

    The gripper is the one actuator that is not the arm's, and it is open at the keyframe. Memory is its command, the
    grip, from 0 (open) to 1.

    Its arguments are `TableTask`'s. The sizes above are for the default `motion`.
    """

    instruction = "Pick up the object."
    max_steps = 44
    training = {  # noqa: RUF012
        "steps": 40_960,
        "gamma": 0.9,
        "teacher": 2.0,
        # Without the bonus for entropy, PPO learns to keep its fingers open and never tries closing them.
        "without_teacher": SMALL_CNN | {"steps": 409_600, "worlds": 32, "rollout": 16, "entropy": 0.03},
        "sac": SAC_RECIPE | {"steps": 61_440},
    }
    goal_height = 0.03

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: jax.Array, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        obs = super().observe(key, model, data, memory, frames)
        return obs | {"privileged": jnp.append(obs["privileged"], self._height(data) / POSITION_UNIT)}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> Evaluation:
        height = self._height(data)
        held = jnp.linalg.norm(self.to_goal(data)) < _HELD_DISTANCE
        grasped = self._is_grasped(model, data)
        grasping = self._grasping_reward(data, memory, grasped)
        lifting = 0.6 * jnp.clip(height / _REWARDED_HEIGHT, 0, 1)
        reward = grasping + jnp.where(held, lifting, 0)

        axes = data.xmat[self._of_target(data, self._objects.bodies)]
        tilt_cosine = (axes[2] * self._of_target(data, self._target_ups)).sum()
        toppled = tilt_cosine < _TOPPLED_COSINE
        success = held & (height >= _LIFTED_HEIGHT) & ~toppled
        return reward, toppled, {"success": success, "height": height, "grasped": grasped}, memory

    def expert(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> jax.Array:
        # Come down a funnel with open fingers, close them, and rise. Lengths are in metres.
        grip = memory
        to_goal = self.to_goal(data)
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
        return jnp.append(self._motion.action_for(model, data, jnp.clip(velocity, -1, 1)), closing)

    def _choose_goal_heights(self, tops: np.ndarray) -> np.ndarray:
        """Choose heights at which the fingers reach past a short object's top, and the palm clears a tall one's."""
        if self.goal_height != Lift.goal_height:  # A subclass knows its own object.
            return super()._choose_goal_heights(tops)
        least, most = _GRASP_DEPTHS
        return np.clip(self.goal_height, tops - most, tops - least)

    def _height(self, data: mjx.Data) -> jax.Array:
        """Find how far the bottle is above its height at home, in metres."""
        return self.object_position(data)[2] - self._of_target(data, self._objects._centres[:, 2])
