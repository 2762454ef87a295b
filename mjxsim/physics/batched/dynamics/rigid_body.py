"""Rigid-body dynamics: the inertia matrix, body velocities, and the forces that follow from them.

Spatial vectors are (rotation, translation) about the centre of mass of their tree, as in MuJoCo. Each recursion over
the tree is one product with a static matrix of ancestors.
"""

from typing import NamedTuple

import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import SKEW_INDEX, SKEW_SIGN, Array, barrier, constant, part, take, times_mask
from mjxsim.physics.batched.dynamics.kinematics import BALL, FREE, Poses, index_in_joint
from mjxsim.physics.batched.dynamics.transmission import Transmission
from mjxsim.physics.model.shared import Model, ancestry, moved_by

# cinert holds the inertia tensor's xx, yy, zz, xy, xz and yz, then the first moment, then the mass.
_TENSOR_ROW = [0, 1, 2, 0, 0, 1]
_TENSOR_COLUMN = [0, 1, 2, 1, 2, 2]
_DIAGONAL_MASK = constant(np.equal(_TENSOR_ROW, _TENSOR_COLUMN))
_TENSOR = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])
_MOMENT = 6
_MASS = 9

# 6 x 6 matrices, in the form that `sparse_mat_vec` takes.
_INERTIA_INDEX = np.block([[_TENSOR, _MOMENT + SKEW_INDEX], [_MOMENT + SKEW_INDEX, np.full((3, 3), _MASS)]])
_INERTIA_SIGN = np.block([[np.ones((3, 3)), SKEW_SIGN], [-SKEW_SIGN, np.eye(3)]])
_CROSS_INDEX = np.block([[SKEW_INDEX, 3 + SKEW_INDEX], [3 + SKEW_INDEX, SKEW_INDEX]])
_CROSS_MOTION_SIGN = np.kron([[1, 0], [1, 1]], SKEW_SIGN)
_CROSS_FORCE_SIGN = np.kron([[1, 1], [0, 1]], SKEW_SIGN)


class Velocities(NamedTuple):
    """What `mj_comVel` computes, and the acceleration that velocity alone causes."""

    cvel: Array  # (nbody, 6, worlds)
    cdof_dot: Array  # (nv, 6, worlds)
    cacc_bias: Array  # (nbody, 6, worlds): each body's acceleration when qacc is zero, without gravity.


def body_inertia(m: Model, poses: Poses) -> Array:
    """Return MuJoCo's cinert, (nbody, 10, worlds): each body's spatial inertia about the centre of mass of its tree."""
    offset = _com_offset(m, poses)
    mass = m.body_mass[:, None]
    rows = take(poses.ximat, _TENSOR_ROW, 1)
    columns = take(poses.ximat, _TENSOR_COLUMN, 1)
    about_own_com = la.dot(rows * m.body_inertia[:, None], columns)
    products = take(offset, _TENSOR_ROW, 1) * take(offset, _TENSOR_COLUMN, 1)
    parallel_axis = _DIAGONAL_MASK * la.inner(offset, offset) - products
    return barrier(la.join(barrier([about_own_com + mass * parallel_axis, mass * offset, mass]), 1))


def inertia_matrix(m: Model, poses: Poses, cinert: Array) -> Array:
    """Compute M (nv, nv, worlds) by the composite rigid body method: `mj_crb`."""
    composite = la.static_mat_mul(moved_by(m).T, cinert)
    momentum = barrier(_momentum(composite, poses.cdof))
    dof, ancestor = np.nonzero(ancestry(m.dof_parentid))
    entries = la.dot(take(momentum, dof), take(poses.cdof, ancestor))
    diagonal_mask = constant(dof == ancestor)
    entries = barrier(entries + diagonal_mask * take(m.dof_armature, dof))

    index = np.zeros((m.nv, m.nv), int)
    index[dof, ancestor] = np.arange(len(dof))
    index[ancestor, dof] = np.arange(len(dof))
    return barrier(times_mask(take(entries, index), _sparsity_mask(m)))


def tendon_armature(m: Model, tendons: Transmission) -> Array | int:
    """Compute what the tendons' armature adds to the inertia matrix."""
    if la.is_zero(m.tendon_armature):
        return 0
    return times_mask(tendons.diagonal_to_dofs(m.tendon_armature), _sparsity_mask(m))


def velocities(m: Model, poses: Poses, qvel: Array) -> Velocities:
    # An axis moves with the dofs before it. The three axes of a ball or free joint turn together.
    dofs = np.arange(m.nv)
    in_triple = np.isin(m.jnt_type[m.dof_jntid], (FREE, BALL))
    first_of_triple = dofs - np.where(in_triple, index_in_joint(m) % 3, 0)
    carried_by = ancestry(m.dof_parentid) & (dofs < first_of_triple[:, None])

    dof_velocity = poses.cdof * qvel[:, None]
    cdof_dot = barrier(_cross_motion(la.static_mat_mul(carried_by, dof_velocity), poses.cdof))
    return Velocities(
        cvel=la.static_mat_mul(moved_by(m), dof_velocity),
        cdof_dot=cdof_dot,
        cacc_bias=la.static_mat_mul(moved_by(m), cdof_dot * qvel[:, None]),
    )


def bias_force(m: Model, poses: Poses, cinert: Array, velocities: Velocities) -> Array:
    """Compute MuJoCo's qfrc_bias, (nv, worlds): gravity, Coriolis and centrifugal forces, by recursive Newton-Euler."""
    gyroscopic = _cross_force(velocities.cvel, barrier(_momentum(cinert, velocities.cvel)))
    cacc = velocities.cacc_bias + _world_acceleration(m)[None]
    return _to_dofs(m, poses, _momentum(cinert, cacc) + gyroscopic)


def gravity_compensation(m: Model, poses: Poses) -> Array:
    """Compute MuJoCo's qfrc_gravcomp, (nv, worlds)."""
    passive_enabled = m.enabled("spring") or m.enabled("damper")
    if not (m.flg_gravcomp and passive_enabled):
        return np.zeros((m.nv, 1), np.float32)
    force = (m.body_mass * m.body_gravcomp)[:, None] * la.linear(_world_acceleration(m))
    return _to_dofs(m, poses, la.wrench(_com_offset(m, poses), force))


def applied_force(m: Model, poses: Poses, xfrc_applied: Array) -> Array:
    """Map xfrc_applied, which is (force, torque) at each body's centre of mass, into joint space."""
    force = part(xfrc_applied, 0, 3)
    torque = la.ANGULAR_MASK * take(xfrc_applied, (3, 4, 5, 3, 4, 5), 1)
    return _to_dofs(m, poses, la.wrench(_com_offset(m, poses), force) + torque)


def _momentum(cinert: Array, motion: Array) -> Array:
    """Compute the product of a spatial inertia and a motion vector."""
    return la.sparse_mat_vec(cinert, _INERTIA_INDEX, _INERTIA_SIGN, motion)


def _cross_motion(velocity: Array, motion: Array) -> Array:
    """Compute the rate of change of a motion vector that is carried along at `velocity`."""
    return la.sparse_mat_vec(velocity, _CROSS_INDEX, _CROSS_MOTION_SIGN, motion)


def _cross_force(velocity: Array, force: Array) -> Array:
    """Compute the rate of change of a force vector that is carried along at `velocity`."""
    return la.sparse_mat_vec(velocity, _CROSS_INDEX, _CROSS_FORCE_SIGN, force)


def _com_offset(m: Model, poses: Poses) -> Array:
    """Compute each body's centre of mass, from that of its tree."""
    return barrier(poses.xipos - take(poses.subtree_com, m.body_rootid))


def _sparsity_mask(m: Model) -> np.ndarray:
    """Compute the entries of the inertia matrix that MuJoCo stores: those of a dof with its ancestors."""
    ancestors = ancestry(m.dof_parentid)
    return constant(ancestors | ancestors.T)


def _to_dofs(m: Model, poses: Poses, wrench: Array) -> Array:
    """Compute joint-space forces (nv, worlds), from spatial forces on the bodies (nbody, 6, worlds)."""
    return barrier(la.dot(poses.cdof, la.static_mat_mul(moved_by(m).T, wrench)))


def _world_acceleration(m: Model) -> Array:
    """Compute the upward acceleration that stands in for gravity, as a spatial vector."""
    upward = constant([0, 0, 0, -1, -1, -1]) * la.in_both_halves(m.gravity)
    return times_mask(upward, m.enabled("gravity"))
