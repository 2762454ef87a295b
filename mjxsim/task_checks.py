"""A task's methods, with a check of what each returns. The checks run while JAX traces, so they cost nothing later."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

import render
from mjxsim.task import Task
from render.support.errors import UserError


class Checked(NamedTuple):
    task: Task

    def look(self, key: jax.Array) -> render.Look:
        if not isinstance(look := self.task.look(key), render.Look):
            raise self._error("look", "a render.Look", look)
        return look

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, Any]:
        data, memory = self._unpacked("reset", self.task.reset(key, model, data), "data", "memory")
        if not isinstance(data, mjx.Data):
            raise self._error("reset", "an mjx.Data first", data)
        return data, memory

    def control(self, model: mjx.Model, data: mjx.Data, memory: Any, action: jax.Array) -> tuple[jax.Array, Any]:
        ctrl, after = self._unpacked("control", self.task.control(model, data, memory, action), "ctrl", "memory")
        return self._array("control", "ctrl", ctrl, (model.nu,)), after

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: Any) -> tuple[jax.Array, jax.Array, Any, Any]:
        names = ("reward", "terminated", "info", "memory")
        reward, terminated, info, after = self._unpacked("evaluate", self.task.evaluate(model, data, memory), *names)
        if not isinstance(info, Mapping) or "success" not in info:
            raise self._error("evaluate", 'a dict that holds info["success"]', info)
        reward, terminated, success = (
            self._array("evaluate", *item, ())
            for item in (("reward", reward), ("terminated", terminated), ('info["success"]', info["success"]))
        )
        return reward, terminated, {**info, "success": success}, after

    def observe(self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: Any, frames: Any) -> dict[str, Any]:
        if not isinstance(obs := self.task.observe(key, model, data, memory, frames), Mapping):
            raise self._error("observe", "a dict of arrays", obs)
        return {name: self._array("observe", f"obs[{name!r}]", value) for name, value in obs.items()}

    def expert(self, model: mjx.Model, data: mjx.Data, memory: Any) -> jax.Array:
        return self._array("expert", "an action", self.task.expert(model, data, memory), (self.task.action_size,))

    def carried(self, before: Any, after: Any) -> Any:
        """Every world's memory after a step, in the types that it had before."""
        wanted, found = (
            (jax.tree.structure(memory), [leaf.shape[1:] for leaf in jax.tree.leaves(memory)])
            for memory in (before, after)
        )
        if wanted != found:
            like, unlike = (f"{structure} of shapes {shapes}" for structure, shapes in (wanted, found))
            raise UserError(
                f"{type(self.task).__name__}.evaluate must return memory like reset's, {like}, not {unlike}"
            )
        return jax.tree.map(lambda new, old: new.astype(old.dtype), after, before)

    def _unpacked(self, method: str, result: Any, *names: str) -> Any:
        if not isinstance(result, tuple | list) or len(result) != len(names):
            raise self._error(method, f"({', '.join(names)})", result)
        return result

    def _array(self, method: str, name: str, value: Any, shape: tuple[int, ...] | None = None) -> jax.Array:
        if not isinstance(value, jax.Array | np.ndarray | np.generic | int | float | list | tuple):
            raise self._error(method, f"{name} as an array", value)
        if shape not in (None, (array := jnp.asarray(value)).shape):
            raise self._error(method, f"{name} of shape {shape}", array)
        return array

    def _error(self, method: str, wanted: str, found: Any) -> ValueError:
        return ValueError(f"{type(self.task).__name__}.{method} must return {wanted}, not {_described(found)}")


def _described(value: Any) -> str:
    if isinstance(value, jax.Array | np.ndarray):
        return f"an array of shape {value.shape}"
    if isinstance(value, Mapping):
        return f"a dict of {list(value)}"
    if isinstance(value, tuple | list):
        return f"{len(value)} values"
    return "None" if value is None else f"a {type(value).__name__}"
