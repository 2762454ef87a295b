"""What the tasks with an arm, a wrist camera and an object on a table share."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

import render
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scene import Scene
from mjxsim.task import Task
from mjxsim.tasks.arm import Arm, find_loosely, free_joint_address
from render.maths import rotations

SPEED = 0.5  # m/s along each axis at a full action
UNIT = 0.1  # metres; positions are observed in these


class TableTask(Task):
    """The first three actions are the pinch point's velocity along the world's axes.

    A subclass's `cameras` add to the one named here, or give that one other options.

    Args:
        camera: The camera that the policy sees through, at `size` x `size` pixels.
        pinch: The site between the fingers. Names match with or without a prefix such as "arm/".
        target: The free body.
        keyframe: Where the arm starts; by default "home", or the scene's first keyframe.
        vary: Draw each episode's colours, lights, camera mounting and tint of the scans.
    """

    substeps = 0  # as many as take 50 ms, unless a subclass sets it
    _spread: tuple[float, float]  # the object stands within this of its place at home, in x and y
    _above: float  # the goal's height over the object's centre
    _below: float  # how far under the goal the hand may go

    def __init__(
        self,
        camera: str = "wrist",
        pinch: str = "pinch",
        target: str = "bottle",
        keyframe: str | None = None,
        size: int = 64,
        vary: bool = False,
    ) -> None:
        self._names, self._size, self._vary = (camera, pinch, target), size, vary
        self.keyframe = keyframe or self.keyframe

    def prepare(self, scene: Scene) -> None:
        model, (camera, pinch, target) = scene.model, self._names
        self._camera, self._scans = find_loosely(model, "camera", camera), list(scene.splats)
        more = {model.camera(find_loosely(model, "camera", name)).name: own for name, own in self.cameras.items()}
        first = model.camera(self._camera).name
        self.cameras = {first: dict(width=self._size, height=self._size) | more.pop(first, {})} | more
        self.keyframe = self.keyframe or home_keyframe(model)
        self.substeps = self.substeps or max(round(0.05 / model.opt.timestep), 1)
        self._dt = self.substeps * model.opt.timestep
        home = posed(model, self.keyframe)
        self._arm, self._target = Arm(model, pinch, home), find_loosely(model, "body", target)
        self._address = free_joint_address(model, self._target)
        self._middle = (home.xipos[self._target] + [0, 0, self._above]).astype(np.float32)
        self._up = home.xmat[self._target, 6:].astype(np.float32)  # in the object's frame
        # The hand stays in a box around its start and every goal.
        low, high = (f(self._middle, self._arm.home_position) for f in (np.minimum, np.maximum))
        self._box = (
            low - np.array([0.18, 0.16, self._below], np.float32),
            high + np.array([0.18, 0.16, 0.04], np.float32),
        )

    def randomize(self, key: jax.Array, model: mjx.Model) -> mjx.Model:
        if not self._vary:
            return model
        keys = iter(jax.random.split(key, 6))

        def jitter(like: Any, amount: float) -> jax.Array:
            return jax.random.uniform(next(keys), jnp.shape(like), minval=-amount, maxval=amount)

        turn = jnp.concatenate([jnp.ones(1), jitter(np.zeros(3), 0.015)])
        facing = rotations.multiply(model.cam_quat[self._camera], turn / jnp.linalg.norm(turn))
        return model.replace(
            cam_pos=model.cam_pos.at[self._camera].add(jitter(np.zeros(3), 0.004)),
            cam_quat=model.cam_quat.at[self._camera].set(facing),
            light_dir=model.light_dir + jitter(model.light_dir, 0.4),
            light_diffuse=model.light_diffuse * (1 + jitter(model.light_diffuse[:, :1], 0.5)),
            mat_rgba=model.mat_rgba.at[:, :3].add(jitter(model.mat_rgba[:, :3], 0.1)).clip(0, 1),
        )

    def look(self, key: jax.Array) -> render.Look:
        def tint(key: jax.Array) -> jax.Array:
            grey, gain, *noise = jax.random.uniform(key, (14,))
            mixing = (1 - grey) * jnp.eye(3, 4) + grey * jnp.array([[1, 1, 1, 0]]) / 3
            return (0.25 + gain) * mixing + 0.2 * (jnp.array(noise).reshape(3, 4) - 0.5)

        scans = self._scans * self._vary
        return render.Look(color={site: tint(jax.random.fold_in(key, i)) for i, site in enumerate(scans)})

    def describe(self) -> dict[str, Any]:
        low, high = (side.tolist() for side in self._box)
        velocity = {"index": [0, 1, 2], "meaning": "the site's velocity along the world's x, y and z", "scale": SPEED}
        position = {"index": [0, 1, 2], "meaning": "(the site's position - offset) / scale", "scale": UNIT}
        return {
            "action": {"velocity": velocity | {"low": low, "high": high}},
            "proprio": {
                "position": position | {"offset": self._middle.tolist()},
                "velocity": {"index": [3, 4, 5], "meaning": "the site's velocity / scale", "scale": SPEED},
            },
            "arm": self._arm.describe(),
        }

    def _scattered(self, key: jax.Array, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        """The data with the object moved, and the offset that it will then have."""
        shift = jnp.array(self._spread) * jax.random.uniform(key, (2,), minval=-1)
        moved = data.replace(qpos=data.qpos.at[self._address : self._address + 2].add(shift))
        return moved, self._offset(data).at[:2].add(shift)

    def _drive(self, model: mjx.Model, data: mjx.Data, action: jax.Array) -> jax.Array:
        slowest, fastest = ((side - self._arm.position(data)) / (2 * self._dt) for side in self._box)
        return self._arm.drive(model, data, jnp.clip(action[:3] * SPEED, slowest, fastest), self._dt)

    def _proprio(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        place = (self._arm.position(data) - self._middle) / UNIT
        return jnp.concatenate([place, self._arm.velocity(model, data) / SPEED])

    def _offset(self, data: mjx.Data) -> jax.Array:
        """From the pinch point to the goal."""
        return data.xipos[self._target].at[2].add(self._above) - self._arm.position(data)
