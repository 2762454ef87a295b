"""What a model uses that physics="mjx" has not been proven on: what `allow_list.py` lacks, and some combinations."""

from collections.abc import Iterator

import mujoco
import numpy as np
from mujoco.mjx._src import collision_driver

from mjxsim.physics.model import allow_list, convex_meshes
from mjxsim.physics.model.elements import element
from mjxsim.physics.model.geom_pairs import GeomPairs, candidate_pairs, contacts_disabled
from mjxsim.physics.model.unproven_fields import Feature, Support, member_name, unlisted_features
from render.common.errors import UserError

Geom = mujoco.mjtGeom
Object = mujoco.mjtObj
Sensor = mujoco.mjtSensor

_LAST_ACTUATOR_GROUP = 30  # that has a bit in opt.disableactuator
_REDUCE_TO_NET_FORCE = 3  # a contact sensor's reduce="netforce", in its second integer parameter
_UNDIRECTED_CONTACT_DATA = 0b11001  # its found, dist and pos, in its first
_ONLY_DISTANCE = 1  # a rangefinder's data="dist", in its first
_TOUCH_SITES = (Geom.mjGEOM_SPHERE, Geom.mjGEOM_CAPSULE, Geom.mjGEOM_ELLIPSOID, Geom.mjGEOM_BOX)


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


def unproven(mj: mujoco.MjModel) -> list[Feature]:
    """List all that keeps a model from being proven on our own stages, the least supported first."""
    features = [*unlisted_features(mj), *_options(mj), *_actuators(mj), *_sensors(mj)]
    if not contacts_disabled(mj):
        on_mjx_stages = any(feature.support is Support.ON_MJX_STAGES for feature in features)
        features += _collisions(mj, on_mjx_stages)
    return sorted(features, key=lambda feature: -feature.support.value)


def phrases(mj: mujoco.MjModel, support: Support) -> list[str]:
    """List the features of a model that have this support."""
    return [feature.phrase for feature in unproven(mj) if feature.support is support]


def _first(mask: np.ndarray) -> list[int]:
    """Find the first index at which the mask is set, if there is one."""
    return np.flatnonzero(mask)[:1].tolist()


def _is_any_of(values: np.ndarray, *members: mujoco.mjtObj) -> np.ndarray:
    return np.isin(values, [int(member) for member in members])


def _options(mj: mujoco.MjModel) -> Iterator[Feature]:
    option = mj.opt
    if mj.nv == 0:
        yield Feature(Support.ON_MJX_STAGES, "a scene without joints")
    for name in sorted({"max_geom_pairs", "max_contact_points"} & {mj.numeric(i).name for i in range(mj.nnumeric)}):
        yield Feature(Support.ON_MJX_STAGES, f"the numeric {name}")
    for name in ("iterations", "ls_iterations"):
        if getattr(option, name) < allow_list.FEWEST_ITERATIONS:
            yield Feature(Support.WITH_A_DIFFERENCE, f"a solver with {name}={getattr(option, name)}")
    has_fluid = option.density or option.viscosity or option.wind.any()
    if has_fluid and option.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST:
        yield Feature(Support.NONE, "the options density, viscosity and wind with the integrator IMPLICITFAST")
    if option.integrator == mujoco.mjtIntegrator.mjINT_RK4:
        for body in _first(mj.body_mocapid[mj.body_parentid] >= 0):
            phrase = f"{element(mj, 'body', body)}, the child of a mocap body, with the RK4 integrator"
            yield Feature(Support.NONE, phrase)


def _actuators(mj: mujoco.MjModel) -> Iterator[Feature]:
    group_bits = 1 << np.clip(mj.actuator_group, 0, _LAST_ACTUATOR_GROUP)
    for actuator in _first(mj.opt.disableactuator & group_bits):
        yield Feature(Support.NONE, f"the disabled group of {element(mj, 'actuator', actuator)}")
    on_joint = _is_any_of(mj.actuator_trntype, mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    ball_or_free = np.flatnonzero(_is_any_of(mj.jnt_type, mujoco.mjtJoint.mjJNT_BALL, mujoco.mjtJoint.mjJNT_FREE))
    for actuator in _first(on_joint & np.isin(mj.actuator_trnid[:, 0], ball_or_free)):
        yield Feature(Support.ON_MJX_STAGES, f"{element(mj, 'actuator', actuator)}, on a ball or free joint")


def _sensors(mj: mujoco.MjModel) -> Iterator[Feature]:
    """Yield the uses of a sensor that MJX gets wrong, although it has the type."""
    is_contact = mj.sensor_type == Sensor.mjSENS_CONTACT
    is_rangefinder = mj.sensor_type == Sensor.mjSENS_RANGEFINDER
    is_touch = mj.sensor_type == Sensor.mjSENS_TOUCH
    feels_force = _is_any_of(mj.sensor_type, Sensor.mjSENS_FORCE, Sensor.mjSENS_TORQUE)

    targets = np.stack([mj.sensor_objtype, mj.sensor_reftype])
    by_geom = _is_any_of(targets, Object.mjOBJ_UNKNOWN, Object.mjOBJ_GEOM).all(0)
    sums_forces = mj.sensor_intprm[:, 1] == _REDUCE_TO_NET_FORCE
    on_site = mj.sensor_objtype == Object.mjOBJ_SITE
    on_plain_site = np.isin(mj.sensor_objid, np.flatnonzero(_is_any_of(mj.site_type, *_TOUCH_SITES)))
    has_unseen_geoms = _is_any_of(mj.geom_type, Geom.mjGEOM_HFIELD, Geom.mjGEOM_SDF).any()
    has_spatial_tendons = (mj.tendon_type == mujoco.mjtTendon.mjTENDON_SPATIAL).any()

    wrong = {
        "whose geom1 and geom2 MJX would swap": is_contact & _geoms_out_of_order(mj),
        "which matches contacts by body or site, or sums their forces": is_contact & (~by_geom | sums_forces),
        "a rangefinder on a camera": is_rangefinder & ~on_site,
        "a rangefinder with more data than dist": is_rangefinder & (mj.sensor_intprm[:, 0] != _ONLY_DISTANCE),
        "a rangefinder in a scene with a height field or an SDF": is_rangefinder & has_unseen_geoms,
        "a touch sensor on a cylinder or a mesh": is_touch & ~on_plain_site,
        "which would miss the pull of spatial tendons": feels_force & has_spatial_tendons,
    }
    for description, mask in wrong.items():
        for sensor in _first(mask):
            yield Feature(Support.NONE, f"{element(mj, 'sensor', sensor)}, {description}")


def _geoms_out_of_order(mj: mujoco.MjModel) -> np.ndarray:
    """Find which sensors name two geoms whose contacts, which put the lower type first, put the higher id first."""
    on_two_geoms = (mj.sensor_objtype == Object.mjOBJ_GEOM) & (mj.sensor_reftype == Object.mjOBJ_GEOM)
    low, high = np.sort([mj.sensor_objid[on_two_geoms], mj.sensor_refid[on_two_geoms]], 0)
    out_of_order = on_two_geoms.copy()
    out_of_order[on_two_geoms] = mj.geom_type[low] > mj.geom_type[high]
    return out_of_order & ((mj.sensor_intprm[:, 0] & ~_UNDIRECTED_CONTACT_DATA) != 0)


def _collisions(mj: mujoco.MjModel, on_mjx_stages: bool) -> Iterator[Feature]:
    pairs = candidate_pairs(mj)
    types = np.sort(convex_meshes.colliding_types(mj)[pairs.geoms], 1)
    _, examples = np.unique(np.hstack([pairs.types, types]), axis=0, return_index=True)
    for pair in examples:
        if not collision_driver.has_collision_fn(*types[pair]):
            yield Feature(Support.NONE, _collision(mj, pairs, pair))
        elif _shapes(pairs, pair) not in allow_list.PROVEN_PAIRS:
            yield Feature(Support.WITH_A_DIFFERENCE, _collision(mj, pairs, pair))

    ignores_margin = (types == Geom.mjGEOM_HFIELD).any(1)
    if on_mjx_stages:  # MJX's functions for boxes and meshes find only contacts that penetrate.
        on_plane = types[:, 0] == Geom.mjGEOM_PLANE
        ignores_margin |= (types[:, 1] == Geom.mjGEOM_MESH) | ((types[:, 1] == Geom.mjGEOM_BOX) & ~on_plane)
    for pair in _first(ignores_margin & (pairs.margin != 0)):
        yield Feature(Support.NONE, f"the margin in {_collision(mj, pairs, pair)}")

    if mj.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC:
        for pair in _first(pairs.condim == 1):
            yield Feature(Support.NONE, f"condim 1 with elliptic cones, in {_collision(mj, pairs, pair)}")


def _shapes(pairs: GeomPairs, pair: int) -> tuple[str, ...]:
    return tuple(member_name(Geom(kind)).lower() for kind in pairs.types[pair])


def _collision(mj: mujoco.MjModel, pairs: GeomPairs, pair: int) -> str:
    first, second = (element(mj, "geom", geom) for geom in pairs.geoms[pair])
    return f"the {'-'.join(_shapes(pairs, pair))} collision of {first} with {second}"
