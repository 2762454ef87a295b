"""Stepping through `mujoco.batch` behind a pure callback: from a GPU, or where the library in src/ was not built."""

import collections
import functools

import jax
import mujoco
import numpy as np
from mujoco import batch

from mjxsim.physics.engines import containers
from mjxsim.physics.engines.containers import CONTACT_FIELDS
from mjxsim.physics.engines.native.fields import CONTACT_OUTPUTS, Request, Result, output_shapes, result_shapes
from mjxsim.physics.model.shared import INTEGRATED_FIELDS, SharedModel, fields
from render.common import memory
from render.common.devices import usable_cores
from render.common.errors import MUJOCO_STOPPED

_Warning = mujoco.mjtWarning
_DIVERGENCE = [_Warning.mjWARN_BADQPOS, _Warning.mjWARN_BADQVEL, _Warning.mjWARN_BADQACC, _Warning.mjWARN_BADCTRL]
_NO_ROOM = [_Warning.mjWARN_CONTACTFULL, _Warning.mjWARN_CNSTRFULL]
_WARNING_COUNT = 1  # the column of `Batch.warning` that says how often it was raised
_EARLY = 1e-6  # of a timestep


class Stepper:
    """Steps batches of one model. All that a step depends on is passed in on each call, so the callback is pure."""

    def __init__(self, shared: SharedModel, worlds: int) -> None:
        _require_arenas(shared.mj, worlds)
        self._shared = shared
        self._mj = shared.mj
        self._worlds = worlds
        self._start = fields(shared.start)
        self._outputs = output_shapes(shared)
        self._first_history = mujoco.MjData(shared.mj).history.copy()
        # Devices call back concurrently, so each call borrows a Batch of its own; deque operations are atomic.
        self._idle_by_size: dict[int, collections.deque[batch.Batch]] = {}

    def __call__(self, count: int, request: Request) -> Result:
        on_host = functools.partial(self._step_on_host, count)
        return jax.pure_callback(on_host, result_shapes(self._shared, request), request, vmap_method="sequential")

    def _step_on_host(self, count: int, request: Request) -> Result:
        request = jax.device_get(request)
        size = len(request.diverged)
        sims = self._borrow(size)
        views = {name: sims.bind(name) for name in self._outputs}
        self._write_inputs(sims, request)
        diverged = self._step(sims, count, np.array(request.diverged), _has_sound_model(request))
        contacts, left_out = self._read_contacts(sims)
        outputs = {name: view.astype(self._outputs[name].dtype).reshape(size, -1) for name, view in views.items()}
        qpos = sims.bind("qpos")
        remainder = (qpos - qpos.astype(request.remainder.dtype)).astype(request.remainder.dtype)
        overflow = left_out | _warned(sims, _NO_ROOM)
        self._idle_by_size[size].append(sims)
        return Result(diverged, overflow, remainder, contacts, outputs)  # type: ignore[arg-type]

    def _borrow(self, size: int) -> batch.Batch:
        idle = self._idle_by_size.setdefault(size, collections.deque())
        try:
            return idle.pop()
        except IndexError:
            share_of_cores = max(1, usable_cores() * size // self._worlds)
            return batch.Batch(self._mj, size, min(size, share_of_cores), persistent=True)

    def _write_inputs(self, sims: batch.Batch, request: Request) -> None:
        for name, leaf in request.leaves.items():
            view = sims.expand(name)
            view[:] = leaf.reshape(view.shape)
        if request.leaves:
            sims.set_const()
        sims.reset(stage=mujoco.mjtStage.mjSTAGE_NONE)
        for name, given in request.inputs.items():
            value = np.asarray(given)
            if name in ("time", "history"):
                value = _snap_to_timesteps(value, self._mj.opt.timestep)
            view = sims.bind(name)
            view[:] = value.reshape(view.shape)
        sims.bind("qpos")[:] += request.remainder
        self._snap_ticks(sims)

    def _snap_ticks(self, sims: batch.Batch) -> None:
        """Put each sensor's last tick just before its exact time, so that no rounding makes the next one late."""
        mj = self._mj
        for sensor in np.flatnonzero(mj.sensor_interval[:, 0] > 0):
            period = mj.sensor_interval[sensor, 0]
            address = mj.sensor_historyadr[sensor]
            first = self._first_history[address]
            ticks = sims.bind("history")[:, address]
            ticks[:] = first + period * np.round((ticks - first) / period) - _EARLY * mj.opt.timestep

    def _step(self, sims: batch.Batch, count: int, diverged: np.ndarray, has_sound_model: np.ndarray) -> np.ndarray:
        """Step the sound worlds, put the others at the start, and say which have diverged."""
        time = sims.bind("time")
        end_time = time + count * self._mj.opt.timestep
        try:
            if count and not diverged.all():
                sims.step(np.flatnonzero(~diverged), count)
        except batch.SimulationError as error:
            unexplained = error.ids[(has_sound_model & ~_warned(sims, _DIVERGENCE))[error.ids]]
            if len(unexplained):
                raise RuntimeError(MUJOCO_STOPPED + sims.error(int(unexplained[0]))) from None
            diverged[error.ids] = True
        diverged |= _warned(sims, _DIVERGENCE)  # MuJoCo restarts a world that blows up, and only these tell.
        for name in INTEGRATED_FIELDS:
            if self._start[name].size:
                sims.bind(name)[diverged] = self._start[name]
        time[:] = end_time
        sims.forward()
        return diverged

    def _read_contacts(self, sims: batch.Batch) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Read each world's contacts, the deepest first, and whether one that carries force had no slot."""
        outputs = {name: np.repeat(self._start[name][None], sims.nsim, 0) for name in CONTACT_OUTPUTS}
        left_out = np.zeros(sims.nsim, bool)
        slots = len(self._start["_impl.contact.dist"])
        if not slots:
            return outputs, left_out
        scratch = mujoco.MjData(self._mj)
        for world in range(sims.nsim):
            contact = sims.get_data(world, scratch).contact
            order = np.argsort(contact.dist, kind="stable")
            deepest = order[:slots]
            for name in CONTACT_FIELDS:
                filled = outputs[f"_impl.contact.{name}"][world, : len(deepest)]
                filled[:] = getattr(contact, name)[deepest].reshape(filled.shape)
            friction = outputs["_impl.contact.friction"][world, : len(deepest)]
            friction[contact.dim[deepest] == 1] = 0

            slot_forces = outputs["_impl.efc_force"][world].reshape(slots, -1)
            for slot, index in enumerate(order):
                force = self._contact_rows(scratch, contact[index])
                if slot < slots:
                    slot_forces[slot, : len(force)] = force
                else:
                    left_out[world] |= force.any()
        return outputs, left_out

    def _contact_rows(self, data: mujoco.MjData, contact: mujoco.MjContact) -> np.ndarray:
        """Return a contact's rows of efc_force, less its adhesion, as mj_contactForce counts it."""
        if contact.efc_address < 0:  # the solver left the contact out
            return np.zeros(0)
        rows = containers.contact_rows(self._mj, contact.dim)
        force = data.efc_force[contact.efc_address : contact.efc_address + rows].copy()
        along_normal = 1 if containers.has_elliptic_cones(self._mj) else rows
        force[:along_normal] -= contact.adhesion / along_normal
        return force


def _has_sound_model(request: Request) -> np.ndarray:
    """Find which worlds drew only finite numbers."""
    sound = np.ones(len(request.diverged), bool)
    for leaf in request.leaves.values():
        sound &= np.isfinite(leaf).reshape(len(sound), -1).all(1)
    return sound


def _warned(sims: batch.Batch, warnings: list[mujoco.mjtWarning]) -> np.ndarray:
    """Find which worlds raised any of these warnings."""
    return sims.warning[:, [int(warning) for warning in warnings], _WARNING_COUNT].any(1)


def _require_arenas(mj: mujoco.MjModel, worlds: int) -> None:
    """Check the limit on mapped memory, which alone matters, since an arena is mapped but hardly touched."""
    limits = memory.mapping_limits()
    if limits:
        needed = worlds * mj.narena // jax.process_count() + memory.overhead()
        remedy = 'use fewer worlds, lower <size memory>, or use physics="mjx"'
        memory.require(needed, f"C MuJoCo's arenas for {worlds:,} worlds", remedy, min(limits))


def _snap_to_timesteps(times: np.ndarray, timestep: float) -> np.ndarray:
    """Undo float32's rounding of times, which would shift a delayed signal by a whole step."""
    nearest = np.round(times.astype(np.float64) / timestep) * timestep
    return np.where(nearest.astype(times.dtype) == times, nearest, times)
