"""Task "lift"."""

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

import render
from mjxsim.real_settings import Real
from mjxsim.task import Evaluation
from mjxsim.tasks.controllers.sizes import positive
from mjxsim.tasks.gripper import EXPERT_SLOWING_DISTANCE, SAC_RECIPE, SMALL_CNN, GripperTask

_HELD_DISTANCE = 0.04  # metres between the pinch point and the goal
_GRASP_DEPTHS = (0.015, 0.05)  # the least and most metres from the object's top down to the goal
_TOPPLED_COSINE = 0.5  # of the bottle's tilt
_REWARDED_HEIGHT = 1.2  # times `lift_height`


class Lift(GripperTask):
    """Pick up a bottle that only the camera can find.

    The action (4,) is the pinch point's velocity along the world's axes, in units of 0.5 m/s, and the rate at which the
    gripper closes. The observation holds the camera's image, "proprio" (7,) and "privileged" (11,). Success is the
    bottle held 10 cm up at the end, and an episode terminates if it topples.

    The gripper is the one actuator that is not the arm's, and it is open at the keyframe. Memory is its command, the
    grip, from 0 (open) to 1.

    Its arguments are `TableTask`'s, and `lift_height` in metres. The sizes above are for their defaults.
    """

    instruction = "Pick up the object."
    max_steps = 44
    training = {  # noqa: RUF012
        "algo": "sac",
        "steps": 40_960,
        "stop_at": 0.99,
        "gamma": 0.9,
        "ppo": {"teacher": 2.0},
        # Without the bonus for entropy, PPO learns to keep its fingers open and never tries closing them.
        "without_teacher": SMALL_CNN | {"steps": 409_600, "worlds": 32, "rollout": 16, "entropy": 0.03},
        "sac": SAC_RECIPE | {"steps": 81_920},
        "real": {"algo": "ppo", "steps": 163_840},
    }
    goal_height = 0.03
    lift_height = 0.1

    def __init__(
        self,
        camera: str = "wrist",
        pinch: str = "pinch",
        target: str = "bottle",
        keyframe: str | None = None,
        size: int = 64,
        vary: bool = False,
        motion: str = "translation",
        real: bool | Real = False,
        scale: float | None = None,
        object_range: float | tuple[float, float] | None = None,
        goal_height: float | None = None,
        lift_height: float | None = None,
    ) -> None:
        super().__init__(camera, pinch, target, keyframe, size, vary, motion, real, scale, object_range, goal_height)
        if lift_height is not None:
            self.lift_height = positive("lift_height", lift_height)

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: jax.Array, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        obs = super().observe(key, model, data, memory, frames)
        return obs | {"privileged": jnp.append(obs["privileged"], self._height(data) / self._motion.position_unit)}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> Evaluation:
        height = self._height(data)
        held = jnp.linalg.norm(self.to_goal(data)) < _HELD_DISTANCE * self._sizes.grasp
        grasped = self._is_grasped(model, data)
        grasping = self._grasping_reward(data, memory, grasped)
        lifting = 0.6 * jnp.clip(height / (_REWARDED_HEIGHT * self.lift_height), 0, 1)
        reward = grasping + jnp.where(held, lifting, 0)

        axes = data.xmat[self._of_target(data, self._objects.bodies)]
        tilt_cosine = (axes[2] * self._of_target(data, self._target_ups)).sum()
        toppled = tilt_cosine < _TOPPLED_COSINE
        success = held & (height >= self.lift_height) & ~toppled
        return reward, toppled, {"success": success, "height": height, "grasped": grasped}, memory

    def expert(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> jax.Array:
        approach, closing, holding = self._pick_up(data, memory)
        height = self._height(data)
        to_top = jnp.clip((1.6 * self.lift_height - height) / (EXPERT_SLOWING_DISTANCE * self._sizes.arm), -1, 1)
        gentle_start = jnp.clip(0.4 + height / (0.02 * self._sizes.arm), 0, 1)
        rise = to_top * gentle_start
        velocity = (1 - holding) * approach + holding * jnp.array([0, 0, rise])
        return jnp.append(self._motion.action_for(model, data, jnp.clip(velocity, -1, 1)), closing)

    def _factors(self) -> dict[str, float]:
        return super()._factors() | {"lift_height": self._sizes.arm}

    def _goals_to_reach(self) -> np.ndarray:
        grasps = super()._goals_to_reach()
        return np.vstack([grasps, np.add(grasps, [0, 0, _REWARDED_HEIGHT * self.lift_height])])

    def _choose_goal_heights(self, tops: np.ndarray) -> np.ndarray:
        """Choose heights at which the fingers reach past a short object's top, and the palm clears a tall one's."""
        if self._is_given("goal_height"):
            return super()._choose_goal_heights(tops)
        least, most = np.multiply(_GRASP_DEPTHS, self._sizes.grasp)
        return np.clip(self.goal_height, tops - most, tops - least)

    def _height(self, data: mjx.Data) -> jax.Array:
        """Find how far the bottle is above its height at home, in metres."""
        return self.object_position(data)[2] - self._of_target(data, self._objects._centres[:, 2])
