"""Newton solver for the constrained acceleration, the minimum of MuJoCo's convex cost.

Loops run while any world needs them, and a world that has finished takes steps of exactly zero.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant
from mjxsim.physics.batched.constraints.contact import Cones, fold_blocks, store_block
from mjxsim.physics.batched.constraints.friction_cones import friction_cone
from mjxsim.physics.batched.constraints.rows import Rows
from mjxsim.physics.model.shared import Model

_ROUNDING = 1e-6  # The part of a sum of forces that float32 cannot resolve.


class Problem(NamedTuple):
    """Terms of the cost."""

    inertia: Array  # (nv, nv, worlds)
    qfrc_smooth: Array  # (nv, worlds)
    rows: list[Rows]
    cones: Cones | None  # None if nothing can collide.
    blocks: Array | int  # How many blocks of cones are in use.


class Point(NamedTuple):
    """Acceleration and what is linear in it. The same fields hold a search direction."""

    qacc: Array
    inertial: Array  # M qacc - qfrc_smooth
    rows: list[Array]  # The residuals, J qacc - aref.
    cones: Array | None  # Likewise.


class Solution(NamedTuple):
    """Solver's state, which in the end is its result."""

    iterations: Array  # (worlds,)
    done: Array  # (worlds,)
    point: Point
    qfrc_constraint: Array


class _LineSearch(NamedTuple):
    iteration: int
    done: Array
    alpha: Array  # The step size.
    low: Array  # The cost is still falling at this step size,
    high: Array  # and no longer at this.


class _ConeLine(NamedTuple):
    """Cones along a search direction."""

    residual: Array
    rate: Array
    weight: Array
    scale: Array


def solve(m: Model, problem: Problem, warmstart: Array, skipped: Array) -> Solution:
    """Find the minimum of the cost.

    Args:
        m: the model.
        problem: the cost. Its cones' residual must be that at `warmstart`.
        warmstart: (nv, worlds), the acceleration to start from.
        skipped: (worlds,), those to leave at the warm start.
    """
    point = Point(
        qacc=warmstart,
        inertial=la.dot(problem.inertia, warmstart[None]) - problem.qfrc_smooth,
        rows=[rows.acceleration(warmstart) - rows.aref for rows in problem.rows],
        cones=None if problem.cones is None else problem.cones.residual,
    )
    point = barrier(point)
    tolerance = _cost_tolerance(m)

    def iterate(state: Solution) -> Solution:
        gradient = state.point.inertial - state.qfrc_constraint
        hessian = _hessian(m, problem, state.point)
        with jax.named_scope("factor"):
            newton_step = la.solve(hessian, -gradient)
        direction = _search_direction(problem, newton_step)
        alpha = _line_search(m, problem, state.point, direction, gradient, state.done)

        point = barrier(jax.tree.map(lambda x, dx: jnp.where(state.done, x, x + alpha * dx), state.point, direction))
        force = jnp.where(state.done, state.qfrc_constraint, _constraint_force(m, problem, point))
        iterations = state.iterations + ~state.done  # One more in the worlds that were still working.

        # Each test is negated so that a NaN ends the loop too.
        converged = ~(_remaining_cost(m, problem, point, force) > tolerance)
        improvement = -alpha * la.dot(newton_step, gradient, 0) / 2
        stalled = ~(improvement > tolerance)
        done = state.done | converged | stalled | (iterations >= m.opt.iterations)
        return Solution(iterations, done, point, force)

    start = Solution(jnp.zeros(skipped.shape, jnp.int32), skipped, point, _constraint_force(m, problem, point))
    return jax.lax.while_loop(lambda state: ~state.done.all(), iterate, start)


def _cost_tolerance(m: Model) -> Array:
    """Compute a change of cost that is not worth another iteration, on MuJoCo's scale."""
    return m.tolerance * m.meaninertia * m.nv


def _remaining_cost(m: Model, problem: Problem, point: Point, qfrc_constraint: Array) -> Array:
    """Return an estimate of how much more the cost could fall: half the squared gradient over the inertia."""
    noise = _ROUNDING * (jnp.abs(problem.qfrc_smooth) + jnp.abs(qfrc_constraint))
    gradient = jnp.maximum(jnp.abs(point.inertial - qfrc_constraint) - noise, 0)
    return la.sum_rows(barrier(gradient**2 * m.dof_invweight0)) / 2


def _as_rows(x: Array) -> Array:
    """Compute a block with its contacts and directions on one axis."""
    return x.reshape(-1, *x.shape[2:])


@jax.named_scope("force")
def _constraint_force(m: Model, problem: Problem, point: Point) -> Array:
    """Compute J' force, (nv, worlds)."""
    total: Array = jnp.zeros_like(point.qacc)
    for rows, residual in zip(problem.rows, point.rows, strict=True):
        force = rows.force(residual)
        if rows.jacobian is None:
            total += force
        else:
            total += la.dot(rows.jacobian, barrier(force)[:, None], 0)
    if problem.cones is None or point.cones is None:
        return barrier(total)

    def add_block(total: Array, _: Array, block: Cones) -> Array:
        gradient = barrier(friction_cone(m, block.residual, block.weight, block.scale).gradient())
        return total - la.dot(_as_rows(block.jacobian), _as_rows(gradient)[:, None], 0)

    return fold_blocks(add_block, total, problem.cones._replace(residual=point.cones), problem.blocks)


@jax.named_scope("hessian")
def _hessian(m: Model, problem: Problem, point: Point) -> Array:
    """Compute M + J' D J over the active constraints, (nv, nv, worlds)."""
    total = problem.inertia
    for rows, residual in zip(problem.rows, point.rows, strict=True):
        weight = barrier(rows.active_weight(residual))[:, None]
        if rows.jacobian is None:
            total += constant(np.eye(m.nv)) * weight
        else:
            total += la.dot(barrier(weight * rows.jacobian)[:, :, None], rows.jacobian[:, None], 0)
    if problem.cones is None or point.cones is None:
        return barrier(total)

    def add_block(total: Array, _: Array, block: Cones) -> Array:
        jacobian = barrier(block.jacobian)
        cone_hessian = barrier(friction_cone(m, block.residual, block.weight, block.scale).hessian())
        weighted = barrier(la.mat_mul(cone_hessian, jacobian))
        return total + la.dot(_as_rows(weighted)[:, :, None], _as_rows(jacobian)[:, None], 0)

    return fold_blocks(add_block, total, problem.cones._replace(residual=point.cones), problem.blocks)


@jax.named_scope("direction")
def _search_direction(problem: Problem, qacc: Array) -> Point:
    """Compute the rate at which each field of a point changes as its acceleration moves along `qacc`."""

    def project_block(rates: Array, index: Array, jacobian: Array) -> Array:
        return store_block(rates, index, la.dot(jacobian, qacc[None, None]))

    cone_rates = None
    if problem.cones is not None:
        zeros: Array = jnp.zeros_like(problem.cones.residual)
        cone_rates = fold_blocks(project_block, zeros, problem.cones.jacobian, problem.blocks)
    direction = Point(
        qacc=qacc,
        inertial=la.dot(problem.inertia, qacc[None]),
        rows=[rows.acceleration(qacc) for rows in problem.rows],
        cones=cone_rates,
    )
    return barrier(direction)


@jax.named_scope("line_search")
def _line_search(m: Model, problem: Problem, point: Point, direction: Point, gradient: Array, skipped: Array) -> Array:
    """Find the step size at which the cost's slope is zero: Newton's method, kept inside a bracket by bisection."""
    inertial_slope = barrier(la.dot(direction.qacc, point.inertial, 0))
    inertial_curvature = barrier(la.dot(direction.qacc, direction.inertial, 0))
    initial_slope = barrier(la.dot(direction.qacc, gradient, 0))
    # On a parabola, the share of the gain still to be had is the square of the share of the slope that is left.
    slope_tolerance = jnp.maximum(jnp.sqrt(m.ls_tolerance) * jnp.abs(initial_slope), _cost_tolerance(m))

    def refine(search: _LineSearch) -> _LineSearch:
        alpha = search.alpha
        inertial = (inertial_slope + alpha * inertial_curvature, inertial_curvature)
        slope, curvature = barrier(_add_constraint_derivatives(m, problem, point, direction, alpha, inertial))
        done = search.done | ~(jnp.abs(slope) > slope_tolerance)
        low = jnp.where(slope < 0, alpha, search.low)
        high = jnp.where(slope < 0, search.high, alpha)
        newton = alpha - slope / curvature
        bisection = jnp.minimum((low + high) / 2, 2 * alpha)  # Until there is an upper bound, the step doubles.
        proposal = jnp.where((low < newton) & (newton < high), newton, bisection)
        return _LineSearch(search.iteration + 1, done, jnp.where(done, alpha, proposal), low, high)

    def unfinished(search: _LineSearch) -> Array | np.bool_:
        return (search.iteration < m.opt.ls_iterations) & ~search.done.all()

    ones = jnp.ones_like(inertial_slope)
    start = _LineSearch(iteration=0, done=skipped | ~(initial_slope < 0), alpha=ones, low=0 * ones, high=jnp.inf * ones)
    end = jax.lax.while_loop(unfinished, refine, start)
    # If the search ran out, the last size at which the cost was still falling is a sure gain.
    return jnp.where(end.done | (end.low == 0), end.alpha, end.low)


def _add_constraint_derivatives(
    m: Model, problem: Problem, point: Point, direction: Point, alpha: Array, derivatives: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Add to `derivatives`, a slope and a curvature, those of the constraints' cost at `point + alpha * direction`."""
    slope, curvature = derivatives
    for rows, start, rate in zip(problem.rows, point.rows, direction.rows, strict=True):
        residual = start + alpha * rate
        slope -= la.sum_rows(barrier(rows.force(residual) * rate))
        curvature += la.sum_rows(barrier(rows.active_weight(residual) * rate**2))
    if problem.cones is None or point.cones is None or direction.cones is None:
        return slope, curvature

    def add_block(sums: tuple[Array, Array], _: Array, block: _ConeLine) -> tuple[Array, Array]:
        slope, curvature = sums
        cone = friction_cone(m, barrier(block.residual + alpha * block.rate), block.weight, block.scale)
        slopes, curvatures = barrier(cone.slope_and_curvature(block.rate))
        return slope + la.sum_rows(slopes), curvature + la.sum_rows(curvatures)

    line = _ConeLine(point.cones, direction.cones, problem.cones.weight, problem.cones.scale)
    return fold_blocks(add_block, (slope, curvature), line, problem.blocks)
