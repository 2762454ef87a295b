"""Base of the tasks that grasp."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

import render
from mjxsim.physics.contacts import squeeze
from mjxsim.physics.model.shared import ancestry
from mjxsim.scene import Scene
from mjxsim.tasks.controllers.motions import entries
from mjxsim.tasks.controllers.sizes import GRIP, OPENING
from mjxsim.tasks.table import TableTask
from render.common.errors import UserError
from render.common.names import numbers

# Flags with which grasping is learned from reward alone.
SMALL_CNN = {"network": "cnn", "image_size": 16, "learning_rate": 1e-3}
SAC_RECIPE = SMALL_CNN | {"updates": 32, "batch": 128, "critics": "mean", "target_entropy": -0.25}

GRIP_RATE = 0.2  # of the gripper's travel, in a step at a full action
_STOPPED_FINGERS = 0.2  # of their travel in a second
_GRASPING_FORCE = 1.0  # newtons
_ALIGNED_DISTANCE = 0.014  # metres from the goal, within which closing the fingers pays
EXPERT_SLOWING_DISTANCE = 0.05  # metres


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
        hand = self.arm._body
        is_finger = ancestry(model.body_parentid)[model.jnt_bodyid, hand] & (model.jnt_bodyid != hand)
        fingers = np.flatnonzero(is_finger & model.jnt_limited)
        self._finger_dofs = model.jnt_dofadr[fingers]
        self._finger_travels = np.ptp(model.jnt_range[fingers], axis=1).astype(np.float32)
        self._gripper = int(others[0])
        self._gripper_name = model.actuator(self._gripper).name
        at_home = self.arm.home_ctrl[self._gripper]
        ctrl_range = model.actuator_ctrlrange[self._gripper].tolist()
        nearer_first = sorted(ctrl_range, key=lambda end: abs(end - at_home))
        self._open_ctrl, self._closed_ctrl = numbers(model, GRIP, nearer_first)

    def check(self, scene: Scene) -> None:
        """Refuse also an object that is wider than the open fingers, where the scene says how wide those are."""
        super().check(scene)
        (opening,) = numbers(scene.model, OPENING, [np.inf])
        width = self._objects._widths.max()
        if width > opening:
            raise UserError(
                f"{type(self).__name__}: the object is {1000 * width:.0f} mm wide, and the fingers open to "
                f"{1000 * opening:.0f} mm"
            )

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        data, _ = super().reset(key, model, data)
        return data, jnp.zeros(())

    def control(
        self, model: mjx.Model, data: mjx.Data, memory: jax.Array, action: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        grip = jnp.clip(memory + GRIP_RATE * action[self._motion.size], 0, 1)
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

    def _factors(self) -> dict[str, float]:
        return super()._factors() | dict.fromkeys(("goal_height", "margin_below"), self._sizes.grasp)

    def _grip_of(self, ctrl: jax.Array) -> jax.Array:
        return (ctrl[self._gripper] - self._open_ctrl) / (self._closed_ctrl - self._open_ctrl)

    def _pick_up(self, data: mjx.Data, grip: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Come down a funnel with open fingers, and close them, for an expert.

        Returns:
            The hand's velocity (3,) and the rate of closing, as actions, and how firmly the object is held, to 1.
        """
        to_goal = self.to_goal(data)
        size = self._sizes.grasp
        sideways = jnp.linalg.norm(to_goal[:2]) / size  # Lengths are in metres, as for the usual size of object.
        distance = jnp.linalg.norm(to_goal) / size

        closing_distance = 0.015 + 0.025 * grip  # It grows with the grip, so that closing fingers stay closed.
        closing = jnp.clip((closing_distance - distance) / 0.007, -1, 1)
        funnel_height = size * jnp.clip(6 * (sideways - 0.012), 0, 0.09)
        approach = to_goal.at[2].add(funnel_height) / (EXPERT_SLOWING_DISTANCE * self._sizes.arm)
        finger_speed = jnp.max(jnp.abs(data.qvel[self._finger_dofs]) / self._finger_travels, initial=0)
        firmness = jnp.clip((grip - 0.8) / 0.2, 0, 1) * jnp.clip(2 - finger_speed / _STOPPED_FINGERS, 0, 1)
        return approach, closing, jnp.where(closing > 0, firmness, 0)

    def _is_grasped(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        return squeeze(model, data, self._of_target(data, self._objects.bodies), self._robot) > _GRASPING_FORCE

    def _grasping_reward(self, data: mjx.Data, grip: jax.Array, grasped: jax.Array) -> jax.Array:
        """Pay up to 0.65 for coming over the object with open fingers, and closing them on it."""
        to_goal = self.to_goal(data)
        distance = jnp.linalg.norm(to_goal) / self._sizes.grasp
        sideways = jnp.linalg.norm(to_goal[:2]) / self._sizes.grasp
        from_afar = 0.15 * (1 - jnp.tanh(distance / 0.25))
        from_near = 0.1 * jnp.exp(-distance / 0.05) + 0.1 * jnp.exp(-sideways / 0.04)

        aligned = jnp.where(grasped, 1, jax.nn.sigmoid((_ALIGNED_DISTANCE - distance) / 0.003))
        fingers = 0.05 * (1 - grip) + 0.2 * aligned * grip
        return from_afar + from_near + fingers + jnp.where(grasped, 0.1, 0)

    def describe(self) -> dict[str, Any]:
        description = super().describe()
        meaning = "grip = clip(grip + scale * action, 0, 1), from 0; ctrl = open + grip * (closed - open)"
        gripper = {"actuator": self._gripper_name, "open": self._open_ctrl, "closed": self._closed_ctrl}
        description["action"]["grip"] = entries(self._motion.size, 1, meaning, GRIP_RATE) | gripper
        arm_entries = sum(len(part["index"]) for part in description["proprio"].values())
        description["proprio"]["grip"] = {"index": [arm_entries], "meaning": "2 * grip - 1"}
        return description
