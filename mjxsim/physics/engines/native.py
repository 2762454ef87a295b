"""The engine of physics="mujoco": C MuJoCo on host threads, behind a pure callback."""

import collections
import dataclasses

import jax
import mujoco
import numpy as np
from mujoco import batch

from mjxsim.physics import ignored
from mjxsim.physics.engines import containers
from mjxsim.physics.engines.containers import CONTACT_FIELDS, HELD_FIELDS, IMPL_FIELDS
from mjxsim.physics.engines.protocol import Advance, LoadedModel
from mjxsim.physics.ignored import IgnoredChanges
from mjxsim.physics.model import Leaves, SharedModel, fields
from mjxsim.physics.state import State
from render.support import memory
from render.support.devices import usable_cores

HostArrays = dict[str, np.ndarray]  # By dotted path, with a leading worlds axis.

_INTEGRATED_FIELDS = ("qpos", "qvel", "act", "qacc_warmstart", "history", "plugin_state")
_INPUT_FIELDS = ("time", *_INTEGRATED_FIELDS, *HELD_FIELDS)
_CONTACT_OUTPUTS = (*(f"_impl.contact.{name}" for name in CONTACT_FIELDS), "_impl.efc_force")
_DIVERGENCE_WARNINGS = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
    int(mujoco.mjtWarning.mjWARN_BADCTRL),
]
_WARNING_COUNT = 1  # the column of `Batch.warning` that says how often it was raised
_CONDIMS = (1, 3, 4, 6)


def load(mj: mujoco.MjModel) -> LoadedModel:
    """See `Engine.load`."""
    return containers.load(mj)


def ignored_changes(shared: SharedModel) -> IgnoredChanges:
    """See `Engine.ignored_changes`."""
    return IgnoredChanges(fields=(), rows=ignored.in_every_engine(shared.mj) | ignored.of_simple_bodies(shared.mj))


def make_advance(shared: SharedModel, worlds: int, randomized: list[str]) -> Advance:
    """See `Engine.make_advance`."""
    _require_arenas(shared.mj, worlds)
    return _Stepper(shared, worlds).advance


def _require_arenas(mj: mujoco.MjModel, worlds: int) -> None:
    """An arena is mapped but hardly touched, so only a limit on mapped memory matters."""
    limits = memory.mapping_limits()
    if limits:
        needed = worlds * mj.narena // jax.process_count() + memory.overhead()
        remedy = 'use fewer worlds, lower <size memory>, or use physics="mjx"'
        memory.require(needed, f"C MuJoCo's arenas for {worlds:,} worlds", remedy, min(limits))


class _Stepper:
    """Steps batches of one model. All that a step depends on is passed in on each call, so the callback is pure."""

    def __init__(self, shared: SharedModel, worlds: int) -> None:
        self._mj = shared.mj
        self._worlds = worlds
        self._start = fields(shared.start)
        not_computed = (*HELD_FIELDS, "qfrc_inverse")
        outputs = [name for name in self._start if name in batch.DATA_FIELDS and name not in not_computed]
        outputs += [f"_impl.{name}" for name in IMPL_FIELDS]
        self._outputs = [name for name in outputs if self._start[name].size]
        self._rows_by_condim = {condim: containers.contact_rows(shared.mj, condim) for condim in _CONDIMS}
        # Devices call back concurrently, so each call borrows a Batch of its own; deque operations are atomic.
        self._idle_by_size: dict[int, collections.deque[batch.Batch]] = {}

    def advance(self, count: int, state: State) -> State:
        def callback(leaves: Leaves, inputs: Leaves, diverged: jax.Array) -> tuple[HostArrays, np.ndarray]:
            return self._advance_on_host(count, *jax.device_get((leaves, inputs, diverged)))

        current = fields(state.data)
        leaves = {name: value for name, value in state._leaves.items() if name in batch.MODEL_FIELDS}
        inputs = {name: current[name] for name in _INPUT_FIELDS if current[name].size}
        wanted = {name: current[name] for name in (*self._outputs, *_CONTACT_OUTPUTS)}
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (wanted, state.diverged))
        outputs, diverged = jax.pure_callback(
            callback, shapes, leaves, inputs, state.diverged, vmap_method="sequential"
        )
        outputs |= containers.geom_columns(outputs["_impl.contact.geom"])
        return dataclasses.replace(state, data=state.data.tree_replace(outputs), diverged=diverged)

    def _advance_on_host(
        self, count: int, leaves: HostArrays, inputs: HostArrays, diverged: np.ndarray
    ) -> tuple[HostArrays, np.ndarray]:
        size = len(diverged)
        sims = self._borrow(size)
        views = {name: sims.bind(name.removeprefix("_impl.")) for name in self._outputs}
        self._write_inputs(sims, leaves, inputs)
        diverged = self._step(sims, count, diverged)
        outputs = self._read_contacts(sims)
        for name, view in views.items():
            like = self._start[name]
            outputs[name] = view.astype(like.dtype).reshape(size, *like.shape)
        self._idle_by_size[size].append(sims)
        return outputs, diverged

    def _borrow(self, size: int) -> batch.Batch:
        idle = self._idle_by_size.setdefault(size, collections.deque())
        try:
            return idle.pop()
        except IndexError:
            share_of_cores = max(1, usable_cores() * size // self._worlds)
            return batch.Batch(self._mj, size, min(size, share_of_cores), persistent=True)

    def _write_inputs(self, sims: batch.Batch, leaves: HostArrays, inputs: HostArrays) -> None:
        for name, value in leaves.items():
            view = sims.expand(name)
            view[:] = value.reshape(view.shape)
        if leaves:
            sims.set_const()
        sims.reset(stage=mujoco.mjtStage.mjSTAGE_NONE)
        for name, value in inputs.items():
            if name in ("time", "history"):
                value = _snap_to_timesteps(value, self._mj.opt.timestep)
            view = sims.bind(name)
            view[:] = value.reshape(view.shape)

    def _step(self, sims: batch.Batch, count: int, diverged: np.ndarray) -> np.ndarray:
        """Step the sound worlds, put the others at the start, and say which have diverged."""
        time = sims.bind("time")
        end_time = time + count * self._mj.opt.timestep
        diverged = diverged.copy()
        try:
            if not diverged.all():
                sims.step(np.flatnonzero(~diverged), count)
        except batch.SimulationError as error:
            diverged[error.ids] = True
        # MuJoCo restarts a world that blows up, and only its warning counters tell.
        diverged |= sims.warning[:, _DIVERGENCE_WARNINGS, _WARNING_COUNT].any(1)
        for name in _INTEGRATED_FIELDS:
            start = self._start[name]
            if start.size:
                view = sims.bind(name)
                # Rounded first, so that the poses are those of the qpos that the caller gets.
                view[:] = np.where(diverged[:, None], start, view.astype(start.dtype))
        time[:] = end_time
        sims.forward()
        return diverged

    def _read_contacts(self, sims: batch.Batch) -> HostArrays:
        """Each world's contacts, the deepest first, and their constraint forces."""
        outputs = {name: np.repeat(self._start[name][None], sims.nsim, 0) for name in _CONTACT_OUTPUTS}
        slot_addresses = self._start["_impl.contact.efc_address"]
        if not len(slot_addresses):
            return outputs
        scratch = mujoco.MjData(self._mj)
        for world in range(sims.nsim):
            contact = sims.get_data(world, scratch).contact
            deepest = np.argsort(contact.dist, kind="stable")[: len(slot_addresses)]
            for name in CONTACT_FIELDS:
                slots = outputs[f"_impl.contact.{name}"][world, : len(deepest)]
                slots[:] = getattr(contact, name)[deepest].reshape(slots.shape)

            condims = contact.dim[deepest]
            friction = outputs["_impl.contact.friction"][world, : len(deepest)]
            friction[condims == 1] = 0

            force = outputs["_impl.efc_force"][world]
            for ours, theirs, condim in zip(slot_addresses, contact.efc_address[deepest], condims, strict=False):
                if theirs >= 0:  # else the solver left the contact out
                    rows = self._rows_by_condim[condim]
                    force[ours : ours + rows] = scratch.efc_force[theirs : theirs + rows]
        return outputs


def _snap_to_timesteps(times: np.ndarray, timestep: float) -> np.ndarray:
    """Undo float32's rounding of times, which would shift a delayed signal by a whole step."""
    nearest = np.round(times.astype(np.float64) / timestep) * timestep
    return np.where(nearest.astype(times.dtype) == times, nearest, times)
