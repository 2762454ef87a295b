"""Scalar constraint rows, and MuJoCo's soft constraint model: solref, solimp and the impedance.

A row pulls its acceleration J qacc towards a reference (MuJoCo's efc_aref) with the force `-weight * residual`, which
is clipped to the range that its kind allows. The residual is J qacc - aref, and the weight is MuJoCo's efc_D.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from mujoco import mjMAXIMP, mjMINIMP

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, take
from mjxsim.physics.batched.dynamics.kinematics import Poses
from mjxsim.physics.model.shared import Model


class Rows(NamedTuple):
    """Constraint rows of one kind; (rows, worlds), but for the Jacobian."""

    jacobian: Array | None  # (rows, nv, worlds); None for one row per dof, with the identity as Jacobian.
    aref: Array
    weight: Array
    min_force: Array
    max_force: Array

    def acceleration(self, qacc: Array) -> Array:
        """Compute J qacc."""
        if self.jacobian is None:
            return qacc
        return la.dot(self.jacobian, qacc[None])

    def force(self, residual: Array) -> Array:
        return jnp.clip(-self.weight * residual, self.min_force, self.max_force)

    def active_weight(self, residual: Array) -> Array:
        """Compute the second derivative of each row's cost: its weight, or zero where its force is clipped."""
        force = -self.weight * residual
        return jnp.where((self.min_force < force) & (force < self.max_force), self.weight, 0)


class Softness(NamedTuple):
    """Parameters that say how soft some rows are."""

    solref: Array  # (rows, 2, worlds)
    solimp: Array  # (rows, 5, worlds)
    invweight: Array  # (rows, worlds): the approximate inverse inertia along the row.

    def take(self, ids: np.ndarray) -> "Softness":
        return Softness(take(self.solref, ids), take(self.solimp, ids), take(self.invweight, ids))


def stiffness_and_damping(m: Model, solref: Array, solimp: Array) -> tuple[Array, Array]:
    """Compute the k and b of the reference acceleration.

    A positive solref is (time constant, damping ratio), and a negative one is (-stiffness, -damping).
    """
    xp = la.array_module(solref, solimp)
    timeconst = solref[:, 0]
    dampratio = solref[:, 1]
    dmax = solimp[:, 1].clip(mjMINIMP, mjMAXIMP)
    safe_timeconst = xp.maximum(timeconst, 2 * m.timestep if m.enabled("refsafe") else la.MINVAL)
    stiffness = xp.where(timeconst > 0, 1 / xp.maximum((safe_timeconst * dampratio) ** 2, la.MINVAL), -timeconst)
    damping = xp.where(dampratio > 0, 2 / safe_timeconst, -dampratio)
    return stiffness / dmax**2, damping / dmax


def clamp_solimp(solimp: Array) -> Array:
    """Clamp solimp to its valid ranges."""
    lowest = constant([mjMINIMP, mjMINIMP, la.MINVAL, mjMINIMP, 1])
    highest = constant([mjMAXIMP, mjMAXIMP, np.inf, mjMAXIMP, np.inf])
    return solimp.clip(lowest, highest)


def impedance(solimp: Array, violation: Array) -> Array:
    """Find how firmly a constraint acts, from 0 to 1: a sigmoid of its violation. `solimp` must be clamped."""
    dmin, dmax, width, midpoint, power = (solimp[:, i] for i in range(5))
    x = jnp.minimum(jnp.abs(violation) / width, 1)
    # The sigmoid is two power curves, one from each end, that meet at the midpoint.
    below_midpoint = x < midpoint
    span = jnp.where(below_midpoint, midpoint, 1 - midpoint)
    from_end = jnp.where(below_midpoint, x, 1 - x) / span
    rise = span * jnp.exp(power * jnp.log(jnp.maximum(from_end, la.MINVAL)))
    return barrier(dmin + (dmax - dmin) * jnp.where(below_midpoint, rise, 1 - rise))


def weight(impedance: Array, invweight: Array) -> Array:
    """Compute MuJoCo's efc_D, the inverse of the regularizer."""
    return impedance / jnp.maximum(invweight * (1 - impedance), la.MINVAL)


def aref_and_weight(m: Model, softness: Softness, pos: Array, vel: Array, violation: Array) -> tuple[Array, Array]:
    """Compute the reference acceleration and weight of rows whose error is `pos` and changes at `vel`.

    `violation` sets the impedance. It is `pos` itself, or its norm over a constraint of several rows.
    """
    stiffness, damping = stiffness_and_damping(m, softness.solref, softness.solimp)
    imp = impedance(clamp_solimp(softness.solimp), violation)
    return -damping * vel - stiffness * imp * pos, weight(imp, softness.invweight)


def world_cdof(m: Model, poses: Poses) -> Array:
    """Express cdof about the world's origin, so that one wrench serves the dofs of every tree."""
    com = take(poses.subtree_com, m.body_rootid[m.dof_bodyid])
    shift = la.in_both_halves(la.cross(com, la.angular(poses.cdof)))
    return barrier(poses.cdof + la.LINEAR_MASK * shift)
