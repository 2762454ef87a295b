"""Mjx.Model and mjx.Data that only hold values, for the engines that simulate outside JAX."""

import copy
from typing import NoReturn

import jax
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics.engines.protocol import LoadedModel
from mjxsim.physics.model.geom_pairs import candidate_pairs
from render.common.errors import UserError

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
# Fields that are zeroed for MJX's sake, and put back afterwards.
_HIDDEN_FIELDS = (*_TYPE_FIELDS, "geom_contype", "geom_conaffinity")
_SLOTS_PER_PAIR = 8
_SLOTS_PER_RUGGED_PAIR = 50  # with a height field or an SDF: MuJoCo's mjMAXCONPAIR
# Most pairs never touch at once, so there is a limit. It grows with the things that can lie about.
_USUAL_SLOTS = 256
_SLOTS_PER_TREE = 24


class NeedsMjx(UserError):
    """One of MJX's own stages was called on a container."""


class _NoCollisions(np.ndarray):
    """Stands in for `exclude_signature`, which `mjx.collision` goes through before anything else."""

    def __iter__(self) -> NoReturn:
        raise NeedsMjx('mjx.forward, mjx.step and mjx.collision need a Sim or an Env with physics="mjx"')


def load(mj: mujoco.MjModel) -> LoadedModel:
    """Return the containers, even for a model that MJX could not simulate."""
    device = jax.local_devices()[0]
    simplified = _acceptable_to_mjx(mj)
    true_values = {name: getattr(mj, name).copy() for name in (*_HIDDEN_FIELDS, "geom_type")}
    model = mjx.put_model(simplified, device, "jax").replace(**true_values)
    slots = _slot_count(mj)
    if slots:  # Without constraints, MJX allocates none of its solver's arrays.
        simplified.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    else:  # They are small, and with them `mjx.forward` works.
        simplified.eq_type = np.where(np.isin(mj.eq_type, list(mjx.EqType)), mj.eq_type, 0)
    blank = _with_force_outputs(mj, mjx.make_data(simplified, device, "jax"))
    # MJX makes this one of floats when it is empty. Checkpoints hold it as integers.
    blank = blank.tree_replace({"_impl.efc_type": blank._impl.efc_type.astype(np.int32)})
    if not slots:
        return LoadedModel(model, blank, collision_fields={})
    model = model.replace(exclude_signature=model.exclude_signature.view(_NoCollisions))
    return LoadedModel(model, _with_contact_slots(mj, blank, slots), collision_fields={})


def has_elliptic_cones(mj: mujoco.MjModel) -> bool:
    return mj.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC


def contact_rows(mj: mujoco.MjModel, condim: int) -> int:
    """Find how many constraint rows a contact has."""
    return condim if has_elliptic_cones(mj) else max(1, 2 * (condim - 1))


def geom_columns(geom: jax.Array) -> dict[str, jax.Array]:
    """Return the fields in which MJX repeats the two columns of `contact.geom`."""
    return {"_impl.contact.geom1": geom[..., 0], "_impl.contact.geom2": geom[..., 1]}


def _acceptable_to_mjx(mj: mujoco.MjModel) -> mujoco.MjModel:
    simplified = copy.copy(mj)
    for name in (*_HIDDEN_FIELDS, "tendon_capnum", "wrap_capstan"):
        getattr(simplified, name)[:] = 0
    simplified.geom_type[:] = mujoco.mjtGeom.mjGEOM_SPHERE
    simplified.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    simplified.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    simplified.opt.enableflags = 0
    return simplified


def _slot_count(mj: mujoco.MjModel) -> int:
    types = candidate_pairs(mj).types
    is_rugged = np.isin(types, [int(mujoco.mjtGeom.mjGEOM_HFIELD), int(mujoco.mjtGeom.mjGEOM_SDF)]).any(1)
    wanted = np.where(is_rugged, _SLOTS_PER_RUGGED_PAIR, _SLOTS_PER_PAIR).sum()
    return int(min(wanted, max(_USUAL_SLOTS, _SLOTS_PER_TREE * mj.ntree, mj.nconmax)))


def _with_force_outputs(mj: mujoco.MjModel, data: mjx.Data) -> mjx.Data:
    """Allow for actuators with several controls or forces, which MJX takes to have one of each."""
    zeros = np.zeros(mj.nout, data.qpos.dtype)
    fields = dict.fromkeys(("actuator_force", "actuator_length", "_impl.actuator_velocity"), zeros)
    return data.tree_replace(fields | {"_impl.actuator_moment": np.zeros((mj.nout, mj.nv), zeros.dtype)})


def _with_contact_slots(mj: mujoco.MjModel, data: mjx.Data, slots: int) -> mjx.Data:
    """Make the data with empty slots, each with as many rows of `efc_force` as any contact can need."""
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
