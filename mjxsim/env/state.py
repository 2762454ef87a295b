"""State of an Env's episodes, and the names under which its arrays are stored."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree
from mujoco import mjx

import render
from mjxsim.physics.state import State
from render.common.errors import UserError

T = TypeVar("T")
Obs = dict[str, jax.Array]
Visit = Callable[[str, jax.Array], jax.Array]  # given an array and its stored name, returns the array to take its place
_WORKING_ARRAYS = ("engine/mjx/contact/", "engine/mjx/efc_")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EnvState:
    """State of every world's episode. Each array has a leading worlds axis.

    Attributes:
        sim: The physics state. For example, `sim.data.qpos` is (worlds, nq).
        memory: The task's own pytree, as `Task.reset` made it for each world: arrays (worlds, ...).
        look: Each world's `Task.look`: by site, `visible` is (worlds,) bool and `color` is (worlds, 3, 4).
        steps: (worlds,) int32, the steps taken since the episode began.
    """

    sim: State
    memory: PyTree
    look: render.Look
    steps: jax.Array
    _key: jax.Array  # (worlds,)
    _delay: jax.Array  # (worlds,), in steps
    _actions: jax.Array  # (worlds, longest delay + 1, action_size), the newest first
    _stacks: Obs  # each camera's frame stack
    _held: dict[str, render.Frame] = dataclasses.field(default_factory=dict)  # of the cameras that skip steps
    _real: dict[str, jax.Array] = dataclasses.field(default_factory=dict)  # the delays, past and cameras of `Real`

    def to_arrays(self) -> dict[str, jax.Array]:
        """Flatten the state for storage, under names that later releases keep.

        Returns:
            Arrays (worlds, ...) by name, such as "episode/steps" and "physics/data/qpos". Random keys are given as
            their uint32 data, so `numpy.savez` takes them all.
        """
        arrays: dict[str, jax.Array] = {}

        def collect(name: str, array: jax.Array) -> jax.Array:
            if name in arrays:
                raise UserError(f"two arrays of the state would both be stored as {name}; rename one of them")
            arrays[name] = _key_data(array)
            return array

        _map_state(collect, self)
        return arrays

    def with_arrays(self, arrays: Mapping[str, jax.Array | np.ndarray]) -> "EnvState":
        """Rebuild a stored state. This one, such as a fresh one from `Env.reset`, gives only the structure.

        Args:
            arrays: What `to_arrays` gave for the same task, scene and number of worlds. Other names are ignored.

        Returns:
            A state that holds those arrays as they are, on the host or on a device.

        Raises:
            ValueError: If an array is missing or has another shape.
        """

        def look_up(name: str, like: jax.Array) -> jax.Array:
            stored = arrays.get(name)
            if stored is not None and name.startswith(_WORKING_ARRAYS):
                stored = _padded(stored, like.shape)
            if stored is None or stored.shape != _key_data(like).shape:
                raise UserError(f"saved with another shape of {name}; the task or the scene has changed")
            if _is_key(like):
                return jax.random.wrap_key_data(jnp.asarray(stored), impl=jax.random.key_impl(like))
            return stored  # type: ignore[return-value]

        return _map_state(look_up, self)


def _padded(stored: jax.Array | np.ndarray, shape: tuple[int, ...]) -> jax.Array | np.ndarray:
    """Return a stored array with zeros for the contact slots and constraint rows that an older release did not have."""
    if stored.ndim != len(shape) or stored.ndim < 2 or stored.shape[1] >= shape[1]:
        return stored
    missing = np.zeros((len(stored), shape[1] - stored.shape[1], *stored.shape[2:]), stored.dtype)
    return np.concatenate([stored, missing], 1)


def _map_state(visit: Visit, state: EnvState) -> EnvState:
    """Visit every array. The strings here are a storage format: fields may be renamed, but they may not."""
    look = render.Look(
        visible=_map_tree(visit, "look/visible", state.look.visible),
        color=_map_tree(visit, "look/color", state.look.color),
    )
    return EnvState(
        sim=_map_physics(visit, state.sim),
        memory=_map_tree(visit, "task/memory", state.memory),
        look=look,
        steps=visit("episode/steps", state.steps),
        _key=visit("episode/key", state._key),
        _delay=visit("episode/action_delay", state._delay),
        _actions=visit("episode/actions", state._actions),
        _stacks=_map_tree(visit, "episode/frames", state._stacks),
        _held=_map_tree(visit, "episode/held_frames", state._held),
        _real=_map_tree(visit, "episode/real", state._real),
    )


def _map_physics(visit: Visit, sim: State) -> State:
    return State(
        data=_map_data(visit, sim.data),
        diverged=visit("physics/diverged", sim.diverged),
        overflow=visit("physics/overflow", sim.overflow),
        _leaves=_map_tree(visit, "physics/model", sim._leaves),
        _remainder=visit("physics/qpos_remainder", sim._remainder),
    )


def _map_data(visit: Visit, data: mjx.Data) -> mjx.Data:
    """Visit the data. MuJoCo's own fields go by MuJoCo's names. MJX's working arrays have a prefix to themselves."""
    common = _map_tree(visit, "physics/data", data.replace(_impl=None))
    return common.replace(_impl=_map_tree(visit, "engine/mjx", data._impl))


def _map_tree(visit: Visit, prefix: str, tree: T) -> T:
    """Visit a tree whose keys are not ours to choose, such as a task's memory or a dict by site name."""

    def visit_leaf(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
        keys = [jax.tree_util.keystr((key,), simple=True) for key in path]
        return visit("/".join([prefix, *keys]), leaf)

    return jax.tree.map_with_path(visit_leaf, tree)


def _is_key(array: jax.Array) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def _key_data(array: jax.Array) -> jax.Array:
    return jax.random.key_data(array) if _is_key(array) else array
