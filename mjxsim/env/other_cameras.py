"""Showing a task's policy other cameras than the task's own."""

import copy
from collections.abc import Mapping
from typing import Any

import jax
from jaxtyping import PyTree
from mujoco import mjx

import render
from mjxsim.task import Task
from render.frame import is_colour_picture


def seen_through(task: Task, cameras: Mapping[str, Mapping[str, Any]]) -> Task:
    """Copy a task so that it observes these cameras. It keeps its others too, since its `observe` may read them."""
    added = [name for name in cameras if name not in task.cameras]
    hidden = [name for name in task.cameras if name not in cameras]

    def observe(
        key: jax.Array, model: mjx.Model, data: mjx.Data, memory: PyTree, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        own = task.observe(key, model, data, memory, frames)
        plain = Task.observe(task, key, model, data, memory, {name: frames[name] for name in added})
        return plain | {name: entry for name, entry in own.items() if not (name in hidden and is_colour_picture(entry))}

    seen = copy.copy(task)
    seen.cameras = task.cameras | {name: task.cameras.get(name, {}) | dict(own) for name, own in cameras.items()}
    seen.observe = observe  # type: ignore[method-assign, assignment]
    return seen
