"""Fixed tendons, springs, dampers and actuators."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, take
from mjxsim.physics.batched.dynamics.kinematics import BALL, FREE
from mjxsim.physics.model import Model


class Linkage(NamedTuple):
    """Lengths that are linear in the positions of hinges and slides: fixed tendons, or actuators."""

    jacobian: Array  # (n, nv, worlds)
    support: np.ndarray  # (n, nv): where the Jacobian can be other than zero.

    def along(self, x: Array) -> Array:
        """From (nv, worlds) to (n, worlds)."""
        return _sparse_product(self.jacobian, self.support, x)

    def to_joints(self, force: Array) -> Array:
        return _sparse_product(self.jacobian.swapaxes(0, 1), self.support.T, force)

    def outer(self, weight: Array) -> Array:
        """J' diag(weight) J."""
        transposed = self.jacobian.swapaxes(0, 1)
        return _sparse_product(transposed[:, :, None], self.support.T, weight[:, None] * self.jacobian)


class Actuation(NamedTuple):
    length: Array
    velocity: Array
    force: Array
    damping: Array  # Minus the derivative of force with respect to velocity.
    act_dot: Array


def _sparse_product(matrix: Array, support: np.ndarray, x: Array) -> Array:
    rows, width = np.arange(len(support)), support.sum(1).max(initial=0)
    columns = np.argsort(~support, axis=1, kind="stable")[:, :width]
    zero = np.zeros((len(support), *x.shape[1:-1], 1), np.float32)
    return la.total(matrix[rows, nth] * take(x, nth) for nth in columns.T) if width else zero


def scalar_positions(m: Model, qpos: Array) -> Array:
    """(nv, worlds): each dof's coordinate. It has no meaning for the rotations of ball and free joints."""
    return take(qpos, m.jnt_qposadr[m.dof_jntid] + np.arange(m.nv) - m.jnt_dofadr[m.dof_jntid])


def tendons(m: Model) -> Linkage:
    uses = np.zeros((m.ntendon, m.nv, m.nwrap), np.float32)
    uses[np.repeat(np.arange(m.ntendon), m.tendon_num), m.jnt_dofadr[m.wrap_objid], np.arange(m.nwrap)] = 1
    return Linkage(uses @ m.wrap_prm, uses.sum(-1) > 0)


def transmissions(m: Model, tendon: Linkage) -> Linkage:
    on_tendon, target = m.actuator_trntype == mjx.TrnType.TENDON, m.actuator_trnid[:, 0]
    row = np.where(on_tendon, m.nv + target, m.jnt_dofadr[np.where(on_tendon, 0, target)])
    jacobian = take(la.join([column(np.eye(m.nv)), tendon.jacobian]), row) * m.actuator_gear[:, :1]
    return Linkage(jacobian, np.concatenate([np.eye(m.nv, dtype=bool), tendon.support])[row])


def _spring_stretch(m: Model, qpos: Array) -> Array:
    stretch = scalar_positions(m, qpos - m.qpos_spring)
    turning = np.flatnonzero(np.isin(m.jnt_type, (FREE, BALL)))
    if la.is_zero(take(m.jnt_stiffness, turning)):
        return stretch
    skip = 3 * (m.jnt_type[turning] == FREE)
    entries = (m.jnt_qposadr[turning] + skip)[:, None] + np.arange(4)
    turn = la.quat_to_rotation_vector(la.quat_mul(la.conjugate(take(m.qpos_spring, entries)), take(qpos, entries)))
    return la.put(stretch, (m.jnt_dofadr[turning] + skip)[:, None] + np.arange(3), turn)


def passive_force(m: Model, tendon: Linkage, qpos: Array, qvel: Array) -> Array:
    """The springs and dampers of joints and tendons."""
    spring, damper = m.enabled("spring"), m.enabled("damper")
    force = -take(m.jnt_stiffness * spring, m.dof_jntid) * _spring_stretch(m, qpos) - m.dof_damping * damper * qvel
    if la.is_zero(m.tendon_stiffness) and la.is_zero(m.tendon_damping):
        return force
    length = tendon.along(scalar_positions(m, qpos))
    stretch = length - jnp.clip(length, m.tendon_lengthspring[:, 0], m.tendon_lengthspring[:, 1])
    return force - tendon.to_joints(
        m.tendon_stiffness * spring * stretch + m.tendon_damping * damper * tendon.along(qvel)
    )


def limit(x: Array, limited: np.ndarray, bounds: Array) -> Array:
    """Clip the rows that are `limited` to `bounds` (n, 2, worlds)."""
    return jnp.where(limited[:, None], jnp.clip(x, bounds[:, 0], bounds[:, 1]), x) if limited.any() else x


def saturated(x: Array, limited: np.ndarray, bounds: Array) -> Array:
    return limited[:, None] & ((x <= bounds[:, 0]) | (x >= bounds[:, 1]))


def actuate(m: Model, drive: Linkage, qpos: Array, qvel: Array, act: Array, ctrl: Array) -> Actuation:
    length, velocity = keep((drive.along(scalar_positions(m, qpos)), drive.along(qvel)))
    ctrl = limit(ctrl, m.actuator_ctrllimited & m.enabled("clampctrl"), m.actuator_ctrlrange)
    stateful = np.flatnonzero(m.actuator_actadr >= 0)
    integrates = m.actuator_dyntype[stateful, None] == mjx.DynType.INTEGRATOR
    lag = jnp.maximum(take(m.actuator_dynprm[:, 0], stateful), la.TINY)
    act_dot = jnp.where(integrates, take(ctrl, stateful), (take(ctrl, stateful) - act) / lag)
    signal = la.put(ctrl, stateful, act)

    gain = m.actuator_gainprm[:, :3] * column(
        (m.actuator_gaintype == mjx.GainType.AFFINE)[:, None] | [True, False, False]
    )
    bias = m.actuator_biasprm[:, :3] * column((m.actuator_biastype == mjx.BiasType.AFFINE)[:, None])
    offset, per_length, per_velocity = (gain[:, i] * signal + bias[:, i] for i in range(3))
    wanted = offset + per_length * length + per_velocity * velocity
    force = keep(limit(wanted, m.actuator_forcelimited, m.actuator_forcerange))
    damping = jnp.where(saturated(force, m.actuator_forcelimited, m.actuator_forcerange), 0, -per_velocity)
    return Actuation(length, velocity, force, damping, act_dot)


def actuator_force(m: Model, drive: Linkage, force: Array, gravcomp: Array) -> Array:
    """MuJoCo's qfrc_actuator."""
    joint = m.dof_jntid
    total = drive.to_joints(force) + gravcomp * column(m.jnt_actgravcomp[joint])
    return limit(total, m.jnt_actfrclimited[joint], take(m.jnt_actfrcrange, joint))
