"""The task "reach"."""

import jax
import jax.numpy as jnp
from mujoco import mjx

import render
from mjxsim.task import Evaluation
from mjxsim.tasks.table import MAX_SPEED, POSITION_UNIT, TableTask

_TOLERANCE = 0.03  # metres from the goal that count as success
_EXPERT_SLOWING_DISTANCE = 0.06  # metres


class Reach(TableTask):
    """Bring the gripper over a bottle that only the camera can find.

    The action (3,) is the pinch point's velocity along the world's axes, in units of 0.5 m/s. The observation holds the
    camera's image, "proprio" (6,) and "privileged" (10,). Success is the pinch point within 3 cm of a spot above the
    bottle at the end. Memory is its last distance from that spot, in metres.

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

    action_size = 3
    max_steps = 24
    training = {"gamma": 0.7}  # noqa: RUF012
    _object_range = (0.13, 0.105)
    _goal_height = 0.14
    _margin_below = 0.04

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        data, to_goal = self._place_object(key, data)
        return data, jnp.linalg.norm(to_goal)

    def control(
        self, model: mjx.Model, data: mjx.Data, memory: jax.Array, action: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        return self._drive(model, data, action), memory

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: jax.Array, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        images = super().observe(key, model, data, memory, frames)
        proprio = self._proprio(model, data)
        privileged = jnp.concatenate([proprio, self._to_goal(data) / POSITION_UNIT, memory[None] / POSITION_UNIT])
        return images | {"proprio": proprio, "privileged": privileged}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> Evaluation:
        distance = jnp.linalg.norm(self._to_goal(data))
        progress = (memory - distance) / (MAX_SPEED * self._dt)
        closeness = jnp.exp(-distance / _TOLERANCE)
        reward = progress + 0.5 * closeness
        return reward, False, {"success": distance < _TOLERANCE, "distance": distance}, distance

    def expert(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> jax.Array:
        return jnp.clip(self._to_goal(data) / _EXPERT_SLOWING_DISTANCE, -1, 1)
