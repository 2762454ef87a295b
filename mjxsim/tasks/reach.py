"""Task "reach"."""

import jax
import jax.numpy as jnp
from mujoco import mjx

import render
from mjxsim.task import Evaluation
from mjxsim.tasks.table import TableTask

_TOLERANCE = 0.03  # metres from the goal that count as success
_EXPERT_SLOWING_DISTANCE = 0.06  # metres


class Reach(TableTask):
    """Bring the gripper over a bottle that only the camera can find.

    The action (3,) is the pinch point's velocity along the world's axes, in units of 0.5 m/s. The observation holds the
    camera's image, "proprio" (6,) and "privileged" (10,). Success is the pinch point within 3 cm of a spot above the
    bottle at the end. Memory is its last distance from that spot, in metres.

    Its arguments are `TableTask`'s. The sizes above are for the default `motion` and `scale`.
    """

    instruction = "Move the gripper over the object."
    action_size = 3
    max_steps = 24
    training = {  # noqa: RUF012
        "steps": 9216,
        "stop_at": 1.0,
        "worlds": 32,
        "minibatches": 4,
        "gamma": 0.7,
        "real": {"steps": 24_576, "teacher": 2.0},
    }
    object_range = (0.13, 0.105)
    goal_height = 0.14
    margin_below = 0.04

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        data, to_goal = self._place_object(key, model, data)
        return data, jnp.linalg.norm(to_goal)

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: jax.Array, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        obs = super().observe(key, model, data, memory, frames)
        return obs | {"privileged": jnp.append(obs["privileged"], memory / self._motion.position_unit)}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> Evaluation:
        distance = jnp.linalg.norm(self.to_goal(data))
        progress = (memory - distance) / (self._motion.max_speed * self._dt)
        tolerance = _TOLERANCE * self._sizes.arm
        closeness = jnp.exp(-distance / tolerance)
        reward = progress + 0.5 * closeness
        return reward, False, {"success": distance < tolerance, "distance": distance}, distance

    def expert(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> jax.Array:
        velocity = jnp.clip(self.to_goal(data) / (_EXPERT_SLOWING_DISTANCE * self._sizes.arm), -1, 1)
        return self._motion.action_for(model, data, velocity)
