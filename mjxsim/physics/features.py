"""Refusing, by name, the MJCF features that an engine would ignore or cannot do."""

from collections.abc import Iterator

import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx._src import collision_driver, types

from mjxsim.physics.batched.step import uncovered
from render.support.errors import UserError

# MjModel fields that MJX never reads, and the MJCF attributes that set them.
_IGNORED = {
    "actuator_delay": "delay",
    "actuator_damping": "damping",
    "actuator_dampingpoly": "damping",
    "actuator_armature": "armature",
    "actuator_actearly": "actearly",
    "sensor_delay": "delay",
    "sensor_interval": "interval",
    "jnt_stiffnesspoly": "polynomial stiffness",
    "dof_dampingpoly": "polynomial damping",
    "tendon_stiffnesspoly": "polynomial stiffness",
    "tendon_dampingpoly": "polynomial damping",
    "geom_adhesion": "adhesion",
    "pair_adhesion": "adhesion",
    "geom_surfacevel": "surfacevel",
    "geom_fluid": "fluidshape",
}
_ENUMS = {
    "actuator_trntype": (mjx.TrnType, mujoco.mjtTrn),
    "actuator_dyntype": (mjx.DynType, mujoco.mjtDyn),
    "actuator_gaintype": (mjx.GainType, mujoco.mjtGain),
    "actuator_biastype": (mjx.BiasType, mujoco.mjtBias),
    "eq_type": (mjx.EqType, mujoco.mjtEq),
    "sensor_type": (mjx.SensorType, mujoco.mjtSensor),
    "tendon_type": (types.TendonType, mujoco.mjtTendon),
    "tendon_tensionref": (types.TendonRef, mujoco.mjtTendonRef),
}
_KINDS = {"jnt": "joint", "eq": "equality"}


def element(mj: mujoco.MjModel, field: str, index: int) -> str:
    """How a message names row `index` of a model field: "joint 'elbow'", or "geom 3" if it has no name."""
    prefix = field.split("_")[0]
    if prefix == "dof":
        prefix, index = "jnt", mj.dof_jntid[index]
    kind = _KINDS.get(prefix, prefix)
    name = mujoco.mj_id2name(mj, getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}"), index)
    if name or prefix not in ("geom", "jnt"):
        return f"{kind} {name!r}" if name else f"{kind} {index}"
    return f"{kind} {index} of {element(mj, 'body', getattr(mj, f'{prefix}_bodyid')[index])}"


def _rows(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(values.any(axis=tuple(range(1, values.ndim))))


def beyond_mjx(mj: mujoco.MjModel) -> Iterator[str]:
    for field, attribute in _IGNORED.items():
        yield from (f"the {attribute} of {element(mj, field, i)}" for i in _rows(getattr(mj, field)))
    for field, (known, every) in _ENUMS.items():
        for i in _rows(~np.isin(getattr(mj, field), list(known))):
            yield f"{element(mj, field, i)}, which is {every(getattr(mj, field)[i]).name}"
    for i in _rows(mj.opt.disableactuator >> np.clip(mj.actuator_group, 0, 30) & 1):
        yield f"the disabled group of {element(mj, 'actuator', i)}"
    for i in _rows(mj.body_mocapid[mj.body_parentid] >= 0):
        if mj.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
            yield f"{element(mj, 'body', i)}, the child of a mocap body, with the RK4 integrator"
    by_body = [int(mujoco.mjtObj.mjOBJ_BODY), int(mujoco.mjtObj.mjOBJ_XBODY)]
    matches = np.isin(mj.sensor_objtype, [*by_body, int(mujoco.mjtObj.mjOBJ_SITE)]) | np.isin(
        mj.sensor_reftype, by_body
    )
    for i in _rows((mj.sensor_type == mjx.SensorType.CONTACT) & (matches | (mj.sensor_intprm[:, 1] == 3))):
        yield f"{element(mj, 'sensor', i)}, which matches contacts by body or site, or sums their forces"
    if mj.opt.noslip_iterations:
        yield "the option noslip_iterations"
    if mj.nplugin:
        yield "the plugin in <extension>"
    if not mj.opt.disableflags & (mjx.DisableBit.CONTACT | mjx.DisableBit.CONSTRAINT):
        yield from _collisions_beyond_mjx(mj)


def _collisions_beyond_mjx(mj: mujoco.MjModel) -> Iterator[str]:
    no_margin = {mjx.GeomType.HFIELD, *[mjx.GeomType.MESH] * bool(uncovered(mj))}
    for first, second, pair in collision_driver.geom_pairs(mj):
        kinds = mj.geom_type[[first, second]]
        if no_margin & set(kinds) and (mj.pair_margin[pair] if pair >= 0 else mj.geom_margin[[first, second]]).any():
            yield f"the margin between {element(mj, 'geom', first)} and {element(mj, 'geom', second)}"
        if not collision_driver.has_collision_fn(*kinds):
            shapes = "-".join(mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower() for kind in kinds)
            yield f"the {shapes} collision of {element(mj, 'geom', first)} with {element(mj, 'geom', second)}"


def check_any_engine(mj: mujoco.MjModel) -> None:
    """Refuse what an mjx.Data has no room for."""
    sleeps = mj.opt.enableflags & (int(mujoco.mjtEnableBit.mjENBL_SLEEP) | int(mujoco.mjtEnableBit.mjENBL_IPC))
    for present, what in ((mj.nflex, "<flex>"), (mj.nplastic, "springyield"), (sleeps, "the flags sleep and ipc")):
        if present:
            raise UserError(f"no physics= can simulate {what}: remove that from the scene")
