"""The changes to a model that each engine would not notice, so that randomising them can be refused."""

from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics import substitutes
from mjxsim.physics.batched.step import uncovered
from mjxsim.physics.model import SharedModel

_Rows = dict[str, tuple[np.ndarray, str]]
_UNREAD_BY_MJX = (
    *("jnt_stiffnesspoly", "dof_dampingpoly", "tendon_stiffnesspoly", "tendon_dampingpoly"),
    *("geom_gap", "pair_gap", "geom_fluid"),
)
_LEFT_OUT = 'the engine leaves out what is zero in the MJCF; give it a value there, or use physics="mujoco"'


class Inert(NamedTuple):
    fields: tuple[str, ...]  # that are never read
    rows: _Rows  # for some fields, the rows on which a change has no effect, and why


def under_mujoco(shared: SharedModel) -> Inert:
    return Inert((), _always(shared.mj) | _of_simple_bodies(shared.mj))


def under_warp(shared: SharedModel) -> Inert:
    return Inert(_still_air(shared), under_mujoco(shared).rows | _no_gravcomp(shared.mj))


def under_mjx(shared: SharedModel) -> Inert:
    mj = shared.mj
    rows = _always(mj) | _no_gravcomp(mj)
    rows |= {name: (getattr(mj, name) == 0, _LEFT_OUT) for name in ("dof_frictionloss", "tendon_frictionloss")}
    if mjx.is_sparse(mj) and uncovered(mj):
        rows |= _of_simple_bodies(mj)
    if uncovered(mj) or mj.nhfield:
        fixed = np.isin(np.arange(mj.ngeom), substitutes.substituted(mj))
        rows["geom_size"] = (fixed | (mj.geom_dataid >= 0), "a mesh or a height field sets the size that collides")
    return Inert(_UNREAD_BY_MJX + _still_air(shared), rows)


def _always(mj: mujoco.MjModel) -> _Rows:
    free = np.isin(np.arange(mj.nbody), mj.jnt_bodyid[mj.jnt_type == mujoco.mjtJoint.mjJNT_FREE])
    poses = dict.fromkeys(("body_pos", "body_quat"), (free, "a free body's pose is in qpos, so set it at reset"))
    return poses | {"geom_size": (mj.geom_dataid >= 0, "its mesh or height field sets its size")}


def _of_simple_bodies(mj: mujoco.MjModel) -> _Rows:
    """A sparse inertia matrix has no room for the terms that these changes would add."""
    simple, remedy = mj.body_simple > 0, 'its body is compiled as simple; give that simple="false"'
    of_bodies = dict.fromkeys(("body_ipos", "body_iquat"), (simple, remedy))
    return of_bodies | dict.fromkeys(("jnt_pos", "jnt_axis"), (simple[mj.jnt_bodyid], remedy))


def _no_gravcomp(mj: mujoco.MjModel) -> _Rows:
    return {"body_gravcomp": (np.full(mj.nbody, not mj.flg_gravcomp), _LEFT_OUT)}


def _still_air(shared: SharedModel) -> tuple[str, ...]:
    return () if shared.model.opt._impl.has_fluid_params else ("opt.density", "opt.viscosity", "opt.wind")
