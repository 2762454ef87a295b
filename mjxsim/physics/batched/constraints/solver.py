"""Newton's method for the constrained acceleration, the minimum of MuJoCo's convex cost.

Loops run while any world needs them, and a world that has finished takes steps of exactly zero.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep
from mjxsim.physics.batched.constraints import friction
from mjxsim.physics.batched.constraints.cones import Cones, fold, store
from mjxsim.physics.batched.constraints.rows import Rows
from mjxsim.physics.model import Model

_ROUNDING = 1e-6  # The part of a sum of forces that float32 cannot resolve.


class Problem(NamedTuple):
    inertia: Array  # (nv, nv, worlds)
    force: Array  # (nv, worlds): all but the constraints'.
    rows: list[Rows]
    cones: Cones | None
    blocks: Array  # How many blocks of cones are in use.


class Point(NamedTuple):
    """An acceleration and what is linear in it. The same fields hold a direction to move in."""

    qacc: Array
    inertial: Array  # M qacc - force
    rows: list[Array]  # J qacc - reference
    cones: Array  # Likewise.


def _along(rows: Rows, qacc: Array) -> Array:
    return qacc if rows.jacobian is None else la.dot(rows.jacobian, qacc[None])


def row_force(rows: Rows, error: Array) -> Array:
    return jnp.clip(-rows.weight * error, rows.low, rows.high)


def _row_stiffness(rows: Rows, error: Array) -> Array:
    force = -rows.weight * error
    return jnp.where((rows.low < force) & (force < rows.high), rows.weight, 0)


def _negligible(m: Model) -> Array:
    """A change of cost that is not worth another iteration, on MuJoCo's scale."""
    return m.tolerance * m.meaninertia * m.nv


def _flat(x: Array) -> Array:
    """Merge a block's contacts and directions."""
    return x.reshape(-1, *x.shape[2:])


@jax.named_scope("force")
def _constraint_force(m: Model, problem: Problem, point: Point) -> Array:
    total = jnp.zeros_like(point.qacc)
    for rows, error in zip(problem.rows, point.rows, strict=True):
        force = row_force(rows, error)
        total += force if rows.jacobian is None else la.dot(rows.jacobian, keep(force)[:, None], 0)
    if problem.cones is None:
        return keep(total)

    def add(total: Array, _: Array, jacobian: Array, *cone: Array) -> Array:
        return total - la.dot(_flat(jacobian), _flat(keep(friction.cone(m, *cone).gradient()))[:, None], 0)

    return fold(problem.blocks, add, total, *problem.cones._replace(error=point.cones))


@jax.named_scope("hessian")
def _hessian(m: Model, problem: Problem, point: Point) -> Array:
    total = problem.inertia
    for rows, error in zip(problem.rows, point.rows, strict=True):
        stiffness = keep(_row_stiffness(rows, error))[:, None]
        if rows.jacobian is None:
            total += column(np.eye(m.nv)) * stiffness
        else:
            total += la.dot(keep(stiffness * rows.jacobian)[:, :, None], rows.jacobian[:, None], 0)
    if problem.cones is None:
        return keep(total)

    def add(total: Array, _: Array, jacobian: Array, *cone: Array) -> Array:
        jacobian = keep(jacobian)
        weighted = keep(la.compose(keep(friction.cone(m, *cone).hessian()), jacobian))
        return total + la.dot(_flat(weighted)[:, :, None], _flat(jacobian)[:, None], 0)

    return fold(problem.blocks, add, total, *problem.cones._replace(error=point.cones))


@jax.named_scope("direction")
def _direction(problem: Problem, qacc: Array) -> Point:
    def project(blocks: Array, index: Array, jacobian: Array) -> Array:
        return store(blocks, index, la.dot(jacobian, qacc[None, None]))

    cones = problem.cones
    along = None if cones is None else fold(problem.blocks, project, jnp.zeros_like(cones.error), cones.jacobian)
    return keep(Point(qacc, la.dot(problem.inertia, qacc[None]), [_along(rows, qacc) for rows in problem.rows], along))


@jax.named_scope("line_search")
def _step_size(m: Model, problem: Problem, point: Point, direction: Point, gradient: Array, idle: Array) -> Array:
    """Where the cost's slope along the direction is zero: Newton's method, kept inside a bracket by bisection."""
    offset, gain, initial = keep([la.dot(direction.qacc, x, 0) for x in (point.inertial, direction.inertial, gradient)])

    # On a parabola, the share of the gain still to be had is the square of the share of the slope that is left.
    flat = jnp.maximum(jnp.sqrt(m.ls_tolerance) * jnp.abs(initial), _negligible(m))

    def derivatives(size: Array) -> tuple[Array, Array]:
        slope, curvature = offset + size * gain, gain
        for rows, start, rate in zip(problem.rows, point.rows, direction.rows, strict=True):
            error = start + size * rate
            slope -= la.add_up(keep(row_force(rows, error) * rate))
            curvature += la.add_up(keep(_row_stiffness(rows, error) * rate**2))
        if problem.cones is None:
            return slope, curvature

        def add(sums: tuple[Array, Array], _: Array, start: Array, rate: Array, *cone: Array) -> tuple[Array, Array]:
            terms = keep(friction.cone(m, keep(start + size * rate), *cone).along(rate))
            return sums[0] + la.add_up(terms[0]), sums[1] + la.add_up(terms[1])

        cone = (point.cones, direction.cones, problem.cones.weight, problem.cones.scale)
        return fold(problem.blocks, add, (slope, curvature), *cone)

    def refine(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        count, done, size, low, high = carry
        slope, curvature = keep(derivatives(size))
        done |= ~(jnp.abs(slope) > flat)
        low, high = jnp.where(slope < 0, size, low), jnp.where(slope < 0, high, size)
        guess = size - slope / curvature
        guess = jnp.where((low < guess) & (guess < high), guess, jnp.minimum((low + high) / 2, 2 * size))
        return count + 1, done, jnp.where(done, size, guess), low, high

    one = jnp.ones_like(offset)
    start = (0, idle | ~(initial < 0), one, 0 * one, jnp.inf * one)
    _, done, size, low, _ = jax.lax.while_loop(lambda c: (c[0] < m.opt.ls_iterations) & ~c[1].all(), refine, start)
    # If the search ran out, the last size at which the cost was still falling is a sure gain.
    return jnp.where(done | (low == 0), size, low)


def solve(m: Model, problem: Problem, guess: Array, idle: Array) -> tuple[Point, Array, Array]:
    """The minimum, the constraint force there and each world's iteration count. `cones.error` belongs to `guess`."""
    errors = [_along(rows, guess) - rows.reference for rows in problem.rows]
    cones = None if problem.cones is None else problem.cones.error
    point = keep(Point(guess, la.dot(problem.inertia, guess[None]) - problem.force, errors, cones))
    goal = _negligible(m)

    def iterate(carry: tuple[Array, Array, Point, Array]) -> tuple[Array, Array, Point, Array]:
        counts, done, point, force = carry
        gradient = point.inertial - force
        hessian = _hessian(m, problem, point)
        with jax.named_scope("factor"):
            newton = la.solve(hessian, -gradient)
        direction = _direction(problem, newton)
        size = _step_size(m, problem, point, direction, gradient, done)
        point = keep(jax.tree.map(lambda x, dx: jnp.where(done, x, x + size * dx), point, direction))
        force = jnp.where(done, force, _constraint_force(m, problem, point))
        # Half the squared gradient over the inertia estimates how much more the cost could fall.
        noise = _ROUNDING * (jnp.abs(problem.force) + jnp.abs(force))
        left = la.add_up(keep(jnp.maximum(jnp.abs(point.inertial - force) - noise, 0) ** 2 * m.dof_invweight0)) / 2
        gained = -size * la.dot(newton, gradient, 0) / 2
        counts += ~done
        return counts, done | ~(left > goal) | ~(gained > goal) | (counts >= m.opt.iterations), point, force

    start = (jnp.zeros(idle.shape, jnp.int32), idle, point, _constraint_force(m, problem, point))
    counts, _, point, force = jax.lax.while_loop(lambda carry: ~carry[1].all(), iterate, start)
    return point, force, counts
