"""Assembly of a model's scalar constraints, kind by kind, in the order of mjx.Data's efc arrays."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, take
from mjxsim.physics.batched.constraints import equality, limits
from mjxsim.physics.batched.constraints.rows import Rows
from mjxsim.physics.batched.dynamics.kinematics import BALL, Poses
from mjxsim.physics.batched.dynamics.rigid_body import Velocities
from mjxsim.physics.batched.dynamics.transmission import Transmission
from mjxsim.physics.model.shared import Model
from mjxsim.physics.substeps import Motion


class Constrained(NamedTuple):
    """Ids of what has each kind of scalar constraint. A kind that is disabled has none."""

    equalities: np.ndarray
    friction_dofs: np.ndarray
    friction_tendons: np.ndarray
    limited_balls: np.ndarray
    limited_dofs: np.ndarray
    limited_tendons: np.ndarray


def constrained(m: Model) -> Constrained:
    def ids(flag: str, present: np.ndarray) -> np.ndarray:
        if m.enabled("constraint") and m.enabled(flag):
            return np.flatnonzero(present)
        return np.empty(0, int)

    mj = m.shared.mj
    return Constrained(
        equalities=ids("equality", np.ones(mj.neq, bool)),
        friction_dofs=ids("frictionloss", mj.dof_frictionloss != 0),
        friction_tendons=ids("frictionloss", mj.tendon_frictionloss != 0),
        limited_balls=ids("limit", m.jnt_limited & (m.jnt_type == BALL)),
        limited_dofs=m.jnt_dofadr[ids("limit", m.jnt_limited & (m.jnt_type != BALL))],
        limited_tendons=ids("limit", m.tendon_limited),
    )


def make_rows(
    m: Model,
    ids: Constrained,
    tendons: Transmission,
    motion: Motion,
    poses: Poses,
    world_cdof: Array,
    velocities: Velocities,
    eq_active: Array,
) -> list[Rows]:
    """Make the rows of each kind that the model has: `mj_makeConstraint` without the contacts."""
    kinds = []
    if ids.equalities.size:
        parts = equality.connects_and_welds(m, poses, world_cdof, velocities, motion.qvel, eq_active)
        parts += equality.joint_and_tendon_couplings(m, tendons, motion.qpos, motion.qvel, eq_active)
        kinds.append(jax.tree.map(lambda *arrays: la.join(barrier(arrays)), *parts))
    if ids.friction_dofs.size:
        kinds.append(limits.dof_friction(m, motion.qvel))
    if ids.friction_tendons.size:
        kinds.append(limits.tendon_friction(m, tendons, ids.friction_tendons, motion.qvel))
    if ids.limited_balls.size:
        kinds.append(limits.ball_limits(m, ids.limited_balls, motion.qpos, motion.qvel))
    if ids.limited_dofs.size:
        kinds.append(limits.joint_limits(m, motion.qpos, motion.qvel))
    if ids.limited_tendons.size:
        kinds.append(limits.tendon_limits(m, tendons, ids.limited_tendons, motion.qpos, motion.qvel))
    return barrier(kinds)


def efc_force(ids: Constrained, row_forces: list[Array]) -> list[Array]:
    """Compute the parts of mjx.Data's efc_force, from the forces of the kinds that `make_rows` gave.

    MJX has rows only for the dofs that need them, and counts a limit's force as positive.
    """
    forces = iter(row_forces)
    parts = []
    if ids.equalities.size:
        parts.append(next(forces))
    if ids.friction_dofs.size:
        parts.append(take(next(forces), ids.friction_dofs))
    if ids.friction_tendons.size:
        parts.append(next(forces))
    if ids.limited_balls.size:
        parts.append(jnp.abs(next(forces)))
    if ids.limited_dofs.size:
        parts.append(jnp.abs(take(next(forces), ids.limited_dofs)))
    if ids.limited_tendons.size:
        parts.append(jnp.abs(next(forces)))
    return parts
