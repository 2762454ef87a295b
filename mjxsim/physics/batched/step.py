"""MuJoCo's step for many worlds at once, written so that every loop is vectorised across worlds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics import substeps
from mjxsim.physics.algebra import Array, column, keep, take
from mjxsim.physics.batched import collision
from mjxsim.physics.batched.chunks import in_chunks
from mjxsim.physics.batched.constraints import cones, equality, rows, solver
from mjxsim.physics.batched.dynamics import forces, integrate
from mjxsim.physics.batched.dynamics import rigid_body as dynamics
from mjxsim.physics.batched.dynamics.kinematics import BALL, FREE, Poses, kinematics, write_poses
from mjxsim.physics.model import Model, SharedModel, changes
from mjxsim.physics.sensors import sense
from mjxsim.physics.state import State
from mjxsim.physics.substeps import Motion

_HELD = ("ctrl", "qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat")


def uncovered(mj: mujoco.MjModel) -> list[str]:
    """What the model has that these stages do not implement. If there is any, MJX's own stages step it."""
    option, on_joint = mj.opt, mj.actuator_trntype != mjx.TrnType.TENDON
    numerics = {mj.numeric(i).name for i in range(mj.nnumeric)}
    muscles = (mj.actuator_dyntype == mjx.DynType.MUSCLE) | (mj.actuator_gaintype == mjx.GainType.MUSCLE)
    present = {
        "having no joints": mj.nv == 0,
        "a solver other than Newton": option.solver != mjx.SolverType.NEWTON,
        "the RK4 integrator": option.integrator == mjx.IntegratorType.RK4,
        "fluid forces": option.density or option.viscosity,
        "fricmix or solmix": option.fricmix or option.solmix,
        "max_geom_pairs or max_contact_points": {"max_geom_pairs", "max_contact_points"} & numerics,
        "disabled actuation": option.disableflags & mjx.DisableBit.ACTUATION,
        "spatial tendons": (mj.wrap_type != int(mujoco.mjtWrap.mjWRAP_JOINT)).any(),
        "tendon force limits": mj.tendon_actfrclimited.any(),
        "actuators on sites, ball joints or free joints": (mj.actuator_trntype == mjx.TrnType.SITE).any()
        or np.isin(mj.jnt_type[mj.actuator_trnid[on_joint, 0]], (FREE, BALL)).any(),
        "muscles": (muscles | (mj.actuator_biastype == mjx.BiasType.MUSCLE)).any(),
    }
    return [name for name, there in present.items() if there]


class Report(NamedTuple):
    """What a substep found on its way, for filling in mjx.Data afterwards."""

    poses: Poses
    fields: dict[str, Array]  # Of mjx.Data, by dotted path.
    row_forces: list[Array]
    contacts: Any


class Pipeline:
    """One model's substep. The constructor works out everything that stays the same between substeps."""

    def __init__(self, m: Model, data: mjx.Data) -> None:
        self.m, self.held = m, la.worlds_last({name: getattr(data, name) for name in _HELD})
        self.pushed = (data.xfrc_applied != 0).any()
        self.tendon = forces.tendons(m)
        self.drive = forces.transmissions(m, self.tendon)
        self.pairs, self.room = collision.groups(m), None
        if self.pairs:
            self.geoms = collision.slot_geoms(self.pairs)
            self.surface = collision.surfaces(m, self.pairs)
            self.material = cones.materials(m, self.geoms, self.surface)
            self.room = cones.storage(m, self.material, data.time)
        rubs, stops = (m.enabled("constraint") and m.enabled(flag) for flag in ("frictionloss", "limit"))
        self.rough_dofs = np.flatnonzero(m.shared.mj.dof_frictionloss * rubs)
        self.rough_tendons = np.flatnonzero(m.shared.mj.tendon_frictionloss * rubs)
        self.limited_balls = np.flatnonzero(m.jnt_limited & stops & (m.jnt_type == BALL))
        self.limited_dofs = m.jnt_dofadr[m.jnt_limited & stops & (m.jnt_type != BALL)]
        self.limited_tendons = np.flatnonzero(m.tendon_limited & stops)

    def substep(self, motion: Motion, idle: Array, room: Any) -> tuple[Motion, Any, Report]:
        m, held, qpos, qvel = self.m, self.held, motion.qpos, motion.qvel
        guess = motion.qacc_warmstart * m.enabled("warmstart")
        with jax.named_scope("kinematics"):
            poses = kinematics(m, qpos, held["mocap_pos"], held["mocap_quat"])
        with jax.named_scope("inertia"):
            cinert = dynamics.body_inertia(m, poses)
            inertia = dynamics.inertia_matrix(m, poses, cinert) + self._tendon_armature()
        with jax.named_scope("forces"):
            moving = dynamics.velocities(m, poses, qvel)
            actuation = forces.actuate(m, self.drive, qpos, qvel, motion.act, held["ctrl"])
            found = self._smooth_forces(motion, poses, cinert, moving, actuation)
        with jax.named_scope("rows"):
            axes = rows.world_axes(m, poses)
            scalars = keep(self._rows(motion, poses, axes, moving))
        packed, blocks = None, None
        if self.pairs:
            with jax.named_scope("collision"):
                contacts = collision.collide(m, self.pairs, self.surface.includemargin, poses)
            with jax.named_scope("cones"):
                rank = cones.ranks(contacts, self.material)
                packed, blocks = cones.pack(room, contacts, self.material, rank, axes, qvel, guess)
        with jax.named_scope("solver"):
            problem = solver.Problem(inertia, found["qfrc_smooth"], scalars, packed, blocks)
            point, force, iterations = solver.solve(m, problem, guess, idle)
        with jax.named_scope("integrate"):
            damping = integrate.damping(m, self.tendon, self.drive, actuation, found["qfrc_actuator"])
            qacc = integrate.implicit_acceleration(m, damping, poses, inertia, qvel, point.qacc)
            moved = integrate.integrate(m, motion, actuation.act_dot, qacc, point.qacc)

        found |= {"qacc": point.qacc, "qfrc_constraint": force, "cvel": moving.cvel, "cdof_dot": moving.cdof_dot}
        found |= {"_impl.cinert": cinert, "_impl.M": inertia, "_impl.solver_niter": iterations}
        touching = packed and (contacts, rank, point.cones, packed.weight, packed.scale)
        return moved, packed, Report(poses, found, list(map(solver.row_force, scalars, point.rows)), touching)

    def _tendon_armature(self) -> Array:
        armature = self.m.tendon_armature
        return 0 if la.is_zero(armature) else self.tendon.outer(armature) * column(dynamics.coupled(self.m))

    def _smooth_forces(
        self, motion: Motion, poses: Poses, cinert: Array, moving: dynamics.Velocities, actuation: forces.Actuation
    ) -> dict[str, Array]:
        m, held = self.m, self.held
        bias, gravcomp = dynamics.bias_force(m, poses, cinert, moving), dynamics.gravity_compensation(m, poses)
        passive = forces.passive_force(m, self.tendon, motion.qpos, motion.qvel)
        passive += gravcomp * column(m.jnt_actgravcomp[m.dof_jntid] == 0)
        driven = forces.actuator_force(m, self.drive, actuation.force, gravcomp)
        applied = jax.lax.cond(
            self.pushed, lambda: dynamics.applied_force(m, poses, held["xfrc_applied"]), lambda: jnp.zeros_like(bias)
        )
        return {
            "qfrc_smooth": keep(passive - bias + driven + applied + held["qfrc_applied"]),
            "qfrc_bias": bias,
            "qfrc_gravcomp": gravcomp,
            "qfrc_passive": passive,
            "qfrc_actuator": driven,
            "actuator_length": actuation.length,
            "actuator_force": actuation.force,
            "act_dot": actuation.act_dot,
            "_impl.actuator_velocity": actuation.velocity,
        }

    def _rows(self, motion: Motion, poses: Poses, axes: Array, moving: dynamics.Velocities) -> list[rows.Rows]:
        """In the order of mjx.Data's efc arrays."""
        m, active, qpos, qvel = self.m, self.held["eq_active"], motion.qpos, motion.qvel
        found = []
        if m.neq and m.enabled("constraint") and m.enabled("equality"):
            ties = equality.ties(m, poses, axes, moving, qvel, active)
            ties += equality.couplings(m, self.tendon, qpos, qvel, active)
            found.append(jax.tree.map(lambda *x: la.join(keep(x)), *ties))
        if self.rough_dofs.size:
            found.append(rows.dof_friction(m, qvel))
        if self.rough_tendons.size:
            found.append(rows.tendon_friction(m, self.tendon, self.rough_tendons, qvel))
        if self.limited_balls.size:
            found.append(rows.ball_limits(m, self.limited_balls, qpos, qvel))
        if self.limited_dofs.size:
            found.append(rows.joint_limits(m, qpos, qvel))
        if self.limited_tendons.size:
            found.append(rows.tendon_limits(m, self.tendon, self.limited_tendons, qpos, qvel))
        return found

    def _efc_force(self, row_forces: list[Array]) -> list[Array]:
        """MJX has rows only for the dofs that need them, and counts a limit's force as positive."""
        found = []
        if self.limited_tendons.size:
            found.append(jnp.abs(row_forces.pop()))
        if self.limited_dofs.size:
            found.append(jnp.abs(take(row_forces.pop(), self.limited_dofs)))
        if self.limited_balls.size:
            found.append(jnp.abs(row_forces.pop()))
        if self.rough_tendons.size:
            found.append(row_forces.pop())
        if self.rough_dofs.size:
            found.append(take(row_forces.pop(), self.rough_dofs))
        return row_forces + found[::-1]

    def write(self, data: mjx.Data, report: Report) -> mjx.Data:
        m, found = self.m, dict(report.fields)
        qpos, qvel = la.worlds_last((data.qpos, data.qvel))
        found["qacc_smooth"] = la.solve(found["_impl.M"], found["qfrc_smooth"])
        if mjx.is_sparse(m.shared.model):
            found["_impl.M"] = found["_impl.M"][np.repeat(np.arange(m.nv), m.M_rownnz), m.M_colind]
        found["ten_length"] = self.tendon.along(forces.scalar_positions(m, qpos))
        found["_impl.ten_velocity"] = self.tendon.along(qvel)
        found["_impl.ten_J"], found["_impl.actuator_moment"] = self.tendon.jacobian, self.drive.jacobian
        efc_force = self._efc_force(list(report.row_forces))
        if self.pairs:
            contacts, *solved = report.contacts
            efc_force.append(cones.efc_force(m, *solved))
            geoms = self.geoms.astype(data._impl.contact.geom.dtype)[..., None]
            contact = {"dist": contacts.dist, "pos": contacts.pos, "frame": collision.frames(*contacts[2:])}
            contact |= {"geom": geoms, "geom1": geoms[:, 0], "geom2": geoms[:, 1], **self.surface._asdict()}
            found |= {f"_impl.contact.{name}": value for name, value in contact.items()}
        if efc_force:
            found["_impl.efc_force"] = la.join(efc_force)
        return write_poses(m, data.tree_replace(la.worlds_first(found, len(data.qpos))), report.poses)


def advance(shared: SharedModel, count: int, state: State) -> State:
    def one_chunk(before: State) -> tuple[dict[str, Array], Array, Array]:
        pipeline = Pipeline(Model(shared, before._leaves), before.data)
        after, report = substeps.run(shared, pipeline.substep, count, before, pipeline.room)
        return changes(before.data, pipeline.write(after.data, report)), after.diverged, after._remainder

    found, diverged, remainder = in_chunks(one_chunk, state)
    data = state.data.tree_replace(found)
    if shared.mj.nsensor:
        data = shared.each_world(sense, state._leaves, data)
    return State(data, diverged, state.overflow, state._leaves, remainder)
