"""An mjx.Model and mjx.Data that only hold values, for the engines that simulate outside JAX."""

import copy

import jax
import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx._src import collision_driver

from mjxsim.physics.engines.protocol import LoadedModel

# Fields of the data that a step reads and leaves as they are.
HELD_FIELDS = ("ctrl", "qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat", "userdata")
# The fields of `data._impl`, and of `data._impl.contact`, that these engines fill in.
IMPL_FIELDS = ("cinert", "crb", "actuator_velocity", "ten_velocity")
CONTACT_FIELDS = ("dist", "pos", "frame", "includemargin", "friction", "solref", "solreffriction", "solimp", "geom")

# Fields in which MJX refuses some of MuJoCo's types. It takes type 0 in each.
_TYPE_FIELDS = (
    "actuator_trntype",
    "actuator_dyntype",
    "actuator_gaintype",
    "actuator_biastype",
    "eq_type",
    "sensor_type",
)
_SLOTS_PER_PAIR = 8
_MAX_SLOTS = 256


def load(mj: mujoco.MjModel) -> LoadedModel:
    """The containers, even for a model that MJX could not simulate."""
    device = jax.local_devices()[0]
    simplified = _acceptable_to_mjx(mj)
    true_types = {name: getattr(mj, name).copy() for name in (*_TYPE_FIELDS, "geom_type")}
    model = mjx.put_model(simplified, device, "jax").replace(**true_types)
    # Without constraints, MJX allocates none of its solver's arrays.
    simplified.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    blank = _with_contact_slots(mj, mjx.make_data(simplified, device, "jax"))
    return LoadedModel(model, blank, collision_fields={})


def has_elliptic_cones(mj: mujoco.MjModel) -> bool:
    return mj.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC


def contact_rows(mj: mujoco.MjModel, condim: int) -> int:
    """How many constraint rows a contact has."""
    return condim if has_elliptic_cones(mj) else max(1, 2 * (condim - 1))


def geom_columns(geom: jax.Array) -> dict[str, jax.Array]:
    """The fields in which MJX repeats the two columns of `contact.geom`."""
    return {"_impl.contact.geom1": geom[..., 0], "_impl.contact.geom2": geom[..., 1]}


def _acceptable_to_mjx(mj: mujoco.MjModel) -> mujoco.MjModel:
    simplified = copy.copy(mj)
    for name in _TYPE_FIELDS:
        getattr(simplified, name)[:] = 0
    simplified.geom_type[:] = mujoco.mjtGeom.mjGEOM_SPHERE
    simplified.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    simplified.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    simplified.opt.enableflags = 0
    return simplified


def _with_contact_slots(mj: mujoco.MjModel, data: mjx.Data) -> mjx.Data:
    """The data with empty slots, each with as many rows of `efc_force` as any contact can need."""
    pairs = sum(1 for _ in collision_driver.geom_pairs(mj))
    slots = min(_SLOTS_PER_PAIR * pairs, _MAX_SLOTS)
    condim = int(max([3, *mj.geom_condim, *mj.pair_dim]))
    rows = contact_rows(mj, condim)

    def empty(like: jax.Array) -> np.ndarray:
        is_id = like.dtype.kind == "i"
        return np.full((slots, *like.shape[1:]), -1 if is_id else 0, like.dtype)

    contact = jax.tree.map(empty, data._impl.contact)
    contact = contact.replace(
        dist=np.ones_like(contact.dist),  # so that an empty slot does not touch
        dim=np.full(slots, condim),
        efc_address=rows * np.arange(slots),
    )
    force = np.zeros(slots * rows, data.qpos.dtype)
    return data.tree_replace({"_impl.contact": contact, "_impl.ncon": slots, "_impl.efc_force": force})
