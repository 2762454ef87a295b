"""Task's methods, with a check of what each returns. The checks run while JAX traces, so they cost nothing later."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree
from mujoco import mjx

import render
from mjxsim.physics.model.shared import STATE_FIELDS
from mjxsim.task import Task
from render.common.errors import UserError

Controls = dict[str, jax.Array]  # the fields of the data that `Task.control` set; "ctrl" is always among them


class Evaluated(NamedTuple):
    """What `Task.evaluate` returned, as arrays."""

    reward: jax.Array
    terminated: jax.Array
    info: dict[str, jax.Array]
    memory: PyTree


class CheckedTask(NamedTuple):
    """Task whose methods raise a UserError that names the method if they return the wrong thing."""

    task: Task

    def look(self, key: jax.Array) -> render.Look:
        look = self.task.look(key)
        if not isinstance(look, render.Look):
            raise self._error("look", "a render.Look", look)
        return look

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, PyTree]:
        result = self.task.reset(key, model, data)
        data, memory = self._as_tuple("reset", result, ("data", "memory"))
        if not isinstance(data, mjx.Data):
            raise self._error("reset", "an mjx.Data first", data)
        return data, memory

    def control(self, model: mjx.Model, data: mjx.Data, memory: PyTree, action: jax.Array) -> tuple[Controls, PyTree]:
        result = self.task.control(model, data, memory, action)
        given, memory = self._as_tuple("control", result, ("ctrl", "memory"))
        if not isinstance(given, mjx.Data):
            given = data.replace(ctrl=given)
        controls = {}
        for name in STATE_FIELDS:
            before = getattr(data, name)
            after = getattr(given, name)
            if name == "ctrl" or after is not before:
                controls[name] = self._as_array("control", name, after, before.shape).astype(before.dtype)
        return controls, memory

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: PyTree) -> Evaluated:
        result = self.task.evaluate(model, data, memory)
        reward, terminated, info, memory = self._as_tuple("evaluate", result, Evaluated._fields)
        if not isinstance(info, Mapping) or "success" not in info:
            raise self._error("evaluate", 'a dict that holds info["success"]', info)
        reward = self._as_array("evaluate", "reward", reward, shape=())
        terminated = self._as_array("evaluate", "terminated", terminated, shape=())
        success = self._as_array("evaluate", 'info["success"]', info["success"], shape=())
        return Evaluated(reward, terminated, {**info, "success": success}, memory)

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: PyTree, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        try:
            obs = self.task.observe(key, model, data, memory, frames)
        except KeyError as error:
            left_out = [name for name in self.task.cameras if name not in frames and error.args == (name,)]
            if not left_out:
                raise
            needs = f"{type(self.task).__name__}.observe reads the camera {left_out[0]!r}"
            raise UserError(f"{needs}, so keep it among the cameras, which are now {list(frames)}") from None
        if not isinstance(obs, Mapping):
            raise self._error("observe", "a dict of arrays", obs)
        return {name: self._as_array("observe", f"obs[{name!r}]", value) for name, value in obs.items()}

    def expert(self, model: mjx.Model, data: mjx.Data, memory: PyTree) -> jax.Array:
        action = self.task.expert(model, data, memory)
        return self._as_array("expert", "an action", action, shape=(self.task.action_size,))

    def conform_memory(self, before: PyTree, after: PyTree) -> PyTree:
        """Cast every world's memory to the dtypes that it had before a step. Its layout must not have changed."""
        wanted = _layout(before)
        found = _layout(after)
        if wanted != found:
            name = type(self.task).__name__
            raise UserError(f"{name}.evaluate must return memory like reset's, {wanted}, not {found}")
        return jax.tree.map(lambda new, old: new.astype(old.dtype), after, before)

    def _as_tuple(self, method: str, result: object, names: tuple[str, ...]) -> Sequence[PyTree]:
        if not isinstance(result, tuple | list) or len(result) != len(names):
            raise self._error(method, f"({', '.join(names)})", result)
        return result

    def _as_array(self, method: str, name: str, value: object, shape: tuple[int, ...] | None = None) -> jax.Array:
        if not isinstance(value, jax.Array | np.ndarray | np.generic | int | float | list | tuple):
            raise self._error(method, f"{name} as an array", value)
        array = jnp.asarray(value)
        if shape is not None and array.shape != shape:
            raise self._error(method, f"{name} of shape {shape}", array)
        return array

    def _error(self, method: str, wanted: str, found: object) -> UserError:
        return UserError(f"{type(self.task).__name__}.{method} must return {wanted}, not {_describe(found)}")


class _Layout(NamedTuple):
    """Structure of one world's memory, and the shape of each leaf."""

    structure: jax.tree_util.PyTreeDef
    shapes: list[tuple[int, ...]]

    def __str__(self) -> str:
        return f"{self.structure} of shapes {self.shapes}"


def _layout(batched_memory: PyTree) -> _Layout:
    leaves, structure = jax.tree.flatten(batched_memory)
    return _Layout(structure, [leaf.shape[1:] for leaf in leaves])


def _describe(value: object) -> str:
    if value is None:
        return "None"
    if isinstance(value, jax.Array | np.ndarray):
        return f"an array of shape {value.shape}"
    if isinstance(value, Mapping):
        return f"a dict of {list(value)}"
    if isinstance(value, tuple | list):
        return f"{len(value)} values"
    return f"a {type(value).__name__}"
