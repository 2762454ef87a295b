"""Task "navigate"."""

import math
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

import render
from mjxsim.keyframes import home_keyframe
from mjxsim.scans.free_space import FreeSpace
from mjxsim.scene import Scene
from mjxsim.task import Evaluation, Task
from mjxsim.tasks.controllers.drive import DifferentialDrive
from mjxsim.tasks.controllers.motions import entries
from mjxsim.tasks.floors import drivable
from mjxsim.tasks.lookups import camera_options
from render.common.errors import UserError

_PREFIX = "navigate/"  # of all that the task adds to a scene
_TIMESTEP = 0.01  # seconds, for the task's own robot
_STEP_SECONDS = 0.25
_TOP_SPEEDS = np.array([0.5, 2.0], np.float32)  # m/s and rad/s
_POST_RGBA = (1, 0.05, 0.05, 1)

# Lengths are in metres.
_POST_RADIUS = 0.08
_POST_HEIGHT = 0.3
_ARRIVAL = 0.2  # from the robot's rim to the goal
_NEAREST_GOAL = 0.5  # to drive before arriving, where the space allows
_FURTHEST_GOAL = 4.0
_TOUCHING = -0.01  # the clearance under which the robot may be touching something
_GOAL_DRAWS = 8  # for each room's worth of free space
_AREA_OF_A_ROOM = 15.0  # square metres

# The expert's.
_LOOKAHEAD = 0.25  # metres
_SAFE_CLEARANCE = 0.15  # metres
_IN_VIEW = np.radians(50)  # to either side
_DIRECTIONS = np.linspace(-np.pi, np.pi, 32, endpoint=False, dtype=np.float32)


class Journey(NamedTuple):
    """Memory of `Navigate`, in metres."""

    position: jax.Array  # (2,), after the last step
    remaining: jax.Array  # to the goal, around obstacles
    shortest: jax.Array  # that would have to be driven from the start
    driven: jax.Array


class Navigate(Task):
    """Drive to a red post that only the camera can find, and touch nothing on the way.

    The robot starts anywhere that it fits, facing any way. The action (2,) is its speed in units of 0.5 m/s, and its
    rate of turning left in units of 2 rad/s. The observation holds the camera's image, "proprio" (2,), which is those
    two as the wheels tell them, and "privileged" (8,). An episode succeeds when the robot's rim is within 20 cm of the
    post's axis, and fails when it comes within about 2 cm of a collider or of the floor's edge. Info has "collided",
    and "spl": success, weighted by the shortest path's length over that of the path driven.

    The task brings its own robot, and removes whatever else moves, unless `wheels` names one in the scene. A scan
    without colliders gets them as from `mjxsim collide`. A robot that cannot reach 0.5 m/s has smaller units and longer
    steps, in proportion.

    Args:
        wheels: "LEFT,RIGHT", the wheel joints of the scene's own robot, as for `DifferentialDrive`.
        camera: The camera that the policy sees through.
        size: The width of its image in pixels. The height is half of that.

    Attributes:
        base: The robot's controller, after `prepare`.
        space: Where the robot fits, likewise.
    """

    scene = "room"
    instruction = "Drive to the red post."
    action_size = 2
    max_steps = 60
    substeps = 0  # as many as take _STEP_SECONDS, unless a subclass sets it
    training = {  # noqa: RUF012
        "steps": 307_200,
        "stop_at": 0.95,
        "gamma": 0.95,
        "teacher": 2.0,
        "network": "cnn",
        "learning_rate": 1e-3,
        "minibatches": 4,
        # From reward alone, PPO goes on colliding in one episode in eight.
        "sac": {
            "steps": 307_200,
            "image_size": 32,
            "updates": 16,
            "batch": 128,
            "critics": "mean",
            "target_entropy": -0.5,
            "learning_rate": 1e-3,
        },
    }
    base: DifferentialDrive
    space: FreeSpace

    def __init__(self, wheels: str | None = None, camera: str = "head", size: int = 64) -> None:
        self._wheel_names = None if wheels is None else [name.strip() for name in str(wheels).split(",")]
        if self._wheel_names is not None and len(self._wheel_names) != 2:
            raise UserError(f"wheels must name the left and the right wheel's joints, as in left,right; not {wheels!r}")
        self._camera_name = camera
        self._size = size

    def _complete_scene(self, scene: Scene) -> Scene:
        return drivable(scene, _PREFIX)

    def edit_scene(self, spec: mujoco.MjSpec) -> None:
        if self._wheel_names is None:
            _remove_what_moves(spec)
            _add_robot(spec)
        spec.add_material(name=_PREFIX + "post", rgba=_POST_RGBA, emission=0.5)
        spec.worldbody.add_body(name=_PREFIX + "post", mocap=True).add_geom(
            type=mujoco.mjtGeom.mjGEOM_CYLINDER,
            size=[_POST_RADIUS, _POST_HEIGHT / 2, 0],
            pos=[0, 0, _POST_HEIGHT / 2],
            material=_PREFIX + "post",
            rgba=_POST_RGBA,  # or a colour in the scene's defaults would hide the material's
            group=0,
            contype=0,
            conaffinity=0,
        )

    def prepare(self, scene: Scene) -> None:
        model = scene.model
        own_camera = {self._camera_name: {"width": self._size, "height": self._size // 2}}
        self.cameras = camera_options(model, own_camera, self.cameras)
        self.keyframe = self.keyframe or home_keyframe(model)
        left, right = self._wheel_names or (_PREFIX + "left_wheel", _PREFIX + "right_wheel")
        self.base = DifferentialDrive(model, left, right, self.keyframe)
        slowness = max(float(_TOP_SPEEDS[0]) / self.base.top_speed, 1)
        self._top_speeds = _TOP_SPEEDS / slowness
        self.substeps = self.substeps or max(round(slowness * _STEP_SECONDS / model.opt.timestep), 1)
        self.space = FreeSpace(scene, self.base.radius, self.base.height)
        self._post = int(model.body(_PREFIX + "post").mocapid[0])
        self._reach = self.base.radius + _ARRIVAL
        area = self.space._area
        self._draws = _GOAL_DRAWS * math.ceil(area / _AREA_OF_A_ROOM)
        if area < np.pi * self._reach**2:
            raise UserError(
                f"a robot of radius {self.base.radius:.2f} m has only {area:.2f} square metres to drive on, "
                "which is too little to need a camera. If the room is really larger, set its scale with `mjxsim align`"
            )

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, Journey]:
        start_key, goal_key, heading_key = jax.random.split(key, 3)
        start = self.space.sample(start_key)
        goals = jax.vmap(self.space.sample)(jax.random.split(goal_key, self._draws))
        if self._draws > _GOAL_DRAWS:  # Most of a large home is too far, even as the crow flies.
            is_far = jnp.linalg.norm(goals - start, axis=1) > _FURTHEST_GOAL
            goals = goals[jnp.argsort(is_far, stable=True)[:_GOAL_DRAWS]]
        distances = jax.vmap(self.space.distance, (None, 0))(start, goals)
        ways = distances - self._reach
        chosen = jnp.abs(ways - jnp.clip(ways, _NEAREST_GOAL, _FURTHEST_GOAL)).argmin()

        data = self.base.place(data, self._on_floor(start), jax.random.uniform(heading_key, maxval=2 * np.pi))
        data = data.replace(mocap_pos=data.mocap_pos.at[self._post].set(self._on_floor(goals[chosen])))
        return data, Journey(start, distances[chosen], jnp.maximum(ways[chosen], 1e-3), jnp.zeros(()))

    def control(
        self, model: mjx.Model, data: mjx.Data, memory: Journey, action: jax.Array
    ) -> tuple[jax.Array, Journey]:
        return self.base.drive(*(action * self._top_speeds)), memory

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: Journey, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        images = super().observe(key, model, data, memory, frames)
        proprio = self.base.velocity(data) / self._top_speeds
        angles = jnp.array([self._bearing(data), self._best_turn(data)])
        lengths = jnp.array([memory.remaining / 2, self.space.clearance(memory.position) / _SAFE_CLEARANCE])
        privileged = jnp.concatenate([proprio, jnp.cos(angles), jnp.sin(angles), lengths])
        return images | {"proprio": proprio, "privileged": privileged}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: Journey) -> Evaluation:
        position = self.base.position(data)
        remaining = self.space.distance(position, self._goal(data))
        driven = memory.driven + jnp.linalg.norm(position - memory.position)
        # Along the whole step, since the contacts at its end would miss a brush on the way.
        clearance = jax.vmap(self.space.clearance)(jnp.linspace(memory.position, position, 5)).min()
        collided = clearance < _TOUCHING
        success = (remaining < self._reach) & ~collided

        reward = memory.remaining - remaining + jnp.where(success, 1, 0) - jnp.where(collided, 1, 0)
        spl = jnp.where(success, memory.shortest / jnp.maximum(driven, memory.shortest), 0)
        memory = Journey(position, remaining, memory.shortest, driven)
        return reward, success | collided, {"success": success, "collided": collided, "spl": spl}, memory

    def expert(self, model: mjx.Model, data: mjx.Data, memory: Journey) -> jax.Array:
        # It always looks for a goal that is out of view to its left, as a policy that cannot know better can.
        turn = self._best_turn(data)
        is_searching = jnp.minimum(jnp.abs(turn), jnp.abs(self._bearing(data))) > _IN_VIEW
        speed = jnp.clip(1.2 - jnp.abs(turn) / 0.6, 0, 1)
        return jnp.where(is_searching, jnp.array([0, 1.0]), jnp.array([speed, jnp.clip(1.3 * turn, -1, 1)]))

    def describe(self) -> dict[str, Any]:
        speed, turn = self._top_speeds.tolist()
        return {
            "action": {
                "speed": entries(0, 1, "scale * action is the speed forward, in m/s", speed),
                "turn": entries(1, 1, "scale * action is the rate of turning left, in rad/s", turn),
            },
            "proprio": {
                "speed": entries(0, 1, "the speed forward by the wheels' encoders, over scale", speed),
                "turn": entries(1, 1, "the rate of turning left by the wheels' encoders, over scale", turn),
            },
            "base": self.base.describe(),
        }

    def _goal(self, data: mjx.Data) -> jax.Array:
        return data.mocap_pos[self._post, :2]

    def _on_floor(self, xy: jax.Array) -> jax.Array:
        return jnp.append(xy, self.space.floor(xy))

    def _bearing(self, data: mjx.Data) -> jax.Array:
        """Measure the radians by which the goal lies to the robot's left, as the crow flies."""
        x, y = self._goal(data) - self.base.position(data)
        return jnp.angle((x + 1j * y) * jnp.exp(-1j * self.base.heading(data)))

    def _best_turn(self, data: mjx.Data) -> jax.Array:
        """Find the radians to the left in which a short drive gains most, and keeps clear of things."""
        position = self.base.position(data)

        def cost(heading: jax.Array) -> jax.Array:
            ahead = position + _LOOKAHEAD * jnp.array([jnp.cos(heading), jnp.sin(heading)])
            clearances = jax.vmap(self.space.clearance)(jnp.linspace(position, ahead, 4)[1:])
            crowding = (jnp.maximum(1 - clearances / _SAFE_CLEARANCE, 0) ** 2).mean()
            return self.space.distance(ahead, self._goal(data)) + _LOOKAHEAD * crowding

        costs = jax.vmap(cost)(self.base.heading(data) + _DIRECTIONS)
        best = jnp.asarray(_DIRECTIONS)[costs.argmin()]
        # Between the directions that were tried, but never between two ways around one obstacle.
        weights = jax.nn.softmax(-costs / 0.005, where=jnp.cos(_DIRECTIONS - best) > 0.9)
        return jnp.angle((weights * np.exp(1j * _DIRECTIONS)).sum())


def _remove_what_moves(spec: mujoco.MjSpec) -> None:
    moving = [body for body in spec.worldbody.bodies if body.find_all("joint")]
    if moving:
        listed = ", ".join(repr(body.name) for body in moving)
        warnings.warn(f"navigate brings its own robot and removes {listed}; to drive yours, give wheels=", stacklevel=1)
    for element in (*spec.keys, *moving):
        spec.delete(element)


def _add_robot(spec: mujoco.MjSpec) -> None:
    robot = mujoco.MjSpec.from_file(str(Path(__file__).with_name("base.xml")))
    robot.option.timestep = _TIMESTEP
    robot.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option = robot.option
    spec.worldbody.add_frame().attach_body(robot.body("base"), _PREFIX)
