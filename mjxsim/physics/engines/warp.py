"""physics="warp": MuJoCo Warp's kernels. States keep the containers that the other engines use."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx
from mujoco.mjx import warp as mjxw
from mujoco.mjx._src.math import quat_mul

from mjxsim.physics import derived as constants
from mjxsim.physics.batched.dynamics.kinematics import refresh_poses
from mjxsim.physics.engines import native
from mjxsim.physics.model import Model, SharedModel, fields
from mjxsim.physics.state import State
from render.support.errors import UserError

_POOL = (*native.CONTACT, "dim", "efc_address", "worldid")


def put(mj: mujoco.MjModel) -> tuple[mjx.Model, mjx.Data, dict[str, Any]]:
    if not mjxw.WARP_INSTALLED:
        raise UserError('physics="warp" needs NVIDIA Warp; install it with: pip install "mjxsim[warp]"')
    if mj.nhistory or mj.nplugin:
        raise UserError('physics="warp" cannot simulate delays or plugins: remove them, or use physics="mujoco"')
    return native.put(mj)


class Stepper:
    def __init__(self, shared: SharedModel, randomised: list[str]) -> None:
        from mjxsim.physics.engines import warp_call  # only now is Warp known to be there

        try:
            self._substeps = warp_call.Substeps(shared)
        except (NotImplementedError, ValueError) as error:
            raise UserError(f'physics="warp" cannot simulate this scene ({error}); use physics="mujoco"') from None
        batchable = mjxw.types._BATCH_DIM["Model"]
        self._varying = {name for name in self._substeps.model_fields if batchable.get(name.replace(".", "__"))}
        for name in randomised:
            if name not in self._varying and name not in constants.DERIVED and not name.startswith("cam_"):
                raise UserError(f'physics="warp" shares {name} between worlds: use physics="mjx" to randomise it')

        self._given = (*warp_call.MOTION, *native.HELD, "geom_xpos")
        public = [name for name in fields(shared.start) if name in self._substeps.data_fields]
        # What is copied out of Warp's data: its name there, and in ours.
        self._reported = {name: name for name in public if name not in (*self._given, "qfrc_inverse")}
        self._reported |= {name: f"_impl.{name}" for name in native.INTERNAL}
        kinds = mjxw.mjwp_types.OverflowType
        self._dropped = ~int(kinds.ITERATIONS | kinds.LS_ITERATIONS | kinds.BADQACC)

    def advance(self, shared: SharedModel, count: int, state: State) -> State:
        model = {name: x for name, x in state._leaves.items() if name in self._varying}
        given = {name: getattr(state.data, name) for name in self._given}
        # Warp never poses a geom that is welded to the world, so it is given all poses.
        given["geom_xquat"] = shared.each_world(_geom_orientations, state._leaves, state.data)
        wanted = [*self._reported, *(f"contact.{name}" for name in _POOL), "nacon", "efc.force", "overflow"]
        motion, diverged, report = self._substeps(count, model, given, state.diverged, wanted)

        before = fields(state.data)
        found = {
            ours: report[theirs].reshape(before[ours].shape).astype(before[ours].dtype)
            for theirs, ours in self._reported.items()
            if theirs in report
        }
        pool = {name: report[f"contact.{name}"] for name in _POOL}
        found |= _slots(shared, pool, report["nacon"][0], report["efc.force"])
        data = refresh_poses(Model(shared, state._leaves), state.data.tree_replace(motion | found))
        overflow = report["overflow"] & self._dropped != 0
        return dataclasses.replace(state, data=data, diverged=diverged, overflow=overflow)


def _geom_orientations(model: mjx.Model, data: mjx.Data) -> jax.Array:
    return jax.vmap(quat_mul)(data.xquat[model.geom_bodyid], model.geom_quat)


def _slots(shared: SharedModel, pool: dict[str, jax.Array], count: jax.Array, force: jax.Array) -> dict[str, jax.Array]:
    """Deal the contacts, which Warp keeps in one pool, into each world's slots, the deepest first."""
    blank, worlds, places = shared.start._impl.contact, len(force), jnp.arange(len(pool["dist"]))
    if not len(blank.dist):
        return {}
    world = jnp.where(places < count, pool["worldid"], worlds)
    order = jnp.lexsort((pool["dist"], world))
    world, pool = world[order], jax.tree.map(lambda x: x[order], pool)
    slot = places - jnp.searchsorted(world, world)

    def deal(empty: Any, values: jax.Array) -> jax.Array:
        values = values.reshape(len(values), *empty.shape[1:]).astype(empty.dtype)
        return jnp.broadcast_to(empty, (worlds, *empty.shape)).at[world, slot].set(values, mode="drop")

    pool["friction"] *= (pool["dim"] > 1)[:, None]
    found = {f"_impl.contact.{name}": deal(getattr(blank, name), pool[name]) for name in native.CONTACT}
    found |= {f"_impl.contact.geom{i + 1}": found["_impl.contact.geom"][..., i] for i in range(2)}
    no_force = shared.start._impl.efc_force.reshape(len(blank.dist), -1)
    address, row = pool["efc_address"][:, :1], jnp.arange(no_force.shape[1])[None]
    used = pool["dim"] if shared.mj.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC else jnp.maximum(2 * pool["dim"] - 2, 1)
    forces = force.at[world[:, None], address + row].get(mode="fill", fill_value=0)
    forces = jnp.where((address >= 0) & (row < used[:, None]), forces, 0)
    return found | {"_impl.efc_force": deal(no_force, forces).reshape(worlds, -1)}
