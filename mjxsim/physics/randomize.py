"""Finding the model leaves that a `randomize` function changes, and refusing those that would have no effect."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from mjxsim.physics import derived as constants
from mjxsim.physics.features import element
from mjxsim.physics.ignored import Inert
from mjxsim.physics.model import Leaves, SharedModel, fields
from render.support.errors import UserError

Randomize = Callable[[jax.Array, mjx.Model], mjx.Model]

_NEVER = {
    "opt.timestep": "every world shares sim.dt",
    "hfield_data": "every world shares the height fields",
    **dict.fromkeys(constants.DERIVED, "it is derived, and follows the fields that it comes from"),
}
_SAMPLES = 32


def _same(a: Any, b: Any) -> bool:
    if a is b or isinstance(b, jax.core.Tracer):
        return a is b
    return all(np.array_equal(x, y) for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True))


def _changed(shared: SharedModel, randomize: Randomize) -> list[str]:
    before, names = fields(shared.model), []

    def probe(key: jax.Array) -> None:
        try:
            model = randomize(key, shared.model)
        except AttributeError as error:
            if not isinstance(error.obj, np.ndarray):
                raise
            name = next((name for name, value in before.items() if value is error.obj), "a NumPy field")
            raise UserError(f"randomize cannot change {name}: it is static, so every world shares it") from error
        if not isinstance(model, mjx.Model):
            raise UserError(f"randomize must return an mjx.Model, got {type(model).__name__}")
        for name, value in fields(model).items():
            if _same(before[name], value):
                continue
            if name not in shared.arrays or "_impl" in name or name in _NEVER:
                reason = _NEVER.get(name, "it is static, so every world shares it")
                raise UserError(f"randomize cannot change {name}: {reason}")
            if jnp.shape(value) != before[name].shape:
                raise UserError(f"randomize must keep the shape {before[name].shape} of {name}, got {jnp.shape(value)}")
            names.append(name)

    with jax.disable_jit():  # A jitted function would hand back every leaf as a new array.
        jax.eval_shape(probe, jax.random.key(0))
    return names


class Randomizer:
    """Draws the leaves that differ between worlds."""

    def __init__(self, shared: SharedModel, randomize: Randomize | None, inert: Inert) -> None:
        self._shared, self._randomize = shared, randomize
        self.names = _changed(shared, randomize) if randomize else []
        for name in self.names:
            if name in inert.fields:
                raise UserError(f'this engine would ignore a randomised {name} here: use physics="mujoco"')
        self._refuse_rows(inert.rows)

    def __call__(self, keys: jax.Array) -> Leaves:
        return constants.derive(self._shared, jax.vmap(self._draw)(keys)) if self.names else {}

    def _draw(self, key: jax.Array) -> Leaves:
        assert self._randomize is not None
        drawn = fields(self._randomize(key, self._shared.model))
        return {name: jnp.asarray(drawn[name], self._shared.arrays[name].dtype) for name in self.names}

    def _refuse_rows(self, inert: dict[str, tuple[np.ndarray, str]]) -> None:
        """Which rows change shows only in values, so look at a sample of draws."""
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
                raise UserError(f"randomize cannot change {name} of {element(self._shared.mj, name, row)}: {reason}")
