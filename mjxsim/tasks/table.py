"""Base of the tasks that have an arm, a wrist camera and an object on a table."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import mujoco
import numpy as np
from jaxtyping import PyTree
from mujoco import mjx

import render
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.real_settings import Real
from mjxsim.scene import Scene
from mjxsim.task import Task
from mjxsim.tasks import variation
from mjxsim.tasks.controllers.arm import Arm
from mjxsim.tasks.controllers.motions import MOTIONS
from mjxsim.tasks.controllers.reaching import Reacher
from mjxsim.tasks.controllers.sizes import Sizes, positive, sizes_of
from mjxsim.tasks.lookups import camera_options
from mjxsim.tasks.objects import OneOf
from render.common.errors import UserError
from render.common.names import find_by_suffix, names

_STEP_SECONDS = 0.05

# The hand stays in a box around its start and its goal at home, with these margins in metres.
_MARGIN_XY = (0.18, 0.16)
_MARGIN_ABOVE = 0.04
_WITHIN_REACH = 0.02  # metres by which the hand may miss a goal
_STARTS = 8  # poses from which a goal is tried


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
        real: As for `Task`.
        scale: The factor on the built-in distances and speeds. By default it is the scene's, which `mjxsim robot`
            measures, or else 1.
        object_range: In place of that attribute: metres in x and y, or one number for both.
        goal_height: In place of that attribute.

    Attributes:
        object_range: The metres in x and y by which the object may start off its place at the keyframe. `scale` leaves
            this and the next two alone, if you set them.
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
    _scale: float | None = None
    _object_size: float | None = None
    _scaled: tuple[str, ...] = ()  # the attributes that `prepare` has set
    _sizes = Sizes()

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
        if real:
            self.real = real
        if scale is not None:
            self._scale = positive("scale", scale)
        if object_range is not None:
            self.object_range = _checked_range(object_range)
        if goal_height is not None:
            self.goal_height = _checked_height(goal_height)

    def prepare(self, scene: Scene) -> None:
        model = scene.model
        self._camera = find_by_suffix(model, "camera", self._camera_name)
        self._splat_sites = list(scene.splats)
        own_camera = {self._camera_name: {"width": self._size, "height": self._size}}
        self.cameras = camera_options(model, own_camera, self.cameras)
        self.keyframe = self.keyframe or home_keyframe(model)
        self.substeps = self.substeps or max(round(_STEP_SECONDS / model.opt.timestep), 1)
        self._dt = self.substeps * model.opt.timestep
        self._fit_lengths(sizes_of(model, self._scale, self._object_size))

        home = posed(model, self.keyframe)
        self.arm = Arm(model, self._pinch_name, self.keyframe)
        self._objects = OneOf(model, _body_names(model, self._target_name), self.keyframe)
        self._target_ups = home.xmat[self._objects.bodies, 6:].astype(np.float32)  # in each object's frame
        self._goal_heights = self._choose_goal_heights(self._objects._tops)
        # Stored policies observe positions from this point, so it must not depend on the objects' shapes.
        origin = self._objects._centres[0] + [0, 0, self.goal_height]
        goals = self._objects._centres + np.outer(self._goal_heights, [0, 0, 1])
        home_goals = np.vstack([origin, goals], dtype=np.float32)

        scale = self._sizes.arm
        margin_xy = np.maximum(np.multiply(_MARGIN_XY, scale), self.object_range)
        lower_margin = np.array([*margin_xy, self.margin_below], np.float32)
        upper_margin = np.array([*margin_xy, _MARGIN_ABOVE * scale], np.float32)
        low = np.minimum(home_goals.min(0), self.arm.home_position) - lower_margin
        high = np.maximum(home_goals.max(0), self.arm.home_position) + upper_margin
        high[2] = max(high[2], self._goals_to_reach()[:, 2].max())
        self._motion = MOTIONS[self._motion_name](self.arm, self._dt, home_goals[0], low, high, scale)
        if self._motion_name != "translation":
            self.action_size = type(self).action_size - TableTask.action_size + self._motion.size

    def check(self, scene: Scene) -> None:
        """Refuse an object that may start where the hand cannot reach its goal."""
        model = scene.model
        home = posed(model, self.keyframe)
        reach = Reacher(model, home, self.arm._joints, self.arm._site)
        rng = np.random.default_rng(0)
        starts = home.qpos[self.arm._qpos_addresses] + np.linspace(0, 1.5, _STARTS)[:, None] * rng.normal(
            size=(_STARTS, len(self.arm._joints))
        )
        corners = np.array([[0, 0, 0], [1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]]) * [*self.object_range, 0]
        for goal in (self._goals_to_reach()[:, None] + corners).reshape(-1, 3):
            misses = (reach(start, goal).miss for start in starts)
            if not any(miss < _WITHIN_REACH * self._sizes.arm for miss in misses):
                place = ", ".join(f"{metres:.3f}" for metres in goal)
                raise UserError(
                    f"{type(self).__name__}: the hand cannot reach a goal at ({place}). Make the scene with `mjxsim "
                    "robot`, move the object, or give a smaller --option scale, object_range or goal_height"
                )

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
        privileged = jnp.concatenate([proprio, self.to_goal(data) / self._motion.position_unit])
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

    def _fit_lengths(self, sizes: Sizes) -> None:
        """Scale the lengths that neither an option nor a subclass has set."""
        self._sizes = sizes
        for name in self._scaled:
            vars(self).pop(name, None)
        factors = {name: factor for name, factor in self._factors().items() if factor != 1 and not self._is_given(name)}
        for name, factor in factors.items():
            scaled = np.multiply(getattr(self, name), factor).tolist()
            setattr(self, name, tuple(scaled) if isinstance(scaled, list) else scaled)
        self._scaled = tuple(factors)

    def _factors(self) -> dict[str, float]:
        """Give the factor on each attribute that is a length."""
        return dict.fromkeys(("object_range", "goal_height", "margin_below"), self._sizes.arm)

    def _is_given(self, name: str) -> bool:
        """Tell whether an attribute is the user's, and not a built-in default."""
        owner = next(kind for kind in type(self).__mro__ if name in vars(kind))
        return (name in vars(self) and name not in self._scaled) or not owner.__module__.startswith("mjxsim.")

    def _goals_to_reach(self) -> np.ndarray:
        """List points (N, 3) that the hand must come to, when the object is in the middle of its range."""
        return self._objects._centres + np.outer(self._goal_heights, [0, 0, 1])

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


def _checked_range(given: object) -> tuple[float, float]:
    with contextlib.suppress(msgspec.ValidationError):
        x, y = np.broadcast_to(msgspec.convert(given, float | tuple[float, float]), 2).tolist()
        if 0 <= x < np.inf and 0 <= y < np.inf:
            return x, y
    raise UserError(f"object_range must be metres from 0, or two such, not {given!r}")


def _checked_height(given: object) -> float:
    if isinstance(given, bool) or not isinstance(given, int | float) or not np.isfinite(given):
        raise UserError(f"goal_height must be a number of metres, not {given!r}")
    return float(given)


def _body_names(model: mujoco.MjModel, target: str) -> list[str]:
    """Return the names in a list with commas, unless that is itself a body's name."""
    if any(name.endswith(target) for name in names(model, "body")):
        return [target]
    return [name.strip() for name in target.split(",")]
