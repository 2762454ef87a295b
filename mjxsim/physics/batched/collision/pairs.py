"""Candidate pairs of geoms, and the contact parameters of their slots."""

from typing import NamedTuple

import jax
import mujoco
import numpy as np
from mujoco.mjx._src import collision_driver
from mujoco.mjx._src.collision_types import FunctionKey

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, take
from mjxsim.physics.model.shared import Model

_FIVE_FRICTIONS = (0, 0, 1, 2, 2)  # A geom's sliding, torsional and rolling friction, for a contact's directions.


class Group(NamedTuple):
    """Pairs that share a collision function. Their slots are consecutive, pair by pair."""

    key: FunctionKey  # MJX's: the geom types, mesh ids and condim.
    geoms: np.ndarray  # (pairs, 2)
    pair_ids: np.ndarray  # (pairs,): the id of the explicit <pair>, or -1.
    points: int  # Slots per pair.
    start: int  # The first slot.

    @property
    def stop(self) -> int:
        """Slot after the last."""
        return self.start + self.points * len(self.geoms)

    @property
    def first_slots(self) -> np.ndarray:
        """(pairs,)"""
        return np.arange(self.start, self.stop, self.points)


class ContactParams(NamedTuple):
    """Fields of mjx.Contact that do not change with the state; (slots, ..., worlds)."""

    includemargin: Array
    friction: Array
    solref: Array
    solreffriction: Array
    solimp: Array


def groups(m: Model) -> list[Group]:
    """List the pairs that may collide, in MJX's order."""
    if not (m.enabled("contact") and m.enabled("constraint")):
        return []
    by_key = collision_driver._geom_groups(m.shared.colliding(m.shared.model))
    found = []
    start = 0
    for key in sorted(by_key, key=lambda key: key.condim):
        table = np.array(by_key[key])
        points = collision_driver._COLLISION_FUNC[key.types].ncon
        group = Group(key, geoms=table[:, :2], pair_ids=table[:, 2], points=points, start=start)
        found.append(group)
        start = group.stop
    return found


def slot_geoms(groups: list[Group]) -> np.ndarray:
    """Compute (slots, 2): the geoms of each slot."""
    return np.concatenate([np.repeat(group.geoms, group.points, 0) for group in groups])


def contact_params(m: Model, groups: list[Group]) -> ContactParams:
    """Compute each slot's parameters: those that a <pair> states, or else its two geoms' combined."""
    pair_ids = np.concatenate([np.repeat(group.pair_ids, group.points) for group in groups])
    explicit_slots = np.flatnonzero(pair_ids >= 0)
    stated = ContactParams(
        includemargin=m.pair_margin,
        friction=m.pair_friction,
        solref=m.pair_solref,
        solreffriction=m.pair_solreffriction,
        solimp=m.pair_solimp,
    )

    def override(by_slot: Array, by_pair: Array) -> Array:
        return la.put(by_slot, explicit_slots, take(by_pair, pair_ids[explicit_slots]))

    params = jax.tree.map(override, _combine(m, slot_geoms(groups)), stated)
    return params._replace(friction=params.friction.clip(mujoco.mjMINMU))


def _combine(m: Model, geoms: np.ndarray) -> ContactParams:
    """Compute the parameters of two geoms, combined by MuJoCo's rules."""
    xp = la.array_module(m.geom_friction, m.geom_solref)
    first, second = geoms.T
    # A geom of higher priority takes both sides of every combination.
    a = np.where(m.geom_priority[first] < m.geom_priority[second], second, first)
    b = np.where(m.geom_priority[first] > m.geom_priority[second], first, second)

    friction = xp.maximum(take(m.geom_friction, a), take(m.geom_friction, b))
    solref_a = take(m.geom_solref, a)
    solref_b = take(m.geom_solref, b)
    both_standard = (solref_a[:, :1] > 0) & (solref_b[:, :1] > 0)
    return ContactParams(
        includemargin=take(m.geom_margin, first) + take(m.geom_margin, second),
        friction=take(friction, _FIVE_FRICTIONS, 1),
        solref=xp.where(both_standard, (solref_a + solref_b) / 2, xp.minimum(solref_a, solref_b)),
        solreffriction=np.zeros((len(geoms), 2, 1), np.float32),
        solimp=(take(m.geom_solimp, a) + take(m.geom_solimp, b)) / 2,
    )
