"""MJCF features that an engine would ignore or cannot simulate, found at load so that they can be refused by name."""

from collections.abc import Iterator

import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx._src import collision_driver, types

from mjxsim.physics.batched.step import uncovered
from mjxsim.physics.substitutes import contacts_disabled
from render.support.errors import UserError

# MjModel fields that MJX never reads, and the MJCF attributes that set them.
_UNREAD_FIELDS = {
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
# MjModel fields that hold a type, with the enum of the types that MJX has, and MuJoCo's enum of them all.
_TYPE_FIELDS = {
    "actuator_trntype": (mjx.TrnType, mujoco.mjtTrn),
    "actuator_dyntype": (mjx.DynType, mujoco.mjtDyn),
    "actuator_gaintype": (mjx.GainType, mujoco.mjtGain),
    "actuator_biastype": (mjx.BiasType, mujoco.mjtBias),
    "eq_type": (mjx.EqType, mujoco.mjtEq),
    "sensor_type": (mjx.SensorType, mujoco.mjtSensor),
    "tendon_type": (types.TendonType, mujoco.mjtTendon),
    "tendon_tensionref": (types.TendonRef, mujoco.mjtTendonRef),
}
_ELEMENT_OF_PREFIX = {"jnt": "joint", "eq": "equality"}
_LAST_ACTUATOR_GROUP = 30  # that has a bit in opt.disableactuator
_REDUCE_TO_NET_FORCE = 3  # a contact sensor's reduce="netforce", in its second integer parameter


def element(mj: mujoco.MjModel, field: str, index: int) -> str:
    """How a message names row `index` of a model field: "joint 'elbow'", or "geom 3 of body 'hand'"."""
    prefix = field.split("_")[0]
    if prefix == "dof":
        return element(mj, "jnt", mj.dof_jntid[index])
    kind = _ELEMENT_OF_PREFIX.get(prefix, prefix)
    name = mujoco.mj_id2name(mj, getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}"), index)
    if name:
        return f"{kind} {name!r}"
    if prefix in ("geom", "jnt"):
        body = getattr(mj, f"{prefix}_bodyid")[index]
        return f"{kind} {index} of {element(mj, 'body', body)}"
    return f"{kind} {index}"


def refuse_unsupported_everywhere(mj: mujoco.MjModel) -> None:
    """Refuse what an mjx.Data has no room for, and so no engine can take."""
    sleep_or_ipc = int(mujoco.mjtEnableBit.mjENBL_SLEEP) | int(mujoco.mjtEnableBit.mjENBL_IPC)
    features = {
        "<flex>": mj.nflex,
        "springyield": mj.nplastic,
        "the flags sleep and ipc": mj.opt.enableflags & sleep_or_ipc,
    }
    for feature, present in features.items():
        if present:
            raise UserError(f"no physics= can simulate {feature}: remove that from the scene")


def unsupported_by_mjx(mj: mujoco.MjModel) -> Iterator[str]:
    """A phrase for each thing in the model that physics="mjx" cannot simulate."""
    yield from _unread_fields(mj)
    yield from _unknown_types(mj)
    yield from _disabled_actuators(mj)
    yield from _mocap_children_under_rk4(mj)
    yield from _unsupported_contact_sensors(mj)
    if mj.opt.noslip_iterations:
        yield "the option noslip_iterations"
    if mj.nplugin:
        yield "the plugin in <extension>"
    if not contacts_disabled(mj):
        yield from _unsupported_collisions(mj)


def _unread_fields(mj: mujoco.MjModel) -> Iterator[str]:
    for field, attribute in _UNREAD_FIELDS.items():
        values = getattr(mj, field)
        is_set = values.any(axis=tuple(range(1, values.ndim)))
        for row in np.flatnonzero(is_set).tolist():
            yield f"the {attribute} of {element(mj, field, row)}"


def _unknown_types(mj: mujoco.MjModel) -> Iterator[str]:
    for field, (mjx_types, all_types) in _TYPE_FIELDS.items():
        values = getattr(mj, field)
        for row in np.flatnonzero(~np.isin(values, list(mjx_types))).tolist():
            yield f"{element(mj, field, row)}, which is {all_types(values[row]).name}"


def _disabled_actuators(mj: mujoco.MjModel) -> Iterator[str]:
    group_bits = 1 << np.clip(mj.actuator_group, 0, _LAST_ACTUATOR_GROUP)
    for actuator in np.flatnonzero(mj.opt.disableactuator & group_bits).tolist():
        yield f"the disabled group of {element(mj, 'actuator', actuator)}"


def _mocap_children_under_rk4(mj: mujoco.MjModel) -> Iterator[str]:
    if mj.opt.integrator != mujoco.mjtIntegrator.mjINT_RK4:
        return
    for body in np.flatnonzero(mj.body_mocapid[mj.body_parentid] >= 0).tolist():
        yield f"{element(mj, 'body', body)}, the child of a mocap body, with the RK4 integrator"


def _unsupported_contact_sensors(mj: mujoco.MjModel) -> Iterator[str]:
    body_types = [int(mujoco.mjtObj.mjOBJ_BODY), int(mujoco.mjtObj.mjOBJ_XBODY)]
    by_body = np.isin(mj.sensor_objtype, body_types) | np.isin(mj.sensor_reftype, body_types)
    by_site = mj.sensor_objtype == int(mujoco.mjtObj.mjOBJ_SITE)
    sums_forces = mj.sensor_intprm[:, 1] == _REDUCE_TO_NET_FORCE
    is_contact = mj.sensor_type == mjx.SensorType.CONTACT
    for sensor in np.flatnonzero(is_contact & (by_body | by_site | sums_forces)).tolist():
        yield f"{element(mj, 'sensor', sensor)}, which matches contacts by body or site, or sums their forces"


def _unsupported_collisions(mj: mujoco.MjModel) -> Iterator[str]:
    take_no_margin = {mjx.GeomType.HFIELD}
    if uncovered(mj):  # Only our own stages take a margin on a mesh.
        take_no_margin.add(mjx.GeomType.MESH)
    for first, second, pair in collision_driver.geom_pairs(mj):
        kinds = mj.geom_type[[first, second]]
        margins = mj.pair_margin[pair] if pair >= 0 else mj.geom_margin[[first, second]]
        if take_no_margin & set(kinds) and margins.any():
            yield f"the margin between {element(mj, 'geom', first)} and {element(mj, 'geom', second)}"
        if not collision_driver.has_collision_fn(*kinds):
            shapes = "-".join(mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower() for kind in kinds)
            yield f"the {shapes} collision of {element(mj, 'geom', first)} with {element(mj, 'geom', second)}"
