"""The model of a batch of worlds: one shared model, and the few leaves that differ between worlds."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics.algebra import Array, worlds_last

Leaves = dict[str, jax.Array]  # By dotted path ("body_mass", "opt.gravity"), with a leading worlds axis.


def fields(node: Any, prefix: str = "") -> dict[str, Any]:
    """Every field of an mjx.Model or mjx.Data, static ones included, by dotted path."""
    found = {}
    for field in dataclasses.fields(node):
        value = getattr(node, field.name)
        nested = dataclasses.is_dataclass(value)
        found.update(fields(value, f"{prefix}{field.name}.") if nested else {prefix + field.name: value})
    return found


def changes(before: mjx.Data, after: mjx.Data) -> dict[str, Any]:
    """The fields that were replaced. Work on only these keeps the many unused ones out of the compiled program."""
    old = fields(before)
    return {name: x for name, x in fields(after).items() if isinstance(x, jax.Array) and x is not old[name]}


class SharedModel:
    """What all worlds have in common. Its arrays become constants of the compiled programs."""

    def __init__(
        self, mj: mujoco.MjModel, model: mjx.Model, blank: mjx.Data, meshes: dict[str, Any], keyframe: int | None
    ) -> None:
        """`meshes` are the fields of `model` that change where a mesh collides in place of another shape."""
        self.mj, self.model, self.meshes, self.keyframe = copy.copy(mj), model, meshes, keyframe
        self.arrays = {name: np.asarray(x) for name, x in fields(model).items() if isinstance(x, jax.Array)}
        start = mujoco.MjData(mj)
        if keyframe is not None:
            mujoco.mj_resetDataKeyframe(mj, start, keyframe)
        names = ("time", "qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat", "history", "plugin_state")
        blank = jax.tree.map(np.asarray, blank)
        self.start = blank.replace(**{name: np.array(getattr(start, name), blank.qpos.dtype) for name in names})

    def colliding(self, model: mjx.Model) -> mjx.Model:
        """The model as MJX's collision functions must see it."""
        return model.tree_replace(self.meshes)

    def each_world(self, fn: Callable[..., Any], leaves: Leaves, *batched: Any) -> Any:
        """Map `fn(model of one world, *items)` over the worlds."""
        with jax.default_matmul_precision("highest"):  # A GPU would round a task's products to TF32.
            return jax.vmap(lambda own, *items: fn(self.model.tree_replace(own), *items))(leaves, *batched)


class Model:
    """The model as the batched stages read it.

    A field that can differ between worlds has them on its last axis, which has length one where it does not differ.
    Any other field is the MjModel's.
    """

    def __init__(self, shared: SharedModel, leaves: Leaves) -> None:
        self.shared, self.leaves, self._own = shared, leaves, worlds_last(leaves)

    def __getattr__(self, name: str) -> Array:
        for path in (name, f"opt.{name}", f"stat.{name}"):
            if path in self._own:
                return self._own[path]
            if path in self.shared.arrays:
                return self.shared.arrays[path][..., None]
        return getattr(self.shared.mj, name)

    def enabled(self, flag: str) -> bool:
        """Whether an MJCF `<flag>` that is on by default is on."""
        return not self.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}"))


def ancestry(parent: np.ndarray) -> np.ndarray:
    """`[i, j]` says whether j is i or one of its ancestors. A root's parent is itself or -1."""
    above = np.eye(len(parent), dtype=bool)
    for i in np.argsort(_depths(parent), kind="stable"):
        if parent[i] >= 0:
            above[i] |= above[parent[i]]
    return above


def _depths(parent: np.ndarray) -> np.ndarray:
    depth, node = np.zeros(len(parent), int), np.arange(len(parent))
    while (climbing := (parent[node] >= 0) & (parent[node] != node)).any():
        depth, node = depth + climbing, np.where(climbing, parent[node], node)
    return depth


def moved_by(m: Any) -> np.ndarray:
    """`[body, dof]` says whether the dof moves the body."""
    return ancestry(m.body_parentid)[:, m.dof_bodyid]


def within_one_branch(m: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which tendons, and which actuators, act on one branch of a tree. MuJoCo damps only those implicitly."""
    above = ancestry(m.dof_parentid)
    rows = (m.ten_J_colind[start : start + count] for start, count in zip(m.ten_J_rowadr, m.ten_J_rownnz, strict=True))
    tendons = np.array([(above | above.T)[np.ix_(dofs, dofs)].all() for dofs in rows], bool)
    actuators = np.ones(m.nu, bool)
    pulls = m.actuator_trntype == mjx.TrnType.TENDON
    actuators[pulls] = tendons[m.actuator_trnid[pulls, 0]]
    return tendons, actuators
