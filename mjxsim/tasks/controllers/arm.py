"""Velocity controller for any arm."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco import mjx

from mjxsim.keyframes import home_keyframe, posed
from mjxsim.physics import algebra
from mjxsim.tasks.controllers.reaching import arm_length, joint_limits
from render.common.errors import UserError
from render.common.names import find_by_suffix

_FEWEST_JOINTS = 3
_ENOUGH_JOINTS = 6  # for any pose
# Least squares are damped, which keeps joint speeds bounded near a singularity.
_POSE_DAMPING = 1e-3  # for an arm of at least _LONG_ARM metres
_LONG_ARM = 0.9
_POSITION_DAMPING = 4e-4  # for an arm of a metre
_ROTATION_DAMPING = 0.02
_LIMIT_MARGIN = 0.02  # radians from a joint's limit, within which it is not driven further
_SLIDING_SPEED = 0.03  # rad/s, from which all of a joint's friction is made up for
_STEPS_TO_TURN_BACK = 3  # the time constant with which the hand regains its orientation


class Arm:
    """Position servos between the world and a site, driven by the velocity of that site or of the joints.

    With fewer than six joints, the site gets its velocity first, and turns as nearly as it then can.

    Make one in `Task.prepare`. Its methods are for one world, and work under `jit`.

    Args:
        model: The scene's model.
        site: The name of the site on the hand, with or without a prefix such as "arm/".
        keyframe: The home pose; by default "home", or the scene's first keyframe.

    Attributes:
        actuators: (joints,) the ids of the servos. Every array of joints is in their order.
        home_ctrl: (nu,) the controls at the home pose, which any other actuators are held at.
        home_position: (3,) the site's position there, in metres.
    """

    actuators: np.ndarray
    home_ctrl: np.ndarray
    home_position: np.ndarray

    def __init__(self, model: mujoco.MjModel, site: str, keyframe: str | None = None) -> None:
        home = posed(model, keyframe or home_keyframe(model))
        self._site = find_by_suffix(model, "site", site)
        self._body = int(model.site_bodyid[self._site])
        if not model.nu == model.nout == model.nactuator:
            raise UserError("an Arm needs a robot whose actuators each have one control")
        self.actuators = _actuators_that_move(model, self._body)

        # A <position> actuator has gainprm (kp, 0, 0) and biasprm (0, -kp, -kv).
        kp = model.actuator_gainprm[self.actuators, 0]
        kv = -model.actuator_biasprm[self.actuators, 2]
        is_servo = model.actuator_biasprm[self.actuators, 1] == -kp
        is_ungeared = model.actuator_gear[self.actuators, 0] == 1
        if len(self.actuators) < _FEWEST_JOINTS or not (is_servo & is_ungeared).all():
            raise UserError(f"site {site!r} must be moved by three or more joints, each with a <position> actuator")

        joints = model.actuator_trnid[self.actuators, 0]
        self._qpos_addresses = model.jnt_qposadr[joints]
        self._dofs = model.jnt_dofadr[joints]
        self._stiffness = kp.astype(np.float32)
        # A servo whose target leads it by this many seconds of motion moves at just that speed.
        self._lead = ((model.dof_damping[self._dofs] + kv) / kp).astype(np.float32)
        self._offset_force = model.actuator_biasprm[self.actuators, 0].astype(np.float32)
        self._friction = model.dof_frictionloss[self._dofs].astype(np.float32)
        self._joints = joints
        self._limits = joint_limits(model, joints).astype(np.float32)
        self._length = arm_length(home, joints, self._site)

        self.home_ctrl = home.ctrl.astype(np.float32)
        self.home_position = home.site_xpos[self._site].astype(np.float32)
        self._home_axes = home.site_xmat[self._site].reshape(3, 3).T.astype(np.float32)
        self._names = {
            "site": model.site(self._site).name,
            "joints": [model.joint(joint).name for joint in joints],
            "actuators": [model.actuator(actuator).name for actuator in self.actuators],
        }

    def describe(self) -> dict[str, object]:
        """Return what a real robot needs to be driven alike, as JSON values, for `Task.describe`."""
        return self._names | {
            "stiffness": self._stiffness.tolist(),
            "lead": self._lead.tolist(),
            "axes": self._home_axes.tolist(),
        }

    def position(self, data: mjx.Data) -> jax.Array:
        """Return the site's position (3,) in the world, in metres.

        Args:
            data: One world's data.
        """
        return data.site_xpos[self._site]

    def rotation(self, data: mjx.Data) -> jax.Array:
        """Return the site's rotation matrix (3, 3), whose columns are its axes in the world.

        Args:
            data: One world's data.
        """
        return data.site_xmat[self._site]

    def velocity(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        """Return the site's velocity (3,) in the world, in m/s.

        Args:
            model: The episode's model.
            data: One world's data.
        """
        linear_jacobian = self._jacobian(model, data)[:3]
        return (linear_jacobian * self.joint_velocities(data)[None]).sum(1)

    def joint_positions(self, data: mjx.Data) -> jax.Array:
        """Return (joints,) in radians, or in metres for a slide.

        Args:
            data: One world's data.
        """
        return data.qpos[self._qpos_addresses]

    def joint_velocities(self, data: mjx.Data) -> jax.Array:
        """Return (joints,) in rad/s, or in m/s for a slide.

        Args:
            data: One world's data.
        """
        return data.qvel[self._dofs]

    def drive(
        self, model: mjx.Model, data: mjx.Data, velocity: ArrayLike, dt: float, spin: ArrayLike | None = None
    ) -> jax.Array:
        """Compute the ctrl (nu,) that moves and turns the site.

        Args:
            model: The episode's model.
            data: The data before the step.
            velocity: (3,) along the world's axes, in m/s.
            dt: The seconds for which the ctrl is held.
            spin: (3,) the angular velocity about the world's axes, in rad/s. Without it, the site turns back to how it
                faces at home.
        """
        if spin is None:
            spin = self._spin_to_home(data, dt)
        return self.drive_joints(data, self._inverse_kinematics(model, data, velocity, spin), dt)

    def drive_joints(self, data: mjx.Data, velocities: ArrayLike, dt: float) -> jax.Array:
        """Compute the ctrl (nu,) that moves each joint at its own velocity, and makes up for gravity and friction.

        Args:
            data: The data before the step.
            velocities: (joints,) in rad/s, or in m/s for a slide.
            dt: The seconds for which the ctrl is held.
        """
        velocities = jnp.asarray(velocities)
        load = (data.qfrc_bias - data.qfrc_gravcomp)[self._dofs] - self._offset_force
        load += self._friction * jnp.clip(velocities / _SLIDING_SPEED, -1, 1)
        # A stiff servo reaches its target within the step, and then waits. A soft one is always on its way.
        settling = dt / -np.expm1(-dt / np.maximum(self._lead, 1e-6))
        seconds_ahead = np.where(self._lead < dt, settling, self._lead + dt / 2)
        holding = self.joint_positions(data) + load / self._stiffness
        ahead = velocities * seconds_ahead
        if (self._lead < dt).any():
            # A stiff one may overshoot, and each step would add to that if its target did not go on from the last.
            from_last = jnp.asarray(data.ctrl)[self.actuators] + velocities * dt - holding
            bounded = jnp.clip(from_last, jnp.minimum(ahead, 0), jnp.maximum(ahead, 0))
            ahead = jnp.where(self._lead < dt, bounded, ahead)
        targets = self.joint_positions(data) + ahead + load / self._stiffness
        return jnp.asarray(self.home_ctrl).at[self.actuators].set(targets)

    def _spin_to_home(self, data: mjx.Data, dt: float) -> jax.Array:
        rotation_error = 0.5 * jnp.cross(self.rotation(data).T, self._home_axes).sum(0)
        return rotation_error / (_STEPS_TO_TURN_BACK * dt)

    def _inverse_kinematics(self, model: mjx.Model, data: mjx.Data, velocity: ArrayLike, spin: ArrayLike) -> jax.Array:
        """Return the joints' velocities that give the site's."""
        jacobian = self._jacobian(model, data)
        velocity = jnp.asarray(velocity)
        spin = jnp.asarray(spin)
        if len(self.actuators) >= _ENOUGH_JOINTS:
            damping = _POSE_DAMPING * min(self._length / _LONG_ARM, 1) ** 2
            return _damped_least_squares(jacobian, jnp.concatenate([velocity, spin]), damping)

        speeds = self._position_first(jacobian, velocity, spin)
        low, high = self._limits.T
        room = jnp.where(speeds > 0, high - self.joint_positions(data), self.joint_positions(data) - low)
        return self._position_first(jnp.where(room[None] < _LIMIT_MARGIN, 0, jacobian), velocity, spin)

    def _position_first(self, jacobian: jax.Array, velocity: jax.Array, spin: jax.Array) -> jax.Array:
        """Give the site its velocity, and as much of its spin as the freedom that is left allows."""
        linear = jacobian[:3]
        angular = jacobian[3:]
        with jax.default_matmul_precision("highest"):
            for_each_axis = jax.vmap(_damped_least_squares, (None, 0, None), out_axes=1)
            inverse = for_each_axis(linear, jnp.eye(3), _POSITION_DAMPING * self._length**2)
            moving = inverse @ velocity
            freedom = jnp.eye(len(moving)) - inverse @ linear
            return moving + _damped_least_squares(angular @ freedom, spin - angular @ moving, _ROTATION_DAMPING)

    def _jacobian(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        """Compute (6, joints): linear rows, then angular."""
        angular = data.cdof[self._dofs, :3]
        linear_at_com = data.cdof[self._dofs, 3:]
        lever = self.position(data) - data.subtree_com[model.body_rootid[self._body]]
        linear = linear_at_com + jnp.cross(angular, lever[None])
        return jnp.concatenate([linear, angular], 1).T


def _actuators_that_move(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Return the ids of the actuators on the joints between the world and a body."""
    chain = []
    while body != 0:
        chain.append(body)
        body = model.body_parentid[body]
    on_joints = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
    driven_bodies = model.jnt_bodyid[model.actuator_trnid[on_joints, 0]]
    return on_joints[np.isin(driven_bodies, chain)]


def _damped_least_squares(jacobian: jax.Array, wanted: jax.Array, damping: float) -> jax.Array:
    """Compute the joint speeds that come closest to a motion of the site."""
    with jax.default_matmul_precision("highest"):
        damped = jacobian @ jacobian.T + damping * jnp.eye(len(wanted))
        # JAX's own solve calls cuSOLVER, which no CUDA graph can hold.
        return jacobian.T @ algebra.solve(damped[..., None], wanted[:, None])[:, 0]
