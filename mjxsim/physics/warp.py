"""physics="warp": MuJoCo Warp's kernels, through MJX. States keep the containers that the other engines use."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx
from mujoco.mjx import warp as mjxw

from mjxsim.physics import constants, native, substeps
from mjxsim.physics.kinematics import refresh_poses
from mjxsim.physics.model import Model, Shared, fields
from mjxsim.physics.state import State
from mjxsim.physics.substeps import Motion

_CONTACTS, _ROWS = 48, 192  # for each world, unless <size nconmax njmax> says otherwise
_MOVING = Motion._fields[:-1]
# Warp never poses a geom that is welded to the world, so it is given all poses.
_HELD = (*native.HELD, "geom_xpos", "geom_xmat")


def put(mj: mujoco.MjModel) -> tuple[mjx.Model, mjx.Data, dict[str, Any]]:
    if not mjxw.WARP_INSTALLED:
        raise ValueError('physics="warp" needs NVIDIA Warp; install it with: pip install "mjxsim[warp]"')
    if mj.nhistory or mj.nplugin:
        raise ValueError('physics="warp" cannot simulate delays or plugins: remove them, or use physics="mujoco"')
    return native.put(mj)


class Stepper:
    def __init__(self, shared: Shared, randomised: list[str]) -> None:
        mjxw.warp.config.log_level = mjxw.warp.LOG_WARNING
        try:
            model = mjx.put_model(shared.mj, impl="warp", device=jax.local_devices()[0])
        except (NotImplementedError, ValueError) as error:
            raise ValueError(f'physics="warp" cannot simulate this scene ({error}); use physics="mujoco"') from None
        self._model = jax.device_get(model.tree_replace({"opt._impl.warn_overflow": 0}))
        batchable = mjxw.types._BATCH_DIM["Model"]
        self._varying = {name: x.shape for name, x in fields(model).items() if batchable.get(name.replace(".", "__"))}
        for name in randomised:
            if name not in self._varying and name not in constants.DERIVED and not name.startswith("cam_"):
                raise ValueError(f'physics="warp" shares {name} between worlds: use physics="mjx" to randomise it')
        kinds = mjxw.mjwp_types.OverflowType
        self._dropped = ~int(kinds.ITERATIONS | kinds.LS_ITERATIONS | kinds.BADQACC)
        self._unsound = int(kinds.BADQACC)

    def advance(self, shared: Shared, count: int, state: State) -> State:
        mj, worlds = shared.mj, len(state.diverged)
        contacts, rows = (own if own > 0 else usual for own, usual in ((mj.nconmax, _CONTACTS), (mj.njmax, _ROWS)))
        with jax.ensure_compile_time_eval():
            blank = mjx.make_data(mj, jax.local_devices()[0], "warp", naconmax=contacts * worlds, njmax=rows)
        blank = jax.device_get(blank)
        leaves = {n: x.reshape(worlds, *self._varying[n]) for n, x in state._leaves.items() if n in self._varying}

        def each_world(stage: Any, data: mjx.Data) -> mjx.Data:
            return jax.vmap(lambda own, data: stage(self._model.tree_replace(own), data))(leaves, data)

        def substep(motion: Motion, _: jax.Array, data: mjx.Data) -> tuple[Motion, mjx.Data, Any]:
            before = motion.into(data)
            after = each_world(mjx.step, before)
            # All that a step leaves, but for the motion, describes the state before it; with RK4, one of its stages.
            now = each_world(mjx.forward, before) if mj.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else after
            moved = Motion.of(after, state._remainder)
            # Warp stops a world that blows up, and only this flag tells.
            moved = moved._replace(qvel=jnp.where(after._impl.overflow & self._unsound, jnp.nan, moved.qvel))
            return moved, after, (_report(shared, now), after._impl.overflow)

        held = {name: getattr(state.data, name) for name in _HELD}
        start = jax.vmap(lambda held: blank.replace(**held))(held)
        after, (found, flags) = substeps.run(shared, substep, count, state, start)
        data = after.data.tree_replace(
            {n: x for n, x in found.items() if n != "contacts"} | _slots(shared, *found["contacts"])
        )
        data = refresh_poses(Model(shared, state._leaves), data)
        return dataclasses.replace(after, data=data, overflow=flags & self._dropped != 0)


def _report(shared: Shared, data: mjx.Data) -> dict[str, Any]:
    """What is copied out of Warp's data, by its name in ours."""
    ours, theirs = fields(shared.start), fields(data)
    names = [name for name in ours if "." not in name and name not in (*_MOVING, *_HELD, "qfrc_inverse")]
    names += [f"_impl.{name}" for name in ("cinert", "crb", "actuator_velocity", "ten_velocity")]
    found = {name: theirs[name].reshape(-1, *ours[name].shape) for name in names if ours[name].size}
    pool = {
        name: getattr(data._impl, f"contact__{name}") for name in (*native.CONTACT, "dim", "efc_address", "worldid")
    }
    return found | {"contacts": (pool, data._impl.nacon, data._impl.efc__force)}


def _slots(shared: Shared, pool: dict[str, jax.Array], count: jax.Array, force: jax.Array) -> dict[str, jax.Array]:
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
