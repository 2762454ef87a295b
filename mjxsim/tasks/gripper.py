"""Base of the tasks that grasp."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

import render
from mjxsim.physics.contacts import squeeze
from mjxsim.scene import Scene
from mjxsim.tasks.controllers.motions import entries
from mjxsim.tasks.table import TableTask
from render.common.errors import UserError

# Flags with which grasping is learned from reward alone.
SMALL_CNN = {"network": "cnn", "image_size": 16, "learning_rate": 1e-3}
SAC_RECIPE = SMALL_CNN | {"updates": 32, "batch": 256, "critics": "mean", "target_entropy": -0.25}

_GRIP_RATE = 0.2  # of the gripper's travel, in a step at a full action
_GRASPING_FORCE = 1.0  # newtons
_ALIGNED_DISTANCE = 0.014  # metres from the goal, within which closing the fingers pays


class GripperTask(TableTask):
    """Table task with one more action, the rate at which the gripper closes.

    The gripper is the one actuator that is not the arm's, and it is open at the keyframe. Memory is its command, the
    grip, from 0 (open) to 1, with which "proprio" ends.
    """

    action_size = 4

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        model = scene.model
        others = np.setdiff1d(np.arange(model.nu), self.arm.actuators)
        if len(others) != 1 or not model.actuator_ctrllimited[others[0]]:
            raise UserError(
                f"{type(self).__name__} needs one gripper actuator, with a ctrlrange; "
                f"besides the arm's there are {len(others)}"
            )
        self._robot = int(model.body_rootid[self.arm._body])
        self._gripper = int(others[0])
        self._gripper_name = model.actuator(self._gripper).name
        at_home = self.arm.home_ctrl[self._gripper]
        ctrl_range = model.actuator_ctrlrange[self._gripper].tolist()
        self._open_ctrl, self._closed_ctrl = sorted(ctrl_range, key=lambda end: abs(end - at_home))

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        data, _ = super().reset(key, model, data)
        return data, jnp.zeros(())

    def control(
        self, model: mjx.Model, data: mjx.Data, memory: jax.Array, action: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        grip = jnp.clip(memory + _GRIP_RATE * action[self._motion.size], 0, 1)
        ctrl, _ = super().control(model, data, memory, action)
        gripper_ctrl = self._open_ctrl + grip * (self._closed_ctrl - self._open_ctrl)
        return ctrl.at[self._gripper].set(gripper_ctrl), grip

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: jax.Array, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        obs = super().observe(key, model, data, memory, frames)
        proprio = jnp.append(obs["proprio"], 2 * memory - 1)
        unseen = obs["privileged"][len(obs["proprio"]) :]
        return obs | {"proprio": proprio, "privileged": jnp.concatenate([proprio, unseen])}

    def _is_grasped(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        return squeeze(model, data, self._of_target(data, self._objects.bodies), self._robot) > _GRASPING_FORCE

    def _grasping_reward(self, data: mjx.Data, grip: jax.Array, grasped: jax.Array) -> jax.Array:
        """Pay up to 0.65 for coming over the object with open fingers, and closing them on it."""
        to_goal = self.to_goal(data)
        distance = jnp.linalg.norm(to_goal)
        sideways = jnp.linalg.norm(to_goal[:2])
        from_afar = 0.15 * (1 - jnp.tanh(distance / 0.25))
        from_near = 0.1 * jnp.exp(-distance / 0.05) + 0.1 * jnp.exp(-sideways / 0.04)

        aligned = jnp.where(grasped, 1, jax.nn.sigmoid((_ALIGNED_DISTANCE - distance) / 0.003))
        fingers = 0.05 * (1 - grip) + 0.2 * aligned * grip
        return from_afar + from_near + fingers + jnp.where(grasped, 0.1, 0)

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        meaning = "grip = clip(grip + scale * action, 0, 1), from 0; ctrl = open + grip * (closed - open)"
        gripper = {"actuator": self._gripper_name, "open": self._open_ctrl, "closed": self._closed_ctrl}
        description["action"]["grip"] = entries(self._motion.size, 1, meaning, _GRIP_RATE) | gripper
        arm_entries = sum(len(part["index"]) for part in description["proprio"].values())
        description["proprio"]["grip"] = {"index": [arm_entries], "meaning": "2 * grip - 1"}
        return description
