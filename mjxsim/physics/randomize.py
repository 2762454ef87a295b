"""Domain randomisation: finding the fields that a `randomize` function changes, checking them, and drawing them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree
from mujoco import mjx

from mjxsim.physics import derived
from mjxsim.physics.model.elements import Refused, element
from mjxsim.physics.model.ignored_fields import IgnoredChanges, IgnoredRows
from mjxsim.physics.model.shared import Leaves, SharedModel, fields
from render.common.errors import UserError

Randomize = Callable[[jax.Array, mjx.Model], mjx.Model]

_STATIC = "it is static, so every world shares it"
# Array fields that may not be randomised on any engine, and why.
_FORBIDDEN = {
    "opt.timestep": "every world shares sim.dt",
    "hfield_data": "every world shares the height fields",
    **dict.fromkeys(("stat.meansize", "stat.extent", "stat.center"), "it is read only when the scene is loaded"),
    **dict.fromkeys(derived.DERIVED, "it is derived, and follows the fields that it comes from"),
}
_TRIAL_DRAWS = 32  # that are looked at to see which rows change


class Randomizer:
    """Draws the model leaves that differ between worlds.

    Attributes:
        names: The dotted paths of the fields that `randomize` changes.
    """

    def __init__(self, shared: SharedModel, randomize: Randomize | None, ignored: IgnoredChanges) -> None:
        self._shared = shared
        self._randomize = randomize
        self.names = _changed_fields(shared, randomize) if randomize else []
        for name in self.names:
            if name in ignored.fields:
                raise Refused(f'this engine would ignore a randomised {name} here: use physics="mujoco"')
        self._refuse_ignored_rows(ignored.rows)

    def __call__(self, keys: jax.Array) -> Leaves:
        """Draw for each key the randomised fields, and derive the constants that follow from them."""
        if not self.names:
            return {}
        return derived.derive(self._shared, jax.vmap(self._draw)(keys))

    def _draw(self, key: jax.Array) -> Leaves:
        assert self._randomize is not None
        drawn = fields(self._randomize(key, self._shared.model))
        return {name: jnp.asarray(drawn[name], self._shared.arrays[name].dtype) for name in self.names}

    def sample(self, names: list[str]) -> dict[str, np.ndarray]:
        """Draw some draws of these randomised fields, since which rows change, and how, shows only in values."""

        @jax.jit
        def draw() -> Leaves:
            keys = jax.random.split(jax.random.key(0), _TRIAL_DRAWS)
            drawn = jax.vmap(self._draw)(keys)
            return {name: drawn[name] for name in names}

        return jax.device_get(draw()) if names else {}

    def _refuse_ignored_rows(self, ignored: dict[str, IgnoredRows]) -> None:
        suspects = [name for name in self.names if name in ignored and ignored[name].mask.any()]
        draws = self.sample(suspects)
        for name in suspects:
            mask, reason = ignored[name]
            differs = draws[name] != self._shared.arrays[name]
            changed = differs.reshape(_TRIAL_DRAWS, len(mask), -1).any(axis=(0, 2))
            wasted = np.flatnonzero(mask & changed).tolist()
            if wasted:
                culprit = element(self._shared.mj, name, wasted[0])
                raise Refused(f"randomize cannot change {name} of {culprit}: {reason}")


def _changed_fields(shared: SharedModel, randomize: Randomize) -> list[str]:
    """List the fields that `randomize` replaces, found by tracing it once."""
    before = fields(shared.model)
    names = []

    def trace(key: jax.Array) -> None:
        for name, value in fields(_call_checked(randomize, key, shared.model)).items():
            if not _is_unchanged(before[name], value):
                _check_change(shared, name, value)
                names.append(name)

    key = jax.eval_shape(jax.random.key, 0)
    with jax.disable_jit():  # A jitted function would hand back every leaf as a new array.
        jax.eval_shape(trace, key)
    return names


def _call_checked(randomize: Randomize, key: jax.Array, model: mjx.Model) -> mjx.Model:
    try:
        randomized = randomize(key, model)
    except AttributeError as error:
        # Static fields are NumPy arrays, which have no `.at`.
        if not isinstance(error.obj, np.ndarray):
            raise
        name = next((name for name, value in fields(model).items() if value is error.obj), "a NumPy field")
        raise UserError(f"randomize cannot change {name}: {_STATIC}") from error
    if not isinstance(randomized, mjx.Model):
        raise UserError(f"randomize must return an mjx.Model, got {type(randomized).__name__}")
    return randomized


def _is_unchanged(before: PyTree, after: PyTree) -> bool:
    if after is before:
        return True
    if isinstance(after, jax.core.Tracer):
        return False
    pairs = zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True)
    return all(np.array_equal(old, new) for old, new in pairs)


def _check_change(shared: SharedModel, name: str, value: jax.Array) -> None:
    if name in _FORBIDDEN:
        raise UserError(f"randomize cannot change {name}: {_FORBIDDEN[name]}")
    if name not in shared.arrays or "_impl" in name:
        raise UserError(f"randomize cannot change {name}: {_STATIC}")
    shape = shared.arrays[name].shape
    if jnp.shape(value) != shape:
        raise UserError(f"randomize must keep the shape {shape} of {name}, got {jnp.shape(value)}")
