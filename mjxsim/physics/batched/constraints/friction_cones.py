"""MuJoCo's two friction cones: the cost of a contact as a function of its residual (..., directions, worlds).

The gradient of the cost is minus the contact's force. Direction 0 is the normal, and the others are of friction.
"""

import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, part, take
from mjxsim.physics.model.shared import Model


class PyramidalCone:
    """Each edge of the pyramid, the normal plus or minus a friction direction, is a one-sided spring."""

    def __init__(self, residual: Array, weight: Array, scale: Array) -> None:
        directions = residual.shape[-2]
        basis = np.eye(directions)
        self.edges = np.stack([basis[0] + basis[1:], basis[0] - basis[1:]], 1).reshape(-1, directions)
        self.edge_direction = np.repeat(np.arange(1, directions), 2)
        self.edge_sign = constant(np.tile([1, -1], directions - 1))
        # Even a frictionless contact has the first two edges, which then coincide with the normal.
        present = (take(scale, self.edge_direction, -2) > 0) | (self.edge_direction == 1)[:, None]
        self.residual = barrier(self._along_edges(residual))
        self.weight = barrier(jnp.where(present & (self.residual < 0), weight, 0))

    def _along_edges(self, x: Array) -> Array:
        return _normal(x) + self.edge_sign * take(x, self.edge_direction, -2)

    def gradient(self) -> Array:
        return la.sum_terms(part(self.weight * self.residual, i) * constant(edge) for i, edge in enumerate(self.edges))

    def hessian(self) -> Array:
        return la.sum_terms(
            part(self.weight, i)[..., None, :] * la.outer(constant(edge)) for i, edge in enumerate(self.edges)
        )

    def slope_and_curvature(self, rate: Array) -> tuple[Array, Array]:
        """Compute the cost's first and second derivatives as the residual changes at this rate."""
        rate = barrier(self._along_edges(rate))
        slope = la.dot(self.weight * rate, self.residual)
        curvature = la.dot(self.weight * rate, rate)
        return slope, curvature

    def efc_force(self) -> Array:
        """Compute the force along each edge."""
        return -self.weight * self.residual


class EllipticCone:
    """Cone. The cost is half the weighted squared distance from the residual to the cone of those that need no force.

    A contact separates (MuJoCo's top zone), slides (the middle zone) or sticks (the bottom zone).
    """

    def __init__(self, residual: Array, weight: Array, scale: Array) -> None:
        self.residual = residual
        self.scale = scale
        self.mu = _normal(scale)
        self.friction_mask = constant(np.arange(residual.shape[-2]) > 0)

        normal = _normal(residual)
        slip_squared = _friction_inner(residual, residual)
        self.inverse_slip = barrier(1 / jnp.sqrt(jnp.maximum(slip_squared, la.MINVAL**2)))
        slip = slip_squared * self.inverse_slip
        self.clearance = barrier(normal - self.mu * slip)  # Not negative where the contact separates.

        weight = jnp.where(self.clearance < 0, weight, 0)
        sticks = self.mu * normal + slip <= 0
        self.stick_weight = barrier(jnp.where(sticks, weight, 0))
        self.slide_weight = barrier(jnp.where(sticks, 0, weight) / (1 + self.mu**2))
        # The cost's curvature as the direction of slip turns.
        self.turn_weight = -self.slide_weight * self.clearance * self.mu * self.inverse_slip

    def _slip_direction(self) -> Array:
        return self.residual * self.friction_mask * self.inverse_slip

    def _clearance_gradient(self, slip_direction: Array) -> Array:
        normal_direction = 1 - self.friction_mask
        return normal_direction - self.mu * slip_direction

    def gradient(self) -> Array:
        sticking = self.stick_weight * self.residual
        sliding = self.slide_weight * self.clearance * self._clearance_gradient(self._slip_direction())
        return sticking + sliding

    def hessian(self) -> Array:
        slip_direction = self._slip_direction()
        clearance_gradient = barrier(self._clearance_gradient(slip_direction))
        identity = constant(np.eye(len(self.friction_mask)))
        across_slip = identity * self.friction_mask - la.outer(barrier(slip_direction))
        sticking = self.stick_weight[..., None, :] * identity
        sliding = self.slide_weight[..., None, :] * la.outer(clearance_gradient)
        turning = barrier(self.turn_weight)[..., None, :] * across_slip
        return sticking + sliding + turning

    def slope_and_curvature(self, rate: Array) -> tuple[Array, Array]:
        """Compute the cost's first and second derivatives as the residual changes at this rate."""
        slip_rate = _friction_inner(self.residual, rate) * self.inverse_slip
        clearance_rate = _normal(rate) - self.mu * slip_rate
        turn_rate_squared = jnp.maximum(_friction_inner(rate, rate) - slip_rate**2, 0)
        slope = self.stick_weight * la.inner(self.residual, rate) + self.slide_weight * self.clearance * clearance_rate
        curvature = (
            self.stick_weight * la.inner(rate, rate)
            + self.slide_weight * clearance_rate**2
            + self.turn_weight * turn_rate_squared
        )
        return slope[..., 0, :], curvature[..., 0, :]

    def efc_force(self) -> Array:
        """Compute the force along each direction."""
        return -self.gradient() * self.scale


def is_elliptic(m: Model) -> bool:
    return m.opt.cone == mjx.ConeType.ELLIPTIC


def friction_cone(m: Model, residual: Array, weight: Array, scale: Array) -> PyramidalCone | EllipticCone:
    """Compute the cost of some contacts under the model's kind of cone."""
    if is_elliptic(m):
        return EllipticCone(residual, weight, scale)
    return PyramidalCone(residual, weight, scale)


def _normal(x: Array) -> Array:
    return part(x, 0)


def _friction_inner(a: Array, b: Array) -> Array:
    """Compute the inner product over the friction directions."""
    directions = a.shape[-2]
    return la.inner(part(a, 1, directions), part(b, 1, directions))
