"""Output of a step: what its last substep computed, written to mjx.Data in MJX's layout."""

from typing import NamedTuple

import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array
from mjxsim.physics.batched.collision import pairs
from mjxsim.physics.batched.collision.geometry import Contacts, contact_frames
from mjxsim.physics.batched.constraints import assembly, contact
from mjxsim.physics.batched.dynamics.kinematics import Poses, dof_positions, write_poses
from mjxsim.physics.batched.plan import ContactPlan, Plan
from mjxsim.physics.model.shared import Model


class SolvedContacts(NamedTuple):
    """Contacts of a substep, and what gives their forces."""

    contacts: Contacts
    rank: Array  # See `contact.ranks`.
    residual: Array  # At the solution. This and the next two are packed as in `contact.Cones`.
    weight: Array
    scale: Array


class Report(NamedTuple):
    """What a substep computed on its way, worlds last."""

    poses: Poses
    fields: dict[str, Array]  # Of mjx.Data, by dotted path.
    row_forces: list[Array]  # For each kind of scalar constraint.
    contacts: SolvedContacts | None


def write_data(plan: Plan, data: mjx.Data, report: Report) -> mjx.Data:
    """Return batched `data` with the report's fields, and those that follow from them but that no substep needs."""
    m = plan.m
    qpos = la.worlds_last(data.qpos)
    qvel = la.worlds_last(data.qvel)
    inertia = report.fields["_impl.M"]
    fields = report.fields | {
        "qacc_smooth": la.solve(inertia, report.fields["qfrc_smooth"]),
        "ten_length": plan.tendons.from_dofs(dof_positions(m, qpos)),
        "_impl.M": _stored_inertia(m, inertia),
        "_impl.ten_velocity": plan.tendons.from_dofs(qvel),
        "_impl.ten_J": plan.tendons.jacobian,
        "_impl.actuator_moment": plan.actuators.jacobian,
    }
    efc_force = assembly.efc_force(plan.constrained, report.row_forces)
    solved = report.contacts
    if plan.contacts is not None and solved is not None:
        efc_force.append(contact.efc_force(m, solved.rank, solved.residual, solved.weight, solved.scale))
        fields |= _contact_fields(plan.contacts, solved.contacts, data._impl.contact.geom.dtype)
    if efc_force:
        fields["_impl.efc_force"] = la.join(efc_force)
    data = data.tree_replace(la.worlds_first(fields, len(data.qpos)))
    return write_poses(m, data, report.poses)


def _stored_inertia(m: Model, inertia: Array) -> Array:
    """Compute the inertia matrix as MJX stores it for this model: dense, or its nonzeros row by row."""
    if not mjx.is_sparse(m.shared.model):
        return inertia
    rows = np.repeat(np.arange(m.nv), m.M_rownnz)
    return inertia[rows, m.M_colind]


def _contact_fields(plan: ContactPlan, contacts: Contacts, id_dtype: np.dtype) -> dict[str, Array]:
    geoms = pairs.slot_geoms(plan.groups).astype(id_dtype)[..., None]
    fields = {
        "dist": contacts.dist,
        "pos": contacts.pos,
        "frame": contact_frames(contacts.normal, contacts.tangent),
        "geom": geoms,
        "geom1": geoms[:, 0],
        "geom2": geoms[:, 1],
        **plan.params._asdict(),
    }
    return {f"_impl.contact.{name}": value for name, value in fields.items()}
