"""Plan of a step: everything that its substeps share, worked out once before them."""

from typing import NamedTuple

from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array
from mjxsim.physics.batched.collision import pairs
from mjxsim.physics.batched.constraints import assembly, contact
from mjxsim.physics.batched.dynamics import transmission
from mjxsim.physics.batched.dynamics.transmission import Transmission
from mjxsim.physics.model.shared import Model


class Inputs(NamedTuple):
    """Fields of mjx.Data that a user sets and that are held for the whole step, worlds last."""

    ctrl: Array
    qfrc_applied: Array
    xfrc_applied: Array
    eq_active: Array
    mocap_pos: Array
    mocap_quat: Array


class ContactPlan(NamedTuple):
    """Candidate contacts and their parameters."""

    groups: list[pairs.Group]
    params: pairs.ContactParams
    materials: contact.Materials


class Plan(NamedTuple):
    """What stays the same from one substep to the next."""

    m: Model
    inputs: Inputs
    any_xfrc_applied: Array  # Whether any body of any world has one.
    tendons: Transmission
    actuators: Transmission
    constrained: assembly.Constrained
    contacts: ContactPlan | None  # None if nothing can collide.


def make_plan(m: Model, data: mjx.Data) -> Plan:
    """Make the plan for stepping batched `data`."""
    inputs = Inputs(**{name: getattr(data, name) for name in Inputs._fields})
    tendons = transmission.fixed_tendons(m)
    return Plan(
        m=m,
        inputs=la.worlds_last(inputs),
        any_xfrc_applied=(data.xfrc_applied != 0).any(),
        tendons=tendons,
        actuators=transmission.actuators(m, tendons),
        constrained=assembly.constrained(m),
        contacts=_contact_plan(m),
    )


def _contact_plan(m: Model) -> ContactPlan | None:
    groups = pairs.groups(m)
    if not groups:
        return None
    params = pairs.contact_params(m, groups)
    return ContactPlan(groups, params, contact.materials(m, pairs.slot_geoms(groups), params))
