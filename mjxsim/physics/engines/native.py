"""physics="mujoco": C MuJoCo on host threads, behind a pure callback."""

import collections
import copy
import dataclasses
from typing import Any

import jax
import mujoco
import numpy as np
from mujoco import batch, mjx
from mujoco.mjx._src import collision_driver

from mjxsim.physics.model import SharedModel, fields
from mjxsim.physics.state import State
from render.support import memory
from render.support.devices import usable_cores

_MOVING = ("qpos", "qvel", "act", "qacc_warmstart", "history", "plugin_state")
HELD = ("ctrl", "qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat", "userdata")
_STATE = ("time", *_MOVING, *HELD)
INTERNAL = ("cinert", "crb", "actuator_velocity", "ten_velocity")
CONTACT = ("dist", "pos", "frame", "includemargin", "friction", "solref", "solreffriction", "solimp", "geom")
_BLOW_UPS = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC", "CTRL")]
_MAX_CONTACTS = 256


def put(mj: mujoco.MjModel) -> tuple[mjx.Model, mjx.Data, dict[str, Any]]:
    """An mjx.Model and blank mjx.Data as containers, even for a model that MJX could not simulate."""
    tame, here = copy.copy(mj), jax.local_devices()[0]
    kinds = ("actuator_trntype", "actuator_dyntype", "actuator_gaintype", "actuator_biastype", "eq_type", "sensor_type")
    for name in kinds:
        getattr(tame, name)[:] = 0
    tame.geom_type[:] = mujoco.mjtGeom.mjGEOM_SPHERE
    tame.opt.integrator, tame.opt.solver, tame.opt.enableflags = 0, mujoco.mjtSolver.mjSOL_NEWTON, 0
    model = mjx.put_model(tame, here, "jax").replace(
        **{name: getattr(mj, name).copy() for name in (*kinds, "geom_type")}
    )
    tame.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    return model, _with_contact_slots(mj, mjx.make_data(tame, here, "jax")), {}


def _with_contact_slots(mj: mujoco.MjModel, data: mjx.Data) -> mjx.Data:
    count = min(8 * sum(1 for _ in collision_driver.geom_pairs(mj)), _MAX_CONTACTS)
    dim = int(max([3, *mj.geom_condim, *mj.pair_dim]))
    rows = dim if mj.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC else 2 * (dim - 1)
    empty = jax.tree.map(lambda x: np.full((count, *x.shape[1:]), -(x.dtype.kind == "i"), x.dtype), data._impl.contact)
    contact = empty.replace(dist=empty.dist + 1, dim=np.full(count, dim), efc_address=rows * np.arange(count))
    force = np.zeros(count * rows, data.qpos.dtype)
    return data.tree_replace({"_impl.contact": contact, "_impl.ncon": count, "_impl.efc_force": force})


class Stepper:
    """Everything that a step depends on is passed in on each call, which is what makes the callback pure."""

    def __init__(self, shared: SharedModel, worlds: int) -> None:
        if limits := memory.mapping_limits():
            needed = worlds * shared.mj.narena // jax.process_count() + memory.overhead()
            remedy = 'use fewer worlds, lower <size memory>, or use physics="mjx"'
            memory.require(needed, f"C MuJoCo's arenas for {worlds:,} worlds", remedy, min(limits))
        self._shared, self._worlds, self._blank = shared, worlds, fields(shared.start)
        bound = [name for name in self._blank if name in batch.DATA_FIELDS and name not in (*HELD, "qfrc_inverse")]
        self._bound = [name for name in (*bound, *(f"_impl.{name}" for name in INTERNAL)) if self._blank[name].size]
        self._contact = [*(f"_impl.contact.{name}" for name in CONTACT), "_impl.efc_force"]
        # Devices call back concurrently, so each call borrows a Batch of its own; deque operations are atomic.
        self._idle: dict[int, collections.deque[batch.Batch]] = {}

    def advance(self, shared: SharedModel, count: int, state: State) -> State:
        current, diverged = fields(state.data), state.diverged
        inputs = {name: current[name] for name in _STATE if current[name].size}
        leaves = {name: value for name, value in state._leaves.items() if name in batch.MODEL_FIELDS}
        wanted = {name: current[name] for name in (*self._bound, *self._contact)}
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (wanted, diverged))
        found, diverged = jax.pure_callback(
            lambda *args: self._call(count, *jax.device_get(args)),
            shapes,
            leaves,
            inputs,
            diverged,
            vmap_method="sequential",
        )
        geoms = {f"_impl.contact.geom{i + 1}": found["_impl.contact.geom"][..., i] for i in range(2)}
        return dataclasses.replace(state, data=state.data.tree_replace(found | geoms), diverged=diverged)

    def _call(self, count: int, leaves: dict[str, Any], state: dict[str, Any], diverged: np.ndarray) -> Any:
        size = len(diverged)
        idle = self._idle.setdefault(size, collections.deque())
        try:
            sims = idle.pop()
        except IndexError:
            threads = min(size, max(1, usable_cores() * size // self._worlds))
            sims = batch.Batch(self._shared.mj, size, threads, persistent=True)
        views = {name: sims.bind(name.removeprefix("_impl.")) for name in self._bound}
        self._load(sims, leaves, state)
        diverged = self._step(sims, count, diverged)
        found = {
            name: view.astype(self._blank[name].dtype).reshape(size, *self._blank[name].shape)
            for name, view in views.items()
        }
        found |= self._contacts(sims)
        idle.append(sims)
        return found, diverged

    def _load(self, sims: batch.Batch, leaves: dict[str, Any], state: dict[str, Any]) -> None:
        for name, value in leaves.items():
            view = sims.expand(name)
            view[:] = value.reshape(view.shape)
        if leaves:
            sims.set_const()
        sims.reset(stage=mujoco.mjtStage.mjSTAGE_NONE)
        for name, value in state.items():
            view = sims.bind(name)
            view[:] = (self._on_the_clock(value) if name in ("time", "history") else value).reshape(view.shape)

    def _on_the_clock(self, x: np.ndarray) -> np.ndarray:
        """Undo float32's rounding of times, which would shift a delayed signal by a whole step."""
        timestep = self._shared.mj.opt.timestep
        tick = np.round(x.astype(np.float64) / timestep) * timestep
        return np.where(tick.astype(x.dtype) == x, tick, x)

    def _step(self, sims: batch.Batch, count: int, diverged: np.ndarray) -> np.ndarray:
        time = sims.bind("time")
        end = time + count * self._shared.mj.opt.timestep
        diverged = diverged.copy()
        try:
            if not diverged.all():
                sims.step(np.flatnonzero(~diverged), count)
        except batch.SimulationError as error:
            diverged[error.ids] = True
        # MuJoCo restarts a world that blows up, and only its warning counters tell.
        diverged |= sims.warning[:, _BLOW_UPS, 1].any(1)
        for name in _MOVING:
            if self._blank[name].size:
                view = sims.bind(name)
                # Rounded first, so that the poses are those of the qpos that the caller gets.
                view[:] = np.where(diverged[:, None], self._blank[name], view.astype(self._blank[name].dtype))
        time[:] = end
        sims.forward()
        return diverged

    def _contacts(self, sims: batch.Batch) -> dict[str, np.ndarray]:
        """Each world's contacts, deepest first, and their constraint forces."""
        found = {name: np.repeat(self._blank[name][None], sims.nsim, 0) for name in self._contact}
        slots, scratch = self._blank["_impl.contact.efc_address"], mujoco.MjData(self._shared.mj)
        elliptic = self._shared.mj.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC
        for world in range(sims.nsim if len(slots) else 0):
            contact = sims.get_data(world, scratch).contact
            order = np.argsort(contact.dist, kind="stable")[: len(slots)]
            for name in CONTACT:
                target = found[f"_impl.contact.{name}"][world, : len(order)]
                target[:] = getattr(contact, name)[order].reshape(target.shape)
            for slot, address, dim in zip(slots, contact.efc_address[order], contact.dim[order], strict=False):
                rows = 0 if address < 0 else dim if elliptic else max(1, 2 * (dim - 1))
                found["_impl.efc_force"][world, slot : slot + rows] = scratch.efc_force[address : address + rows]
            found["_impl.contact.friction"][world, : len(order)][contact.dim[order] == 1] = 0
        return found
