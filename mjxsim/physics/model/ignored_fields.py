"""Model fields, and rows of fields, that an engine ignores. Randomising one would do nothing, so it is refused.

Each engine's `ignored_changes` is put together from the parts here.
"""

from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics.model import convex_meshes
from mjxsim.physics.model.shared import SharedModel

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
# Limits, and the static field that turns each on.
_SWITCHES = {
    "jnt_range": "jnt_limited",
    "jnt_actfrcrange": "jnt_actfrclimited",
    "tendon_range": "tendon_limited",
    "tendon_actfrcrange": "tendon_actfrclimited",
    "actuator_ctrlrange": "actuator_ctrllimited",
    "actuator_forcerange": "actuator_forcelimited",
    "actuator_actrange": "actuator_actlimited",
}


class IgnoredRows(NamedTuple):
    """Rows of one model field on which a change has no effect."""

    mask: np.ndarray  # (rows,) bool
    reason: str  # for the user, with a remedy if there is one


class IgnoredChanges(NamedTuple):
    """Changes to one model that one engine would not notice. Fields are named by dotted path."""

    fields: tuple[str, ...]  # that are never read
    rows: dict[str, IgnoredRows]  # of fields that are otherwise read


def by_mjx(shared: SharedModel, on_mjx_stages: bool) -> IgnoredChanges:
    """Return all that the engines in JAX ignore, on MJX's own stages or on ours."""
    mj = shared.mj
    rows = in_every_engine(shared) | absent_gravity_compensation(mj)
    for name in ("dof_frictionloss", "tendon_frictionloss"):
        rows[name] = IgnoredRows(getattr(mj, name) == 0, ZERO_IN_MJCF)
    if on_mjx_stages and mjx.is_sparse(mj):
        rows |= of_simple_bodies(mj)
    if on_mjx_stages or mj.nhfield:
        # MJX's collision functions see a substituted geom as a mesh of a fixed size.
        fixed_size = mj.geom_dataid >= 0
        fixed_size[convex_meshes.substituted_geoms(mj)] = True
        rows["geom_size"] = IgnoredRows(fixed_size, "a mesh or a height field sets the size that collides")
    return IgnoredChanges(_UNREAD_BY_MJX + absent_fluid(shared), rows)


def in_every_engine(shared: SharedModel) -> dict[str, IgnoredRows]:
    """List the rows that MuJoCo itself, or the renderer, never reads."""
    mj = shared.mj
    free_bodies = mj.jnt_bodyid[mj.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    is_free = np.isin(np.arange(mj.nbody), free_bodies)
    moved, turned = shared.placed_by_keyframe()
    in_state = "the pose of a free body, or of a mocap body that the keyframe places, is state; set it at reset"
    is_calibrated = mj.cam_sensorsize.all(1)
    no_sensor = IgnoredRows(~is_calibrated, "it has no sensorsize in the MJCF, so change its cam_fovy")
    rows = {
        "body_pos": IgnoredRows(is_free | moved, in_state),
        "body_quat": IgnoredRows(is_free | turned, in_state),
        "geom_size": IgnoredRows(mj.geom_dataid >= 0, "its mesh or height field sets its size"),
        "cam_fovy": IgnoredRows(is_calibrated, "it is calibrated, so scale the focal lengths in its cam_intrinsic"),
        "cam_intrinsic": no_sensor,
        "cam_sensorsize": no_sensor,
        "actuator_biasprm": IgnoredRows(
            mj.actuator_biastype == 0, "it has no biastype in the MJCF, as a motor has none"
        ),
        "actuator_dynprm": IgnoredRows(mj.actuator_dyntype == 0, "it has no dyntype in the MJCF"),
    }
    if shared.keyframe is not None:
        types = np.repeat(mj.jnt_type, np.diff(mj.jnt_qposadr, append=mj.nq))
        only_starts = np.isin(types, [int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_BALL)])
        rows["qpos0"] = IgnoredRows(only_starts, "the keyframe says where it starts, so set its qpos at reset")
    for name, switch in _SWITCHES.items():
        rows[name] = IgnoredRows(getattr(mj, switch) == 0, f"its {switch} is off; give it a range in the MJCF")
    return rows


def of_simple_bodies(mj: mujoco.MjModel) -> dict[str, IgnoredRows]:
    """List the changes that would add terms for which a sparse inertia matrix has no room."""
    reason = 'its body is compiled as simple; give that simple="false"'
    bodies = IgnoredRows(mj.body_simple > 0, reason)
    joints = IgnoredRows(bodies.mask[mj.jnt_bodyid], reason)
    return {"body_ipos": bodies, "body_iquat": bodies, "jnt_pos": joints, "jnt_axis": joints}


def absent_gravity_compensation(mj: mujoco.MjModel) -> dict[str, IgnoredRows]:
    """List every body's gravity compensation, if the MJCF gives none."""
    return {"body_gravcomp": IgnoredRows(np.full(mj.nbody, not mj.flg_gravcomp), ZERO_IN_MJCF)}


def absent_fluid(shared: SharedModel) -> tuple[str, ...]:
    """List the options of the surrounding fluid, if the MJCF gives none."""
    if shared.model.opt._impl.has_fluid_params:
        return ()
    return ("opt.density", "opt.viscosity", "opt.wind")
