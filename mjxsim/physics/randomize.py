"""Finding the model leaves that a `randomize` function changes, and refusing those that would have no effect."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics import constants, substitutes
from mjxsim.physics.features import element
from mjxsim.physics.model import Leaves, Shared, fields
from mjxsim.physics.step import uncovered

Randomize = Callable[[jax.Array, mjx.Model], mjx.Model]

_NEVER = {
    "opt.timestep": "every world shares sim.dt",
    "hfield_data": "every world shares the height fields",
    **dict.fromkeys(constants.DERIVED, "it is derived, and follows the fields that it comes from"),
}
_UNREAD_BY_MJX = (
    *("jnt_stiffnesspoly", "dof_dampingpoly", "tendon_stiffnesspoly", "tendon_dampingpoly"),
    *("geom_gap", "pair_gap", "geom_fluid"),
)
_SAMPLES = 32


def _same(a: Any, b: Any) -> bool:
    if a is b or isinstance(b, jax.core.Tracer):
        return a is b
    return all(np.array_equal(x, y) for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True))


def _changed(shared: Shared, randomize: Randomize) -> list[str]:
    before, names = fields(shared.model), []

    def probe(key: jax.Array) -> None:
        try:
            model = randomize(key, shared.model)
        except AttributeError as error:
            if not isinstance(error.obj, np.ndarray):
                raise
            name = next((name for name, value in before.items() if value is error.obj), "a NumPy field")
            raise ValueError(f"randomize cannot change {name}: it is static, so every world shares it") from error
        if not isinstance(model, mjx.Model):
            raise ValueError(f"randomize must return an mjx.Model, got {type(model).__name__}")
        for name, value in fields(model).items():
            if _same(before[name], value):
                continue
            if name not in shared.arrays or "_impl" in name or name in _NEVER:
                reason = _NEVER.get(name, "it is static, so every world shares it")
                raise ValueError(f"randomize cannot change {name}: {reason}")
            if jnp.shape(value) != before[name].shape:
                raise ValueError(
                    f"randomize must keep the shape {before[name].shape} of {name}, got {jnp.shape(value)}"
                )
            names.append(name)

    with jax.disable_jit():  # A jitted function would hand back every leaf as a new array.
        jax.eval_shape(probe, jax.random.key(0))
    return names


def _inert_rows(mj: mujoco.MjModel, physics: str) -> dict[str, tuple[np.ndarray, str]]:
    """For some fields, the rows on which a change has no effect, and why."""
    free = np.isin(np.arange(mj.nbody), mj.jnt_bodyid[mj.jnt_type == mujoco.mjtJoint.mjJNT_FREE])
    inert = {
        "geom_size": (mj.geom_dataid >= 0, "its mesh or height field sets its size"),
        "body_pos": (free, "a free body's pose is in qpos, so set it at reset"),
        "body_quat": (free, "a free body's pose is in qpos, so set it at reset"),
    }
    if physics != "mjx" or (mjx.is_sparse(mj) and uncovered(mj)):
        # A sparse inertia matrix has no room for the terms that these changes would add.
        simple, remedy = mj.body_simple > 0, 'its body is compiled as simple; give that simple="false"'
        inert |= dict.fromkeys(("body_ipos", "body_iquat"), (simple, remedy))
        inert |= dict.fromkeys(("jnt_pos", "jnt_axis"), (simple[mj.jnt_bodyid], remedy))
    if physics == "mjx" and (uncovered(mj) or mj.nhfield):
        fixed = np.isin(np.arange(mj.ngeom), substitutes.substituted(mj))
        inert["geom_size"] = (fixed | (mj.geom_dataid >= 0), "a mesh or a height field sets the size that collides")
    remedy = 'the engine leaves out what is zero in the MJCF; give it a value there, or use physics="mujoco"'
    if physics == "mjx":
        inert["dof_frictionloss"] = (mj.dof_frictionloss == 0, remedy)
        inert["tendon_frictionloss"] = (mj.tendon_frictionloss == 0, remedy)
    if physics != "mujoco":
        inert["body_gravcomp"] = (np.full(mj.nbody, not mj.flg_gravcomp), remedy)
    return inert


class Randomizer:
    """Draws the leaves that differ between worlds."""

    def __init__(self, shared: Shared, randomize: Randomize | None, physics: str) -> None:
        self._shared, self._randomize = shared, randomize
        self.names = _changed(shared, randomize) if randomize else []
        if physics != "mujoco":
            self._refuse_unread(physics)
        self._refuse_inert(physics)

    def __call__(self, keys: jax.Array) -> Leaves:
        return constants.derive(self._shared, jax.vmap(self._draw)(keys)) if self.names else {}

    def _draw(self, key: jax.Array) -> Leaves:
        assert self._randomize is not None
        drawn = fields(self._randomize(key, self._shared.model))
        return {name: jnp.asarray(drawn[name], self._shared.arrays[name].dtype) for name in self.names}

    def _refuse_unread(self, physics: str) -> None:
        still_air = (
            () if self._shared.model.opt._impl.has_fluid_params else ("opt.density", "opt.viscosity", "opt.wind")
        )
        for name in self.names:
            if (physics == "mjx" and name in _UNREAD_BY_MJX) or name in still_air:
                raise ValueError(f'physics="{physics}" would ignore a randomised {name} here: use physics="mujoco"')

    def _refuse_inert(self, physics: str) -> None:
        """Which rows change shows only in values, so look at a sample of draws."""
        inert = _inert_rows(self._shared.mj, physics)
        suspects = [name for name in self.names if name in inert and inert[name][0].any()]
        if not suspects:
            return

        def sample() -> list[jax.Array]:
            drawn = jax.vmap(self._draw)(jax.random.split(jax.random.key(0), _SAMPLES))
            return [drawn[name] for name in suspects]

        for name, values in zip(suspects, jax.device_get(jax.jit(sample)()), strict=True):
            rows, reason = inert[name]
            moved = (values != self._shared.arrays[name]).reshape(_SAMPLES, len(rows), -1).any(axis=(0, 2))
            for row in np.flatnonzero(rows & moved).tolist():
                raise ValueError(f"randomize cannot change {name} of {element(self._shared.mj, name, row)}: {reason}")
