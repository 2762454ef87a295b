"""The base of the tasks that have an arm, a wrist camera and an object on a table."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

import render
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scene import Scene
from mjxsim.task import Task
from mjxsim.tasks.arm import Arm, find_by_suffix, free_joint_address
from render.maths import rotations

MAX_SPEED = 0.5  # m/s along each axis at a full action
POSITION_UNIT = 0.1  # metres; positions are observed in these
_STEP_SECONDS = 0.05

# The hand stays in a box around its start and its goal at home, with these margins in metres.
_MARGIN_XY = (0.18, 0.16)
_MARGIN_ABOVE = 0.04

# How far `vary` moves each quantity, either way.
_CAMERA_QUAT_JITTER = 0.015  # half of an angle in radians, about each axis
_CAMERA_POSITION_JITTER = 0.004  # metres
_LIGHT_DIRECTION_JITTER = 0.4
_LIGHT_BRIGHTNESS_JITTER = 0.5  # as a fraction
_MATERIAL_COLOUR_JITTER = 0.1


class TableTask(Task):
    """A task whose first three actions are the pinch point's velocity along the world's axes.

    The goal is a point above the object. The arguments are documented on `Reach` and `Lift`.
    """

    substeps = 0  # as many as take _STEP_SECONDS, unless a subclass sets it
    _object_range: tuple[float, float]  # metres in x and y by which the object may be off its place at home
    _goal_height: float  # metres over the object's centre
    _margin_below: float  # metres that the hand may go under the goal

    def __init__(
        self,
        camera: str = "wrist",
        pinch: str = "pinch",
        target: str = "bottle",
        keyframe: str | None = None,
        size: int = 64,
        vary: bool = False,
    ) -> None:
        self._camera_name = camera
        self._pinch_name = pinch
        self._target_name = target
        self._size = size
        self._vary = vary
        self.keyframe = keyframe or self.keyframe

    def prepare(self, scene: Scene) -> None:
        model = scene.model
        self._camera = find_by_suffix(model, "camera", self._camera_name)
        self._splat_sites = list(scene.splats)
        self.cameras = self._camera_options(model)
        self.keyframe = self.keyframe or home_keyframe(model)
        self.substeps = self.substeps or max(round(_STEP_SECONDS / model.opt.timestep), 1)
        self._dt = self.substeps * model.opt.timestep

        home = posed(model, self.keyframe)
        self._arm = Arm(model, self._pinch_name, home)
        self._target = find_by_suffix(model, "body", self._target_name)
        self._target_address = free_joint_address(model, self._target)
        self._target_up = home.xmat[self._target].reshape(3, 3)[2].astype(np.float32)  # in the object's frame
        self._home_goal = (home.xipos[self._target] + [0, 0, self._goal_height]).astype(np.float32)

        lower_margin = np.array([*_MARGIN_XY, self._margin_below], np.float32)
        upper_margin = np.array([*_MARGIN_XY, _MARGIN_ABOVE], np.float32)
        self._workspace_low = np.minimum(self._home_goal, self._arm.home_position) - lower_margin
        self._workspace_high = np.maximum(self._home_goal, self._arm.home_position) + upper_margin

    def randomize(self, key: jax.Array, model: mjx.Model) -> mjx.Model:
        if not self._vary:
            return model
        keys = iter(jax.random.split(key, 6))

        def jitter(shape: tuple[int, ...], amount: float) -> jax.Array:
            return jax.random.uniform(next(keys), shape, minval=-amount, maxval=amount)

        turn = jnp.concatenate([jnp.ones(1), jitter((3,), _CAMERA_QUAT_JITTER)])
        camera_quat = rotations.multiply(model.cam_quat[self._camera], turn / jnp.linalg.norm(turn))
        camera_shift = jitter((3,), _CAMERA_POSITION_JITTER)
        light_shift = jitter((model.nlight, 3), _LIGHT_DIRECTION_JITTER)
        brightness = 1 + jitter((model.nlight, 1), _LIGHT_BRIGHTNESS_JITTER)
        colour_shift = jitter((model.nmat, 3), _MATERIAL_COLOUR_JITTER)
        return model.replace(
            cam_pos=model.cam_pos.at[self._camera].add(camera_shift),
            cam_quat=model.cam_quat.at[self._camera].set(camera_quat),
            light_dir=model.light_dir + light_shift,
            light_diffuse=model.light_diffuse * brightness,
            mat_rgba=model.mat_rgba.at[:, :3].add(colour_shift).clip(0, 1),
        )

    def look(self, key: jax.Array) -> render.Look:
        sites = self._splat_sites if self._vary else []
        return render.Look(color={site: _random_tint(jax.random.fold_in(key, i)) for i, site in enumerate(sites)})

    def describe(self) -> dict[str, Any]:
        return {
            "action": {
                "velocity": {
                    "index": [0, 1, 2],
                    "meaning": "the site's velocity along the world's x, y and z",
                    "scale": MAX_SPEED,
                    "low": self._workspace_low.tolist(),
                    "high": self._workspace_high.tolist(),
                },
            },
            "proprio": {
                "position": {
                    "index": [0, 1, 2],
                    "meaning": "(the site's position - offset) / scale",
                    "scale": POSITION_UNIT,
                    "offset": self._home_goal.tolist(),
                },
                "velocity": {"index": [3, 4, 5], "meaning": "the site's velocity / scale", "scale": MAX_SPEED},
            },
            "arm": self._arm.describe(),
        }

    def _camera_options(self, model: mujoco.MjModel) -> dict[str, dict[str, Any]]:
        """The policy's camera first, and then those of a subclass, all by their full names."""
        cameras = {model.camera(self._camera).name: {"width": self._size, "height": self._size}}
        for name, options in self.cameras.items():
            full_name = model.camera(find_by_suffix(model, "camera", name)).name
            cameras[full_name] = cameras.get(full_name, {}) | options
        return cameras

    def _place_object(self, key: jax.Array, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        """The data with the object moved at random, and what `_to_goal` will give once its poses follow."""
        shift = jnp.array(self._object_range) * jax.random.uniform(key, (2,), minval=-1)
        xy = slice(self._target_address, self._target_address + 2)
        moved = data.replace(qpos=data.qpos.at[xy].add(shift))
        return moved, self._to_goal(data).at[:2].add(shift)

    def _drive(self, model: mjx.Model, data: mjx.Data, action: jax.Array) -> jax.Array:
        """The ctrl for an action. In a step, the hand goes at most halfway to a wall of its workspace."""
        lowest = (self._workspace_low - self._arm.position(data)) / (2 * self._dt)
        highest = (self._workspace_high - self._arm.position(data)) / (2 * self._dt)
        velocity = jnp.clip(action[:3] * MAX_SPEED, lowest, highest)
        return self._arm.drive(model, data, velocity, self._dt)

    def _proprio(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        """(6,): the pinch point's position and velocity, scaled."""
        position = (self._arm.position(data) - self._home_goal) / POSITION_UNIT
        velocity = self._arm.velocity(model, data) / MAX_SPEED
        return jnp.concatenate([position, velocity])

    def _to_goal(self, data: mjx.Data) -> jax.Array:
        """(3,): from the pinch point to the goal, in metres."""
        goal = data.xipos[self._target].at[2].add(self._goal_height)
        return goal - self._arm.position(data)


def _random_tint(key: jax.Array) -> jax.Array:
    """An affine map (3, 4) of colours, which desaturates, brightens or darkens, and mixes the channels a little."""
    greyness, gain, *noise = jax.random.uniform(key, (2 + 3 * 4,))
    desaturate = (1 - greyness) * jnp.eye(3, 4) + greyness * jnp.array([[1, 1, 1, 0]]) / 3
    return (0.25 + gain) * desaturate + 0.2 * (jnp.array(noise).reshape(3, 4) - 0.5)
