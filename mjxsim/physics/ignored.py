"""Model fields, and rows of fields, that an engine ignores. Randomising one would do nothing, so it is refused.

Each engine's `ignored_changes` is put together from the parts here.
"""

from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics import substitutes
from mjxsim.physics.model import SharedModel

ZERO_IN_MJCF = 'the engine leaves out what is zero in the MJCF; give it a value there, or use physics="mujoco"'
_UNREAD_BY_MJX = (
    "jnt_stiffnesspoly",
    "dof_dampingpoly",
    "tendon_stiffnesspoly",
    "tendon_dampingpoly",
    "geom_gap",
    "pair_gap",
    "geom_fluid",
)


class IgnoredRows(NamedTuple):
    """The rows of one model field on which a change has no effect."""

    mask: np.ndarray  # (rows,) bool
    reason: str  # for the user, with a remedy if there is one


class IgnoredChanges(NamedTuple):
    """The changes to one model that one engine would not notice. Fields are named by dotted path."""

    fields: tuple[str, ...]  # that are never read
    rows: dict[str, IgnoredRows]  # of fields that are otherwise read


def by_mjx(shared: SharedModel, on_mjx_stages: bool) -> IgnoredChanges:
    """All that the engines in JAX ignore, on MJX's own stages or on ours."""
    mj = shared.mj
    rows = in_every_engine(mj) | absent_gravity_compensation(mj)
    for name in ("dof_frictionloss", "tendon_frictionloss"):
        rows[name] = IgnoredRows(getattr(mj, name) == 0, ZERO_IN_MJCF)
    if on_mjx_stages and mjx.is_sparse(mj):
        rows |= of_simple_bodies(mj)
    if on_mjx_stages or mj.nhfield:
        # MJX's collision functions see a substituted geom as a mesh of a fixed size.
        fixed_size = mj.geom_dataid >= 0
        fixed_size[substitutes.substituted_geoms(mj)] = True
        rows["geom_size"] = IgnoredRows(fixed_size, "a mesh or a height field sets the size that collides")
    return IgnoredChanges(_UNREAD_BY_MJX + absent_fluid(shared), rows)


def in_every_engine(mj: mujoco.MjModel) -> dict[str, IgnoredRows]:
    """The poses of free bodies, and the sizes of meshes and height fields."""
    free_bodies = mj.jnt_bodyid[mj.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    is_free = np.isin(np.arange(mj.nbody), free_bodies)
    free_pose = IgnoredRows(is_free, "a free body's pose is in qpos, so set it at reset")
    return {
        "body_pos": free_pose,
        "body_quat": free_pose,
        "geom_size": IgnoredRows(mj.geom_dataid >= 0, "its mesh or height field sets its size"),
    }


def of_simple_bodies(mj: mujoco.MjModel) -> dict[str, IgnoredRows]:
    """The changes that would add terms for which a sparse inertia matrix has no room."""
    reason = 'its body is compiled as simple; give that simple="false"'
    bodies = IgnoredRows(mj.body_simple > 0, reason)
    joints = IgnoredRows(bodies.mask[mj.jnt_bodyid], reason)
    return {"body_ipos": bodies, "body_iquat": bodies, "jnt_pos": joints, "jnt_axis": joints}


def absent_gravity_compensation(mj: mujoco.MjModel) -> dict[str, IgnoredRows]:
    """Every body's gravity compensation, if the MJCF gives none."""
    return {"body_gravcomp": IgnoredRows(np.full(mj.nbody, not mj.flg_gravcomp), ZERO_IN_MJCF)}


def absent_fluid(shared: SharedModel) -> tuple[str, ...]:
    """The options of the surrounding fluid, if the MJCF gives none."""
    if shared.model.opt._impl.has_fluid_params:
        return ()
    return ("opt.density", "opt.viscosity", "opt.wind")
