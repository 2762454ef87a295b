"""Task "stack"."""

import warnings

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

import render
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.physics.contacts import contact_force
from mjxsim.real_settings import Real
from mjxsim.scans.geoms import surface_under
from mjxsim.scene import Scene
from mjxsim.task import Evaluation
from mjxsim.tasks.controllers.sizes import USUAL_OBJECT_SIZE, positive, sizes_of
from mjxsim.tasks.gripper import EXPERT_SLOWING_DISTANCE, SAC_RECIPE, GripperTask
from mjxsim.tasks.lookups import free_joint_address
from render.common.errors import UserError
from render.common.names import find_by_suffix

_RED = "red_block"
_BLUE = "blue_block"
_COLOURS = {_RED: [0.85, 0.12, 0.1, 1], _BLUE: [0.1, 0.25, 0.9, 1]}
_MASS = 0.05  # kilograms
_ANY_BIT = 2**31 - 1  # of contype and conaffinity, so that a block touches all that touches anything

# Lengths are in metres, for blocks of the usual size.
_SIDE = USUAL_OBJECT_SIZE
_CLEARED_RADIUS = 0.25  # around the point under the hand, from which the scene's own loose objects are taken away
_APART = (0.09, 0.12)  # the least and the most between the blocks' centres at the start
_HELD_DISTANCE = 0.025  # between the pinch point and the red block
_CLEARANCE = 0.02  # with which the red block is to be carried over the blue one
_STACKED_SIDEWAYS = 0.015
_STACKED_HEIGHT = 0.004

_RESTING_SPEED = 0.02  # m/s
_TOUCHING_FORCE = 0.01  # newtons


class Stack(GripperTask):
    """Put a red block on a blue one, and let go.

    The task adds two 4 cm cubes to the scene, on the surface under the hand, and takes away any free body within 25 cm
    of that spot. They start 9 to 12 cm apart, in any direction.

    The action and "proprio" are `Lift`'s, and "privileged" is (15,). Success is the red block at rest on the blue one
    at the end, within 1.5 cm of its middle, and touched by nothing else.

    Args:
        camera: The camera that the policy sees through.
        pinch: The site between the fingers.
        keyframe: Where the arm starts; by default "home", or the scene's first keyframe.
        size: The width and height of that camera's image, in pixels.
        vary: Whether each episode draws its own colours, lights, camera mounting and tint of the scans.
        motion: What the action moves, as for `TableTask`.
        real: As for `Task`.
        scale: As for `TableTask`.
        object_range: Likewise, of the point midway between the blocks.
        block_size: Their side in metres, to which the lengths above are in proportion. By default it is the scene's,
            which `mjxsim robot` fits to the gripper, or else 0.04.
    """

    instruction = "Put the red block on the blue block."
    max_steps = 64
    training = {  # noqa: RUF012
        "algo": "sac",
        "stop_at": 0.99,
        "gamma": 0.9,
        "sac": SAC_RECIPE | {"steps": 204_800},
    }
    object_range = (0.03, 0.03)  # of the point midway between the blocks
    goal_height = 0.004
    margin_below = 0.004

    def __init__(
        self,
        camera: str = "wrist",
        pinch: str = "pinch",
        keyframe: str | None = None,
        size: int = 64,
        vary: bool = False,
        motion: str = "translation",
        real: bool | Real = False,
        scale: float | None = None,
        object_range: float | tuple[float, float] | None = None,
        block_size: float | None = None,
    ) -> None:
        super().__init__(camera, pinch, _RED, keyframe, size, vary, motion, real, scale, object_range)
        if block_size is not None:
            self._object_size = positive("block_size", block_size)

    def edit_scene(self, spec: mujoco.MjSpec) -> None:
        model = spec.compile()
        home = posed(model, self.keyframe or home_keyframe(model))
        hand = find_by_suffix(model, "site", self._pinch_name)
        height = surface_under(model, home, home.site_xpos[hand])
        if height is None:
            raise UserError(f"stack puts its blocks under site {self._pinch_name!r}, and no fixed geom collides there")
        spot = np.append(home.site_xpos[hand, :2], height)
        size = sizes_of(model, self._scale, self._object_size).grasp

        robot = model.body_rootid[model.site_bodyid[hand]]
        loose = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        in_the_way = [body for body in loose if np.linalg.norm(home.xpos[body] - spot) < _CLEARED_RADIUS]
        for body in [spec.bodies[index] for index in in_the_way if index != robot]:
            if body.name not in _COLOURS:  # it has been through here before
                warnings.warn(f"stack takes away the body {body.name!r}, which is where its blocks go", stacklevel=1)
            spec.delete(body)

        _add_block(spec, _RED, spot + size * np.array([0, 0, _SIDE / 2]), size)
        _add_block(spec, _BLUE, spot + size * np.array([_APART[0], 0, _SIDE / 2]), size)

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        model = scene.model
        self._blue = model.body(_BLUE).id
        self._blue_address = free_joint_address(model, self._blue)
        self._red_address = free_joint_address(model, model.body(_RED).id)
        self._red_dof = int(model.body(_RED).dofadr[0])

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        middle_key, angle_key, apart_key = jax.random.split(key, 3)
        data, grip = super().reset(middle_key, model, data)
        angle = jax.random.uniform(angle_key, maxval=2 * jnp.pi)
        apart = self._sizes.grasp * jax.random.uniform(apart_key, minval=_APART[0], maxval=_APART[1])
        to_red = apart / 2 * jnp.array([jnp.cos(angle), jnp.sin(angle)])

        red_xy = slice(self._red_address, self._red_address + 2)
        blue_xy = slice(self._blue_address, self._blue_address + 2)
        middle = data.qpos[red_xy]
        qpos = data.qpos.at[red_xy].set(middle + to_red).at[blue_xy].set(middle - to_red)
        return data.replace(qpos=qpos), grip

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: jax.Array, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        obs = super().observe(key, model, data, memory, frames)
        to_top = self._to_top(data) / _SIDE
        sideways = jnp.linalg.norm(to_top[:2], keepdims=True)
        # Without this flag, a critic takes open fingers to be as bad here as they are anywhere else.
        stacked = jnp.where(self._is_stacked(data), 2.0, 0.0)[None]
        return obs | {"privileged": jnp.concatenate([obs["privileged"], to_top, sideways, stacked])}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> Evaluation:
        grip = memory
        to_top = self._to_top(data)
        sideways = jnp.linalg.norm(to_top[:2])
        stacked = self._is_stacked(data)
        from_others = contact_force(model, data, body1=_RED) - contact_force(model, data, body1=_RED, body2=_BLUE)
        untouched = jnp.linalg.norm(from_others) < _TOUCHING_FORCE
        resting = jnp.linalg.norm(data.qvel[self._red_dof : self._red_dof + 3]) < _RESTING_SPEED
        success = stacked & untouched & resting

        # Each stage pays more than the one before: reach, grasp, raise, carry, put down and let go.
        grasped = self._is_grasped(model, data)
        # Any grip that holds pays the same. A policy that is paid to squeeze never tries opening its fingers.
        grasping = self._grasping_reward(data, jnp.where(grasped, 1, grip), grasped)
        clearance = jnp.clip(sideways - _STACKED_SIDEWAYS / 2, 0, _CLEARANCE)
        raised = jnp.clip(1 - jnp.abs(to_top[2] + clearance) / (_SIDE + _CLEARANCE), 0, 1)
        carrying = raised * (0.3 + 0.5 * jnp.exp(-sideways / 0.05))
        held = jnp.linalg.norm(self.to_goal(data)) < _HELD_DISTANCE * self._sizes.grasp
        letting_go = 1.5 + 3 * (1 - grip) + jnp.where(success, 0.5, 0)
        reward = jnp.where(stacked, letting_go, grasping + jnp.where(held, carrying, 0))
        return reward, False, {"success": success, "grasped": grasped, "stacked": stacked, "grip": grip}, memory

    def expert(self, model: mjx.Model, data: mjx.Data, memory: jax.Array) -> jax.Array:
        # Pick the red block up, raise it, carry it down a funnel, and let go. Lengths are as in `_to_top`.
        grip = memory
        approach, closing, holding = self._pick_up(data, grip)
        to_top = self._to_top(data)
        sideways = jnp.linalg.norm(to_top[:2])
        per_metre = self._sizes.grasp / (EXPERT_SLOWING_DISTANCE * self._sizes.arm)

        is_clear = jnp.clip(1 - to_top[2] / 0.01, 0, 1)
        funnel_height = jnp.clip(3 * (sideways - 0.006), -0.002, _CLEARANCE)
        carry = per_metre * jnp.append(is_clear * to_top[:2], to_top[2] + funnel_height)
        carry *= jnp.minimum(1, 0.6 / jnp.abs(carry).max())
        velocity = (1 - holding) * approach + holding * carry

        is_placed = (sideways < 0.009 + 0.03 * (1 - grip)) & (jnp.abs(to_top[2]) < 0.003)
        withdrawal = approach.at[2].set(0.5) * jnp.clip(1 - grip / 0.3, 0, 1)
        velocity = jnp.where(is_placed, withdrawal, velocity)
        closing = jnp.where(is_placed, -1, closing)
        return jnp.append(self._motion.action_for(model, data, jnp.clip(velocity, -1, 1)), closing)

    def _goals_to_reach(self) -> np.ndarray:
        grasp = super()._goals_to_reach()
        return np.vstack([grasp, np.add(grasp, [0, 0, (_SIDE + _CLEARANCE) * self._sizes.grasp])])

    def _is_stacked(self, data: mjx.Data) -> jax.Array:
        to_top = self._to_top(data)
        return (jnp.linalg.norm(to_top[:2]) < _STACKED_SIDEWAYS) & (jnp.abs(to_top[2]) < _STACKED_HEIGHT)

    def _to_top(self, data: mjx.Data) -> jax.Array:
        """Return (3,): from the red block to its place on the blue one, in metres as for the usual size of block."""
        size = self._sizes.grasp
        return (data.xipos[self._blue].at[2].add(_SIDE * size) - self.object_position(data)) / size


def _add_block(spec: mujoco.MjSpec, name: str, position: np.ndarray, size: float) -> None:
    body = spec.worldbody.add_body(name=name, pos=position)
    body.add_freejoint(name=name)
    body.add_geom(
        name=name,
        type=mujoco.mjtGeom.mjGEOM_BOX,
        size=[size * _SIDE / 2] * 3,
        mass=_MASS * size**3,
        rgba=_COLOURS[name],
        material="",
        group=0,
        contype=_ANY_BIT,
        conaffinity=_ANY_BIT,
    )
