"""Engine of physics="warp": MuJoCo Warp's kernels. This module can be imported without Warp."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx import warp as mjx_warp
from mujoco.mjx._src.math import quat_mul

from mjxsim.physics.batched.dynamics.kinematics import refresh_poses
from mjxsim.physics.derived import DERIVED
from mjxsim.physics.engines import containers
from mjxsim.physics.engines.containers import CONTACT_FIELDS, IMPL_FIELDS
from mjxsim.physics.engines.protocol import Advance, LoadedModel
from mjxsim.physics.model import ignored_fields
from mjxsim.physics.model.elements import Refused
from mjxsim.physics.model.ignored_fields import IgnoredChanges
from mjxsim.physics.model.shared import HELD_FIELDS, Model, SharedModel, fields
from mjxsim.physics.state import State

RUNS_IN_JAX = False

# The fields of Warp's contacts, which all the worlds of a device keep in one pool.
_POOL_FIELDS = (*CONTACT_FIELDS, "dim", "efc_address", "worldid")


def load(mj: mujoco.MjModel) -> LoadedModel:
    """See `Engine.load`."""
    if not mjx_warp.WARP_INSTALLED:
        raise Refused('physics="warp" needs NVIDIA Warp; install it with: pip install "mjxsim[warp]"')
    if mj.nhistory or mj.nplugin:
        raise Refused('physics="warp" cannot simulate delays or plugins: remove them, or use physics="mujoco"')

    from mjxsim.physics.engines import warp_call  # It imports Warp.

    if jax.default_backend() == "gpu" and not warp_call.sees_a_card():
        raise Refused('physics="warp" finds no CUDA device, as with too old a driver; use physics="mujoco"')
    try:
        own_bytes = warp_call.bytes_per_world(mj)
    except (NotImplementedError, ValueError) as error:
        raise _cannot_simulate(error) from None
    return containers.load(mj)._replace(own_bytes=own_bytes)


def _cannot_simulate(error: Exception) -> Refused:
    return Refused(f'physics="warp" cannot simulate this scene ({error}); use physics="mujoco"')


def ignored_changes(shared: SharedModel) -> IgnoredChanges:
    """See `Engine.ignored_changes`."""
    mj = shared.mj
    rows = (
        ignored_fields.in_every_engine(shared)
        | ignored_fields.of_simple_bodies(mj)
        | ignored_fields.absent_gravity_compensation(mj)
    )
    return IgnoredChanges(ignored_fields.absent_fluid(shared), rows)


def make_advance(shared: SharedModel, worlds: int, randomized: list[str]) -> Advance:
    """See `Engine.make_advance`."""
    return _Stepper(shared, randomized).advance


class _Stepper:
    """Translates between a State and the fields of Warp's own model and data."""

    def __init__(self, shared: SharedModel, randomized: list[str]) -> None:
        from mjxsim.physics.engines import warp_call  # It imports Warp, which `load` has found.

        self._shared = shared
        try:
            self._substeps = warp_call.Substeps(shared)
        except (NotImplementedError, ValueError) as error:
            raise _cannot_simulate(error) from None

        has_worlds_axis = mjx_warp.types._BATCH_DIM["Model"]
        self._per_world = {name for name in self._substeps.model_fields if has_worlds_axis.get(name.replace(".", "__"))}
        for name in randomized:
            if name not in self._per_world and name not in DERIVED and not name.startswith("cam_"):
                raise Refused(f'physics="warp" shares {name} between worlds: use physics="mjx" to randomise it')

        self._inputs = (*warp_call.MOTION_FIELDS, *HELD_FIELDS, "geom_xpos")
        in_both = [name for name in fields(shared.start) if name in self._substeps.data_fields]
        # What is copied out of Warp's data: its name there, and in ours.
        self._outputs = {name: name for name in in_both if name not in (*self._inputs, "qfrc_inverse")}
        self._outputs |= {name: f"_impl.{name}" for name in IMPL_FIELDS}

        # Warp's other overflow flags say that a contact or a constraint was dropped.
        flags = mjx_warp.mjwp_types.OverflowType
        self._dropped_flags = ~int(flags.ITERATIONS | flags.LS_ITERATIONS | flags.BADQACC)

    def advance(self, count: int, state: State) -> State:
        shared = self._shared
        leaves = {name: value for name, value in state._leaves.items() if name in self._per_world}
        inputs = {name: getattr(state.data, name) for name in self._inputs}
        # Warp never poses a geom that is welded to the world, so it is given all poses.
        inputs["geom_xquat"] = shared.each_world(_geom_orientations, state._leaves, state.data)
        wanted = [*self._outputs, *(f"contact.{name}" for name in _POOL_FIELDS), "nacon", "efc.force", "overflow"]
        motion, diverged, report = self._substeps(count, leaves, inputs, state.diverged, wanted)

        before = fields(state.data)
        outputs = {
            ours: report[theirs].reshape(before[ours].shape).astype(before[ours].dtype)
            for theirs, ours in self._outputs.items()
            if theirs in report
        }
        pool = {name: report[f"contact.{name}"] for name in _POOL_FIELDS}
        outputs |= _contact_slots(shared, pool, report["nacon"][0], report["efc.force"])
        data = refresh_poses(Model(shared, state._leaves), state.data.tree_replace(motion | outputs))
        overflow = (report["overflow"] & self._dropped_flags) != 0
        return dataclasses.replace(state, data=data, diverged=diverged, overflow=overflow)


def _geom_orientations(model: mjx.Model, data: mjx.Data) -> jax.Array:
    return jax.vmap(quat_mul)(data.xquat[model.geom_bodyid], model.geom_quat)


def _contact_slots(
    shared: SharedModel, pool: dict[str, jax.Array], count: jax.Array, efc_force: jax.Array
) -> dict[str, jax.Array]:
    """Scatter the first `count` contacts of the pool into each world's slots, the deepest first."""
    blank = shared.start._impl.contact
    if not len(blank.dist):
        return {}
    worlds = len(efc_force)
    index = jnp.arange(len(pool["dist"]))
    world = jnp.where(index < count, pool["worldid"], worlds)  # Unused entries sort last, and are dropped.
    order = jnp.lexsort((pool["dist"], world))
    world = world[order]
    pool = jax.tree.map(lambda x: x[order], pool)
    slot = index - jnp.searchsorted(world, world)

    def scatter(empty: np.ndarray, values: jax.Array) -> jax.Array:
        values = values.reshape(len(values), *empty.shape[1:]).astype(empty.dtype)
        return jnp.broadcast_to(empty, (worlds, *empty.shape)).at[world, slot].set(values, mode="drop")

    pool["friction"] = jnp.where((pool["dim"] > 1)[:, None], pool["friction"], 0)
    slots = {f"_impl.contact.{name}": scatter(getattr(blank, name), pool[name]) for name in CONTACT_FIELDS}
    slots |= containers.geom_columns(slots["_impl.contact.geom"])

    no_force = shared.start._impl.efc_force.reshape(len(blank.dist), -1)
    row = jnp.arange(no_force.shape[1])[None]
    first_row = pool["efc_address"][:, :1]
    condim = pool["dim"][:, None]
    rows_used = condim if containers.has_elliptic_cones(shared.mj) else jnp.maximum(2 * (condim - 1), 1)
    forces = efc_force.at[world[:, None], first_row + row].get(mode="fill", fill_value=0)
    forces = jnp.where((first_row >= 0) & (row < rows_used), forces, 0)
    slots["_impl.efc_force"] = scatter(no_force, forces).reshape(worlds, -1)
    return slots
