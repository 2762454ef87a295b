"""Rigid-body dynamics: the inertia matrix, body velocities, and the forces that follow from them.

Spatial vectors are (rotation, translation) about the centre of mass of their tree, as in MuJoCo. Each recursion over
the tree is one product with a constant matrix of ancestors.
"""

from typing import NamedTuple

import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, part, take
from mjxsim.physics.batched.dynamics.kinematics import BALL, FREE, Poses
from mjxsim.physics.model import Model, ancestry, moved_by

_SKEW_SIGN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
_SKEW = np.array([[0, 2, 1], [2, 0, 0], [1, 0, 0]])
_SYMMETRIC = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])


class Velocities(NamedTuple):
    cvel: Array  # (nbody, 6, worlds)
    cdof_dot: Array  # (nv, 6, worlds)
    drift: Array  # (nbody, 6, worlds): each body's acceleration when qacc is zero, without gravity.


def _momentum(cinert: Array, motion: Array) -> Array:
    entry = np.block([[_SYMMETRIC, 6 + _SKEW], [6 + _SKEW, np.full((3, 3), 9)]])
    sign = np.block([[np.ones((3, 3)), _SKEW_SIGN], [-_SKEW_SIGN, np.eye(3)]])
    return la.sparse_apply(cinert, entry, sign, motion)


def _cross(velocity: Array, x: Array, *, force: bool) -> Array:
    """The rate of change of a motion or force vector that is carried along at `velocity`."""
    entry = np.block([[_SKEW, 3 + _SKEW], [3 + _SKEW, _SKEW]])
    sign = np.kron([[1, 1], [0, 1]] if force else [[1, 0], [1, 1]], _SKEW_SIGN)
    return la.sparse_apply(velocity, entry, sign, x)


def _lever(m: Model, poses: Poses) -> Array:
    return keep(poses.xipos - take(poses.subtree_com, m.body_rootid))


def body_inertia(m: Model, poses: Poses) -> Array:
    """MuJoCo's cinert, (nbody, 10, worlds): six entries of the inertia tensor, the first moment, and the mass."""
    row, col = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
    lever, mass = _lever(m, poses), m.body_mass[:, None]
    own = la.dot(take(poses.ximat, row, 1) * m.body_inertia[:, None], take(poses.ximat, col, 1))
    shifted = column([1, 1, 1, 0, 0, 0]) * la.inner(lever, lever) - take(lever, row, 1) * take(lever, col, 1)
    return keep(la.join(keep([own + mass * shifted, mass * lever, mass]), 1))


def coupled(m: Model) -> np.ndarray:
    """Which entries of the inertia matrix MuJoCo stores: those of a dof with its ancestors."""
    above = ancestry(m.dof_parentid)
    return above | above.T


def inertia_matrix(m: Model, poses: Poses, cinert: Array) -> Array:
    """(nv, nv, worlds), by the composite rigid body method."""
    momentum = keep(_momentum(la.mix(moved_by(m).T, cinert), poses.cdof))
    dof, ancestor = np.nonzero(ancestry(m.dof_parentid))
    entries = la.dot(take(momentum, dof), take(poses.cdof, ancestor))
    entries = keep(entries + column(dof == ancestor) * take(m.dof_armature, dof))
    index = np.zeros((m.nv, m.nv), int)
    index[dof, ancestor] = index[ancestor, dof] = np.arange(len(dof))
    return keep(take(entries, index) * column(coupled(m)))


def velocities(m: Model, poses: Poses, qvel: Array) -> Velocities:
    # An axis moves with the dofs before it. The three axes of a ball or free joint turn together.
    nth = np.arange(m.nv) - m.jnt_dofadr[m.dof_jntid]
    first = np.arange(m.nv) - np.where(np.isin(m.jnt_type[m.dof_jntid], (FREE, BALL)), nth % 3, 0)
    before = ancestry(m.dof_parentid) & (np.arange(m.nv) < first[:, None])
    motion = poses.cdof * qvel[:, None]
    cdof_dot = keep(_cross(la.mix(before, motion), poses.cdof, force=False))
    return Velocities(la.mix(moved_by(m), motion), cdof_dot, la.mix(moved_by(m), cdof_dot * qvel[:, None]))


def _to_joints(m: Model, poses: Poses, wrench: Array) -> Array:
    return keep(la.dot(poses.cdof, la.mix(moved_by(m).T, wrench)))


def _lift(m: Model) -> Array:
    """The upward acceleration that stands in for gravity, as a spatial vector."""
    return column([0, 0, 0, -1, -1, -1]) * take(m.gravity, [0, 1, 2] * 2) * m.enabled("gravity")


def bias_force(m: Model, poses: Poses, cinert: Array, moving: Velocities) -> Array:
    """Gravity, Coriolis and centrifugal forces: MuJoCo's qfrc_bias."""
    gyroscopic = _cross(moving.cvel, keep(_momentum(cinert, moving.cvel)), force=True)
    return _to_joints(m, poses, _momentum(cinert, moving.drift + _lift(m)[None]) + gyroscopic)


def _wrench(m: Model, poses: Poses, force: Array) -> Array:
    """Forces (nbody, 3, worlds) at the bodies' centres of mass, as spatial vectors."""
    return la.wrench(_lever(m, poses), force)


def gravity_compensation(m: Model, poses: Poses) -> Array:
    if not (m.flg_gravcomp and (m.enabled("spring") or m.enabled("damper"))):
        return np.zeros((m.nv, 1), np.float32)
    return _to_joints(m, poses, _wrench(m, poses, (m.body_mass * m.body_gravcomp)[:, None] * part(_lift(m), 3, 6)))


def applied_force(m: Model, poses: Poses, xfrc: Array) -> Array:
    """xfrc_applied, which is (force, torque), in joint space."""
    torque = column([1, 1, 1, 0, 0, 0]) * take(xfrc, [3, 4, 5] * 2, 1)
    return _to_joints(m, poses, _wrench(m, poses, part(xfrc, 0, 3)) + torque)
