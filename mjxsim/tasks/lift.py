"""Pick up a bottle that only the camera can find."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

import render
from mjxsim.scene import Scene
from mjxsim.tasks.table import UNIT, TableTask
from render.support.errors import UserError

_HEIGHT = 0.1  # metres that count as lifted
_IN_HAND = 0.04  # metres from the pinch point
_GRIP_RATE = 0.2  # of the gripper's travel, in a step at a full action


class Lift(TableTask):
    """The fourth action closes the gripper. Success is the bottle held 10 cm up at the end.

    The gripper is the one actuator that is not the arm's, and it is open at the keyframe. Memory is its command, from
    0 (open) to 1.
    """

    action_size, max_steps = 4, 44
    training = {"steps": 40_960, "gamma": 0.9, "teacher": 2.0}  # noqa: RUF012
    _spread, _above, _below = (0.08, 0.08), 0.03, 0.02

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        others = np.setdiff1d(np.arange(scene.model.nu), self._arm.actuators)
        if len(others) != 1 or not scene.model.actuator_ctrllimited[others[0]]:
            raise UserError(
                f"lift needs one gripper actuator, with a ctrlrange; besides the arm's there are {len(others)}"
            )
        self._gripper, self._gripper_name = int(others[0]), scene.model.actuator(others[0]).name
        ends = scene.model.actuator_ctrlrange[self._gripper].tolist()
        self._open, self._closed = sorted(ends, key=lambda end: abs(end - self._arm.home_ctrl[self._gripper]))

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, Any]:
        return self._scattered(key, data)[0], jnp.zeros(())

    def control(self, model: mjx.Model, data: mjx.Data, memory: Any, action: jax.Array) -> tuple[jax.Array, Any]:
        grip = jnp.clip(memory + _GRIP_RATE * action[3], 0, 1)
        return self._drive(model, data, action).at[self._gripper].set(
            self._open + grip * (self._closed - self._open)
        ), grip

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: Any, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        proprio = jnp.append(self._proprio(model, data), 2 * memory - 1)
        privileged = jnp.concatenate([proprio, self._offset(data) / UNIT, self._height(data)[None] / UNIT])
        return super().observe(key, model, data, memory, frames) | {"proprio": proprio, "privileged": privileged}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: Any) -> tuple[Any, Any, dict[str, Any], Any]:
        distance, height = jnp.linalg.norm(self._offset(data)), self._height(data)
        held = distance < _IN_HAND
        reward = 0.3 * jnp.exp(-distance / 0.1) + held * (0.1 * memory + 0.6 * jnp.clip(height / _HEIGHT, 0, 1.2))
        toppled = (data.xmat[self._target][2] * self._up).sum() < 0.5
        return reward, toppled, {"success": held & (height >= _HEIGHT) & ~toppled, "height": height}, memory

    def expert(self, model: mjx.Model, data: mjx.Data, memory: Any) -> jax.Array:
        """Come down a funnel with open fingers, close them, and rise."""
        offset, height = self._offset(data), self._height(data)
        aside, distance = jnp.linalg.norm(offset[:2]), jnp.linalg.norm(offset)
        closing = jnp.clip((0.015 + 0.025 * memory - distance) / 0.007, -1, 1)
        approach = offset.at[2].add(jnp.clip(6 * (aside - 0.012), 0, 0.09)) / 0.05
        rise = jnp.clip((1.6 * _HEIGHT - height) / 0.05, -1, 1) * jnp.clip(0.4 + height / 0.02, 0, 1)
        holding = jnp.clip((memory - 0.8) / 0.2, 0, 1) * (closing > 0)
        return jnp.append(jnp.clip((1 - holding) * approach + holding * jnp.array([0, 0, rise]), -1, 1), closing)

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        meaning = "grip = clip(grip + scale * action, 0, 1), from 0; ctrl = open + grip * (closed - open)"
        ends = {"actuator": self._gripper_name, "open": self._open, "closed": self._closed}
        description["action"]["grip"] = {"index": [3], "meaning": meaning, "scale": _GRIP_RATE} | ends
        description["proprio"]["grip"] = {"index": [6], "meaning": "2 * grip - 1"}
        return description

    def _height(self, data: mjx.Data) -> jax.Array:
        return data.xipos[self._target][2] + self._above - self._middle[2]
