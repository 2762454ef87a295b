"""Transmissions: the linear maps from hinge and slide joints to the lengths of fixed tendons and of actuators."""

from typing import NamedTuple

import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, constant, take
from mjxsim.physics.model.shared import Model


class Transmission(NamedTuple):
    """Sparse Jacobian J from dofs to n lengths."""

    jacobian: Array  # (n, nv, worlds)
    nonzero: np.ndarray  # (n, nv): where the Jacobian can be other than zero.

    def from_dofs(self, x: Array) -> Array:
        """Compute J x: lengths or their rates (n, worlds), from the dofs' (nv, worlds)."""
        return _sparse_product(self.jacobian, self.nonzero, x)

    def to_dofs(self, force: Array) -> Array:
        """Compute J' force: forces on the dofs (nv, worlds), from those along the lengths (n, worlds)."""
        return _sparse_product(self.jacobian.swapaxes(0, 1), self.nonzero.T, force)

    def diagonal_to_dofs(self, diagonal: Array) -> Array:
        """Compute J' diag(diagonal) J (nv, nv, worlds), from each length's inertia or damping (n, worlds)."""
        transposed = self.jacobian.swapaxes(0, 1)
        return _sparse_product(transposed[:, :, None], self.nonzero.T, diagonal[:, None] * self.jacobian)


def fixed_tendons(m: Model) -> Transmission:
    """Compute MuJoCo's ten_J."""
    wrap_tendon = np.repeat(np.arange(m.ntendon), m.tendon_num)
    wrap_dof = m.jnt_dofadr[m.wrap_objid]
    incidence = np.zeros((m.ntendon, m.nv, m.nwrap), np.float32)
    incidence[wrap_tendon, wrap_dof, np.arange(m.nwrap)] = 1
    return Transmission(jacobian=incidence @ m.wrap_prm, nonzero=incidence.sum(-1) > 0)


def dofs_then_tendons(m: Model, tendons: Transmission) -> Transmission:
    """Compute a row for each dof, then one for each tendon."""
    return Transmission(
        jacobian=la.join([constant(np.eye(m.nv)), tendons.jacobian]),
        nonzero=np.concatenate([np.eye(m.nv, dtype=bool), tendons.nonzero]),
    )


def dof_or_tendon_row(m: Model, ids: np.ndarray, is_tendon: np.ndarray) -> np.ndarray:
    """Compute the rows of `dofs_then_tendons` for ids that are of joints or of tendons."""
    joints = np.where(is_tendon, 0, ids)
    return np.where(is_tendon, m.nv + np.maximum(ids, 0), m.jnt_dofadr[joints])


def actuators(m: Model, tendons: Transmission) -> Transmission:
    """Compute MuJoCo's actuator_moment."""
    targets = dofs_then_tendons(m, tendons)
    row = dof_or_tendon_row(m, m.actuator_trnid[:, 0], m.actuator_trntype == mjx.TrnType.TENDON)
    return Transmission(jacobian=take(targets.jacobian, row) * m.actuator_gear[:, :1], nonzero=targets.nonzero[row])


def _sparse_product(matrix: Array, nonzero: np.ndarray, x: Array) -> Array:
    if not nonzero.any():
        return np.zeros((len(nonzero), *x.shape[1:-1], 1), np.float32)
    rows = np.arange(len(nonzero))
    return la.sum_terms(matrix[rows, columns] * take(x, columns) for columns in la.nonzero_columns(nonzero))
