"""Base of the tasks that have an arm, a wrist camera and an object on a table."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import PyTree
from mujoco import mjx

import render
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scene import Scene
from mjxsim.task import Task
from mjxsim.tasks import variation
from mjxsim.tasks.controllers.arm import Arm
from mjxsim.tasks.controllers.motions import MOTIONS, POSITION_UNIT
from mjxsim.tasks.lookups import camera_options
from mjxsim.tasks.objects import OneOf
from render.common.errors import UserError
from render.common.names import find_by_suffix, names

_STEP_SECONDS = 0.05

# The hand stays in a box around its start and its goal at home, with these margins in metres.
_MARGIN_XY = (0.18, 0.16)
_MARGIN_ABOVE = 0.04


class TableTask(Task):
    """Base of tasks with an arm, a wrist camera and a free body on a table. A subclass need only add `evaluate`.

    The goal is a point above the object. An action begins with the arm's entries, as `motion` lays them out; a subclass
    may use more by raising `action_size`, in which it counts 3 for the arm. The observation holds each camera's image,
    "proprio", and "privileged", which adds the way to the goal. There is no memory.

    The scene needs an arm of position servos and a free body. Names match with or without a prefix such as "arm/". A
    subclass's `cameras` add to the one named here, or give that one other options.

    Args:
        camera: The camera that the policy sees through.
        pinch: The site between the fingers.
        target: The free body. Of several, as in "mug,can,toy", each episode draws one, as `OneOf` does.
        keyframe: Where the arm starts; by default "home", or the scene's first keyframe.
        size: The width and height of that camera's image, in pixels.
        vary: Whether each episode draws its own colours, lights, camera mounting and tint of the scans.
        motion: What the action moves. "translation": the pinch point along the world's axes (3), in units of 0.5 m/s,
            while the hand keeps facing as it does at the keyframe. "pose": that, and the hand about those axes (3), in
            units of 1.5 rad/s. "joints": each joint, in units of 1 rad/s.

    Attributes:
        object_range: The metres in x and y by which the object may start off its place at the keyframe.
        goal_height: The goal's height over the object's centre of mass, in metres.
        margin_below: The metres that the pinch point may go under the goal, unless `motion` is "joints".
        arm: The arm's controller, after `prepare`.
    """

    action_size = 3
    max_steps = 50
    substeps = 0  # as many as take _STEP_SECONDS, unless a subclass sets it
    object_range: tuple[float, float] = (0.08, 0.08)
    goal_height: float = 0.0
    margin_below: float = 0.02
    arm: Arm

    def __init__(
        self,
        camera: str = "wrist",
        pinch: str = "pinch",
        target: str = "bottle",
        keyframe: str | None = None,
        size: int = 64,
        vary: bool = False,
        motion: str = "translation",
    ) -> None:
        if motion not in MOTIONS:
            raise UserError(f"motion must be one of {', '.join(MOTIONS)}, not {motion!r}")
        self._motion_name = motion
        self._camera_name = camera
        self._pinch_name = pinch
        self._target_name = str(target)
        self._size = size
        self._vary = vary
        self.keyframe = keyframe or self.keyframe

    def prepare(self, scene: Scene) -> None:
        model = scene.model
        self._camera = find_by_suffix(model, "camera", self._camera_name)
        self._splat_sites = list(scene.splats)
        own_camera = {self._camera_name: {"width": self._size, "height": self._size}}
        self.cameras = camera_options(model, own_camera, self.cameras)
        self.keyframe = self.keyframe or home_keyframe(model)
        self.substeps = self.substeps or max(round(_STEP_SECONDS / model.opt.timestep), 1)
        self._dt = self.substeps * model.opt.timestep

        home = posed(model, self.keyframe)
        self.arm = Arm(model, self._pinch_name, self.keyframe)
        self._objects = OneOf(model, _body_names(model, self._target_name), self.keyframe)
        self._target_ups = home.xmat[self._objects.bodies, 6:].astype(np.float32)  # in each object's frame
        self._goal_heights = self._choose_goal_heights(self._objects._tops)
        # Stored policies observe positions from this point, so it must not depend on the objects' shapes.
        origin = self._objects._centres[0] + [0, 0, self.goal_height]
        goals = self._objects._centres + np.outer(self._goal_heights, [0, 0, 1])
        home_goals = np.vstack([origin, goals], dtype=np.float32)

        lower_margin = np.array([*_MARGIN_XY, self.margin_below], np.float32)
        upper_margin = np.array([*_MARGIN_XY, _MARGIN_ABOVE], np.float32)
        low = np.minimum(home_goals.min(0), self.arm.home_position) - lower_margin
        high = np.maximum(home_goals.max(0), self.arm.home_position) + upper_margin
        self._motion = MOTIONS[self._motion_name](self.arm, self._dt, home_goals[0], low, high)
        if self._motion_name != "translation":
            self.action_size = type(self).action_size - TableTask.action_size + self._motion.size

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, PyTree]:
        """Draw the object, and move it at random within `object_range`."""
        data, _ = self._place_object(key, model, data)
        return data, None

    def control(self, model: mjx.Model, data: mjx.Data, memory: PyTree, action: jax.Array) -> tuple[jax.Array, PyTree]:
        """Drive the arm by the first entries of the action, and hold any other actuator as it is at the keyframe."""
        return self._motion.drive(model, data, action[: self._motion.size]), memory

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: PyTree, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        """Return the images, the hand's state as "proprio", and that with the way to the goal as "privileged"."""
        images = super().observe(key, model, data, memory, frames)
        proprio = self._motion.proprio(model, data)
        privileged = jnp.concatenate([proprio, self.to_goal(data) / POSITION_UNIT])
        return images | {"proprio": proprio, "privileged": privileged}

    def object_position(self, data: mjx.Data) -> jax.Array:
        """Return the object's centre of mass (3,) in the world, in metres.

        Args:
            data: One world's data.
        """
        return data.xipos[self._of_target(data, self._objects.bodies)]

    def to_goal(self, data: mjx.Data) -> jax.Array:
        """Return (3,) from the pinch point to the goal, in metres.

        Args:
            data: One world's data.
        """
        goal = self.object_position(data).at[2].add(self._of_target(data, self._goal_heights))
        return goal - self.arm.position(data)

    def randomize(self, key: jax.Array, model: mjx.Model) -> mjx.Model:
        if not self._vary:
            return model
        fields = {name: getattr(model, name) for name in variation.FIELDS}
        return model.replace(**variation.vary_fields(key, fields, self._camera))

    def look(self, key: jax.Array) -> render.Look:
        return variation.vary_look(key, self._splat_sites if self._vary else [])

    def describe(self) -> dict[str, Any]:
        return self._motion.describe() | {"arm": self.arm.describe()}

    def _choose_goal_heights(self, tops: np.ndarray) -> np.ndarray:
        """Choose the goals of objects whose tops are this far over their centres of mass."""
        return np.full(len(tops), self.goal_height)

    def _of_target(self, data: mjx.Data, values: np.ndarray) -> jax.Array:
        """Pick this episode's value from one for each object."""
        return jnp.asarray(values)[self._objects.index(data)] if len(values) > 1 else values[0]

    def _place_object(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        """Return the data with the object moved at random, and what `to_goal` will give once its poses follow."""
        shift = jnp.array(self.object_range) * jax.random.uniform(key, (2,), minval=-1)
        if len(self._objects.bodies) == 1:
            return self._objects._shifted(data, shift), self.to_goal(data).at[:2].add(shift)
        data = self._objects._shifted(self._objects.draw(jax.random.fold_in(key, 1), model, data), shift)
        offset = jnp.append(shift, self._of_target(data, self._goal_heights))
        return data, self._of_target(data, self._objects._centres) + offset - self.arm.position(data)


def _body_names(model: mujoco.MjModel, target: str) -> list[str]:
    """Return the names in a list with commas, unless that is itself a body's name."""
    if any(name.endswith(target) for name in names(model, "body")):
        return [target]
    return [name.strip() for name in target.split(",")]
