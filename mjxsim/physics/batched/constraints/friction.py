"""The cost of a contact as a function of its `error` (..., directions, worlds), for MuJoCo's two friction cones.

The gradient of the cost is minus the contact's force. Direction 0 is the normal.
"""

import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, part
from mjxsim.physics.model import Model


def _sides(x: Array) -> Array:
    return part(x, 1, x.shape[-2])


def _outer(x: Array) -> Array:
    return x[..., None, :] * x[..., None, :, :]


class Pyramid:
    """Each edge, the normal plus or minus a sideways direction, is a one-sided spring."""

    def __init__(self, error: Array, weight: Array, scale: Array) -> None:
        basis = np.eye(error.shape[-2])
        self.edges = np.stack([basis[0] + basis[1:], basis[0] - basis[1:]], 1).reshape(-1, len(basis))
        first_pair = column(np.arange(len(self.edges)) < 2) > 0
        present = (la.take(scale, np.arange(len(self.edges)) // 2 + 1, -2) > 0) | first_pair
        self.violation = keep(self._on_edges(error))
        self.weight = keep(jnp.where(present & (self.violation < 0), weight, 0))

    def _on_edges(self, x: Array) -> Array:
        return part(x, 0) + column(self.edges[:, 1:].sum(1)) * la.take(x, np.arange(len(self.edges)) // 2 + 1, -2)

    def gradient(self) -> Array:
        return la.total(part(self.weight * self.violation, i) * column(edge) for i, edge in enumerate(self.edges))

    def hessian(self) -> Array:
        return la.total(part(self.weight, i)[..., None, :] * _outer(column(edge)) for i, edge in enumerate(self.edges))

    def along(self, rate: Array) -> tuple[Array, Array]:
        """The cost's first and second derivatives as the error changes at this rate."""
        rate = keep(self._on_edges(rate))
        return la.dot(self.weight * rate, self.violation), la.dot(self.weight * rate, rate)

    def efc_force(self) -> Array:
        return -self.weight * self.violation


class Ellipse:
    """The cost is half the weighted squared distance from the error to the cone of errors that need no force."""

    def __init__(self, error: Array, weight: Array, scale: Array) -> None:
        self.error, self.scale, self.mu = error, scale, part(scale, 0)
        self.sideways = column(np.arange(error.shape[-2]) > 0)
        normal, square = part(error, 0), la.inner(_sides(error), _sides(error))
        self.per_slip = keep(1 / jnp.sqrt(jnp.maximum(square, la.TINY**2)))
        slip = square * self.per_slip
        self.excess = keep(normal - self.mu * slip)
        weight, sticks = jnp.where(self.excess < 0, weight, 0), self.mu * normal + slip <= 0
        self.stuck, self.sliding = keep((jnp.where(sticks, weight, 0), jnp.where(sticks, 0, weight) / (1 + self.mu**2)))
        self.bend = -self.sliding * self.excess * self.mu * self.per_slip

    def _heading(self) -> tuple[Array, Array]:
        """The unit direction of slip, and the gradient of `excess`."""
        heading = self.error * self.sideways * self.per_slip
        return heading, 1 - self.sideways - self.mu * heading

    def gradient(self) -> Array:
        return self.stuck * self.error + self.sliding * self.excess * self._heading()[1]

    def hessian(self) -> Array:
        (heading, outward), identity = keep(self._heading()), column(np.eye(len(self.sideways)))
        stuck, sliding, bend = (x[..., None, :] for x in (self.stuck, self.sliding, keep(self.bend)))
        return stuck * identity + sliding * _outer(outward) + bend * (identity * self.sideways - _outer(heading))

    def along(self, rate: Array) -> tuple[Array, Array]:
        """The cost's first and second derivatives as the error changes at this rate."""
        slipping = la.inner(_sides(self.error), _sides(rate)) * self.per_slip
        outward, swerve = part(rate, 0) - self.mu * slipping, la.inner(_sides(rate), _sides(rate)) - slipping**2
        slope = self.stuck * la.inner(self.error, rate) + self.sliding * self.excess * outward
        curvature = self.stuck * la.inner(rate, rate) + self.sliding * outward**2 + self.bend * jnp.maximum(swerve, 0)
        return slope[..., 0, :], curvature[..., 0, :]

    def efc_force(self) -> Array:
        return -self.gradient() * self.scale


def cone(m: Model, error: Array, weight: Array, scale: Array) -> Pyramid | Ellipse:
    return (Ellipse if m.opt.cone == mjx.ConeType.ELLIPTIC else Pyramid)(error, weight, scale)
