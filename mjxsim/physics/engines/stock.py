"""A step made of MJX's own stages under vmap. It takes every model that MJX takes."""

import dataclasses
import functools
from collections.abc import Callable

import jax
from mujoco import mjx

from mjxsim.physics import substeps
from mjxsim.physics.algebra import Array
from mjxsim.physics.batched.dynamics.kinematics import refresh_poses
from mjxsim.physics.model import Model, SharedModel, within_one_branch
from mjxsim.physics.sensors import sense
from mjxsim.physics.state import State
from mjxsim.physics.substeps import Motion

_POSITION = (mjx.tendon, mjx.crb, mjx.tendon_armature, mjx.factor_m, mjx.collision, mjx.make_constraint)
_FORCES = (mjx.transmission, mjx.fwd_velocity, mjx.fwd_actuation, mjx.fwd_acceleration)


def _forward(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """mjx.forward without sensors, for data whose poses are current."""
    for stage in (mjx.com_pos, *_POSITION, *_FORCES):
        data = jax.lax.optimization_barrier(stage(model, data))
    return mjx.solve(model, data) if data._impl.nefc else data.replace(qacc=data.qacc_smooth)


def _at_bound(force: Array, bounds: Array) -> Array:
    return (force <= bounds[:, 0]) | (force >= bounds[:, 1])


def _integrate(m: Model, model: mjx.Model, data: mjx.Data) -> mjx.Data:
    if model.opt.integrator == mjx.IntegratorType.EULER:
        return mjx.euler(model, data)
    if model.opt.integrator == mjx.IntegratorType.RK4:
        return mjx.rungekutta4(model, data)
    # mjx.implicit takes every velocity term as implicit. C MuJoCo leaves out those of forces at their limit,
    # and those that span branches, so hide their coefficients.
    tendons, actuators = within_one_branch(m)
    clamped = model.actuator_forcelimited & _at_bound(data.actuator_force, model.actuator_forcerange)
    joint = model.dof_jntid
    maxed = model.jnt_actfrclimited[joint] & _at_bound(data.qfrc_actuator, model.jnt_actfrcrange[joint])
    counted = (actuators & ~clamped)[:, None]
    model = model.replace(
        actuator_gainprm=model.actuator_gainprm * counted,
        actuator_biasprm=model.actuator_biasprm * counted,
        tendon_damping=model.tendon_damping * tendons,
    )
    return mjx.implicit(model, data.tree_replace({"_impl.actuator_moment": data._impl.actuator_moment * ~maxed}))


def advance(shared: SharedModel, count: int, state: State) -> State:
    m = Model(shared, state._leaves)

    def each_world(stage: Callable[[mjx.Model, mjx.Data], mjx.Data], data: mjx.Data) -> mjx.Data:
        return shared.each_world(lambda model, data: stage(shared.colliding(model), data), m.leaves, data)

    def substep(motion: Motion, idle: Array, scratch: None) -> tuple[Motion, None, mjx.Data]:
        now = each_world(_forward, refresh_poses(m, motion.into(state.data)))
        after = each_world(functools.partial(_integrate, m), now)
        return Motion.of(after, state._remainder), None, now

    after, data = substeps.run(shared, substep, count, state)
    return dataclasses.replace(after, data=shared.each_world(sense, m.leaves, data))
