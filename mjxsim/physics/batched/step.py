"""MuJoCo's step for many worlds at once, written so that every loop is vectorised across worlds.

Start at `substep`, which lists the stages. Names follow MuJoCo's, and every array has the worlds on its last axis.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mjxsim.physics import algebra as la
from mjxsim.physics import substeps
from mjxsim.physics.algebra import Array, barrier
from mjxsim.physics.batched.chunks import in_chunks
from mjxsim.physics.batched.collision.driver import collide
from mjxsim.physics.batched.constraints import assembly, contact, rows, solver
from mjxsim.physics.batched.constraints.contact import Cones
from mjxsim.physics.batched.dynamics import integrate, rigid_body
from mjxsim.physics.batched.dynamics.actuation import Actuation, actuate, actuator_force
from mjxsim.physics.batched.dynamics.kinematics import Poses, kinematics
from mjxsim.physics.batched.dynamics.passive import passive_force
from mjxsim.physics.batched.dynamics.rigid_body import Velocities
from mjxsim.physics.batched.output import Report, SolvedContacts, write_data
from mjxsim.physics.batched.plan import Plan, make_plan
from mjxsim.physics.model.shared import Model, SharedModel, replaced_fields
from mjxsim.physics.sensors import sense
from mjxsim.physics.state import State
from mjxsim.physics.substeps import Motion


class SmoothForces(NamedTuple):
    """Joint-space forces other than the constraints': mjx.Data's fields of the same names, (nv, worlds)."""

    qfrc_smooth: Array  # Their sum, with the applied forces.
    qfrc_bias: Array
    qfrc_gravcomp: Array
    qfrc_passive: Array
    qfrc_actuator: Array


def advance(shared: SharedModel, count: int, state: State) -> State:
    """Compute the state after `count` substeps, with the poses, contacts, forces and sensors that belong to it."""

    def advance_chunk(before: State) -> tuple[dict[str, jax.Array], jax.Array, jax.Array]:
        plan = make_plan(Model(shared, before._leaves), before.data)
        buffer = None
        if plan.contacts is not None:
            buffer = contact.allocate(plan.m, plan.contacts.materials, like=before.data.time)
        after, report = substeps.run(shared, functools.partial(substep, plan), count, before, buffer)
        data = write_data(plan, after.data, report)
        return replaced_fields(before.data, data), after.diverged, after._remainder

    changed, diverged, remainder = in_chunks(advance_chunk, state)
    data = state.data.tree_replace(changed)
    if shared.mj.nsensor:
        data = shared.each_world(sense, state._leaves, data)
    return State(data, diverged, state.overflow, state._leaves, remainder)


def substep(plan: Plan, motion: Motion, diverged: Array, cones: Cones | None) -> tuple[Motion, Cones | None, Report]:
    """Take one timestep, as `mj_step` takes it.

    Args:
        plan: the model, the inputs and what follows from them alone.
        motion: the state to start from.
        diverged: (worlds,), those that the solver need not work on.
        cones: the buffer for contact constraints, or None if nothing can collide.

    Returns:
        The next state, the buffer, and a report on the state that was given.
    """
    m = plan.m
    inputs = plan.inputs
    warmstart = la.times_mask(motion.qacc_warmstart, m.enabled("warmstart"))

    with jax.named_scope("kinematics"):
        poses = kinematics(m, motion.qpos, inputs.mocap_pos, inputs.mocap_quat)

    with jax.named_scope("inertia"):
        cinert = rigid_body.body_inertia(m, poses)
        inertia = rigid_body.inertia_matrix(m, poses, cinert) + rigid_body.tendon_armature(m, plan.tendons)

    with jax.named_scope("forces"):
        velocities = rigid_body.velocities(m, poses, motion.qvel)
        actuation = actuate(m, plan.actuators, motion, inputs.ctrl)
        forces = _smooth_forces(plan, motion, poses, cinert, velocities, actuation)

    with jax.named_scope("rows"):
        world_cdof = rows.world_cdof(m, poses)
        efc = assembly.make_rows(
            m, plan.constrained, plan.tendons, motion, poses, world_cdof, velocities, inputs.eq_active
        )

    blocks: Array | int = 0
    if plan.contacts is not None and cones is not None:
        materials = plan.contacts.materials
        with jax.named_scope("collision"):
            contacts = collide(m, plan.contacts.groups, plan.contacts.params.includemargin, poses)
        with jax.named_scope("cones"):
            rank = contact.ranks(contacts, materials)
            cones, blocks = contact.pack(cones, contacts, materials, rank, world_cdof, motion.qvel, warmstart)

    with jax.named_scope("solver"):
        problem = solver.Problem(inertia, forces.qfrc_smooth, efc, cones, blocks)
        solution = solver.solve(m, problem, warmstart, diverged)
        qacc = solution.point.qacc

    with jax.named_scope("integrate"):
        damping = integrate.implicit_damping(m, plan.tendons, plan.actuators, actuation, forces.qfrc_actuator)
        damped_qacc = integrate.implicit_acceleration(m, damping, poses, inertia, motion.qvel, qacc)
        moved = integrate.integrate(m, motion, actuation.act_dot, damped_qacc, warmstart=qacc)

    fields = forces._asdict() | {
        "qacc": qacc,
        "qfrc_constraint": solution.qfrc_constraint,
        "cvel": velocities.cvel,
        "cdof_dot": velocities.cdof_dot,
        "act_dot": actuation.act_dot,
        "actuator_length": actuation.length,
        "actuator_force": actuation.force,
        "_impl.actuator_velocity": actuation.velocity,
        "_impl.cinert": cinert,
        "_impl.M": inertia,
        "_impl.solver_niter": solution.iterations,
    }
    row_forces = [kind.force(residual) for kind, residual in zip(efc, solution.point.rows, strict=True)]
    solved = None
    if cones is not None and solution.point.cones is not None:
        solved = SolvedContacts(contacts, rank, solution.point.cones, cones.weight, cones.scale)
    return moved, cones, Report(poses, fields, row_forces, solved)


def _smooth_forces(
    plan: Plan, motion: Motion, poses: Poses, cinert: Array, velocities: Velocities, actuation: Actuation
) -> SmoothForces:
    m = plan.m
    bias = rigid_body.bias_force(m, poses, cinert, velocities)
    gravcomp = rigid_body.gravity_compensation(m, poses)
    passive = passive_force(m, plan.tendons, motion, gravcomp)
    actuator = actuator_force(m, plan.actuators, actuation.force, gravcomp)
    applied = jax.lax.cond(
        plan.any_xfrc_applied,
        lambda: rigid_body.applied_force(m, poses, plan.inputs.xfrc_applied),
        lambda: jnp.zeros_like(bias),
    )
    return SmoothForces(
        qfrc_smooth=barrier(passive - bias + actuator + applied + plan.inputs.qfrc_applied),
        qfrc_bias=bias,
        qfrc_gravcomp=gravcomp,
        qfrc_passive=passive,
        qfrc_actuator=actuator,
    )
