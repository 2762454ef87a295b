"""Bring the gripper over a bottle that only the camera can find."""

from typing import Any

import jax
import jax.numpy as jnp
from mujoco import mjx

import render
from mjxsim.tasks.table import SPEED, UNIT, TableTask

_TOLERANCE = 0.03


class Reach(TableTask):
    """Success is the pinch point within 3 cm of a spot above the bottle at the end. Memory is the last distance."""

    action_size, max_steps = 3, 24
    training = {"gamma": 0.7}  # noqa: RUF012
    _spread, _above, _below = (0.13, 0.105), 0.14, 0.04

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, Any]:
        data, offset = self._scattered(key, data)
        return data, jnp.linalg.norm(offset)

    def control(self, model: mjx.Model, data: mjx.Data, memory: Any, action: jax.Array) -> tuple[jax.Array, Any]:
        return self._drive(model, data, action), memory

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: Any, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        proprio = self._proprio(model, data)
        privileged = jnp.concatenate([proprio, self._offset(data) / UNIT, memory[None] / UNIT])
        return super().observe(key, model, data, memory, frames) | {"proprio": proprio, "privileged": privileged}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: Any) -> tuple[Any, Any, dict[str, Any], Any]:
        distance = jnp.linalg.norm(self._offset(data))
        reward = (memory - distance) / (SPEED * self._dt) + 0.5 * jnp.exp(-distance / _TOLERANCE)
        return reward, False, {"success": distance < _TOLERANCE, "distance": distance}, distance

    def expert(self, model: mjx.Model, data: mjx.Data, memory: Any) -> jax.Array:
        return jnp.clip(self._offset(data) / 0.06, -1, 1)
