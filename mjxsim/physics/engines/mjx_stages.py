"""Step made of MJX's own stages under vmap. It takes every model that MJX takes."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import substeps
from mjxsim.physics.algebra import Array
from mjxsim.physics.batched.dynamics.kinematics import refresh_poses
from mjxsim.physics.model.geom_pairs import immovable_geoms
from mjxsim.physics.model.shared import Model, SharedModel, within_one_branch
from mjxsim.physics.sensors import sense
from mjxsim.physics.state import State
from mjxsim.physics.substeps import Motion

_STAGES_TO_COLLISION = (mjx.com_pos, mjx.tendon, mjx.crb, mjx.tendon_armature, mjx.factor_m, mjx.collision)
_STAGES_AFTER_COLLISION = (mjx.transmission, mjx.fwd_velocity, mjx.fwd_actuation, mjx.fwd_acceleration)
_ROUNDING = 1e-5  # relative; forces that were scaled down to their tendon's limit add up to it no better


def advance(shared: SharedModel, count: int, state: State) -> State:
    """Take `count` substeps in every world."""
    m = Model(shared, state._leaves)

    def each_world(stage: Callable[[mjx.Model, mjx.Data], mjx.Data], data: mjx.Data) -> mjx.Data:
        return shared.each_world(lambda model, data: stage(shared.colliding(model), data), m.leaves, data)

    def substep(motion: Motion, diverged: Array, scratch: None) -> tuple[Motion, None, mjx.Data]:
        posed = refresh_poses(m, motion.into(state.data))
        solved = each_world(functools.partial(_forward, immovable_geoms(shared.mj)), posed)
        integrated = each_world(functools.partial(_integrate, m), solved)
        return Motion.of(integrated, state._remainder), None, solved

    after, data = substeps.run(shared, substep, count, state)
    return dataclasses.replace(after, data=shared.each_world(sense, m.leaves, data))


def _forward(immovable: np.ndarray, model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Run mjx.forward without sensors, for data whose poses are current."""
    for stage in (*_STAGES_TO_COLLISION, functools.partial(_make_constraint, immovable), *_STAGES_AFTER_COLLISION):
        data = jax.lax.optimization_barrier(stage(model, data))
    if not data._impl.nefc:
        return data.replace(qacc=data.qacc_smooth)
    return mjx.solve(model, data)


def _make_constraint(immovable: np.ndarray, model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Run mjx.make_constraint, leaving out the contacts that no joint could resolve."""
    contact = data._impl.contact
    if not data._impl.ncon:
        return mjx.make_constraint(model, data)
    dist = jnp.where(jnp.asarray(immovable)[contact.geom].all(1), contact.includemargin, contact.dist)
    data = mjx.make_constraint(model, data.tree_replace({"_impl.contact.dist": dist}))
    return data.tree_replace({"_impl.contact.dist": contact.dist})


def _integrate(m: Model, model: mjx.Model, data: mjx.Data) -> mjx.Data:
    if model.opt.integrator == mjx.IntegratorType.EULER:
        return mjx.euler(model, data)
    if model.opt.integrator == mjx.IntegratorType.RK4:
        return mjx.rungekutta4(model, data)
    return _integrate_implicitly(m, model, data)


def _integrate_implicitly(m: Model, model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Integrate by implicitfast, as C MuJoCo does.

    mjx.implicit takes every velocity term as implicit. C MuJoCo leaves out those of forces at their limit, and those
    that span branches of a tree, so their coefficients are zeroed here.
    """
    tendon_in_branch, actuator_in_branch = within_one_branch(m)
    actuator_clamped = model.actuator_forcelimited & _at_limit(data.actuator_force, model.actuator_forcerange)
    actuator_clamped |= _on_clamped_tendon(model, data)
    joint = model.dof_jntid
    dof_clamped = model.jnt_actfrclimited[joint] & _at_limit(data.qfrc_actuator, model.jnt_actfrcrange[joint])
    is_implicit = (actuator_in_branch & ~actuator_clamped)[:, None]
    model = model.replace(
        actuator_gainprm=jnp.where(is_implicit, model.actuator_gainprm, 0),
        actuator_biasprm=jnp.where(is_implicit, model.actuator_biasprm, 0),
        tendon_damping=jnp.where(tendon_in_branch, model.tendon_damping, 0),
    )
    moment = jnp.where(dof_clamped, 0, data._impl.actuator_moment)
    return mjx.implicit(model, data.tree_replace({"_impl.actuator_moment": moment}))


def _on_clamped_tendon(model: mjx.Model, data: mjx.Data) -> jax.Array:
    """Return (nu,) which actuators pull a tendon whose total force is at its limit."""
    on_tendon = model.actuator_trntype == mjx.TrnType.TENDON
    pulls = on_tendon & (model.actuator_trnid[:, 0] == np.arange(model.ntendon)[:, None])
    total = jnp.where(pulls, data.actuator_force, 0).sum(1)
    clamped = model.tendon_actfrclimited & _at_limit(total * (1 + _ROUNDING), model.tendon_actfrcrange)
    return (pulls & clamped[:, None]).any(0)


def _at_limit(force: jax.Array, limits: jax.Array) -> jax.Array:
    return (force <= limits[:, 0]) | (force >= limits[:, 1])
