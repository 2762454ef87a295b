"""Model of a batch of worlds: one shared model, and the few leaves that differ between worlds."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import mujoco
import numpy as np
from jaxtyping import PyTree
from mujoco import mjx

from mjxsim.keyframes import hold_delayed_controls
from mjxsim.physics.algebra import worlds_last

T = TypeVar("T")
Leaves = dict[str, jax.Array]  # By dotted path ("body_mass", "opt.gravity"), with a leading worlds axis.

_SAME_POSE = 1e-6  # MuJoCo saves a keyframe to six digits
_KEYFRAME_FIELDS = ("time", "qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat", "history", "plugin_state")
# Fields of the data that a step reads and leaves as they are.
HELD_FIELDS = ("ctrl", "qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat", "userdata")
INTEGRATED_FIELDS = ("qpos", "qvel", "act", "qacc_warmstart", "history", "plugin_state")
STATE_FIELDS = ("time", *INTEGRATED_FIELDS, *HELD_FIELDS)  # All that a step reads. It works out the others.


def fields(node: PyTree, prefix: str = "") -> dict[str, Any]:
    """List every field of nested dataclasses, such as an mjx.Model or mjx.Data, by dotted path. Static ones count."""
    found = {}
    for field in dataclasses.fields(node):
        path = prefix + field.name
        value = getattr(node, field.name)
        if dataclasses.is_dataclass(value):
            found.update(fields(value, f"{path}."))
        else:
            found[path] = value
    return found


def replaced_fields(before: mjx.Data, after: mjx.Data) -> dict[str, jax.Array]:
    """Find the fields that were replaced. Work on only these keeps the unused ones out of the compiled program."""
    old = fields(before)
    new = fields(after)
    return {name: value for name, value in new.items() if isinstance(value, jax.Array) and value is not old[name]}


class SharedModel:
    """What all worlds have in common. Its arrays become constants of the compiled programs.

    Attributes:
        mj: A copy of the scene's compiled model.
        model: MJX's model, before any randomising.
        arrays: The fields of `model` that may differ between worlds, as NumPy arrays by dotted path.
        keyframe: The id of the keyframe that worlds start from, or None for the model's defaults.
        start: One world's data at that keyframe, as NumPy arrays. Its poses are not filled in.
    """

    def __init__(
        self,
        mj: mujoco.MjModel,
        model: mjx.Model,
        blank: mjx.Data,
        collision_fields: dict[str, PyTree],
        keyframe: int | None,
    ) -> None:
        self.mj = copy.copy(mj)
        self.model = model
        self.arrays = {name: np.asarray(x) for name, x in fields(model).items() if isinstance(x, jax.Array)}
        self.keyframe = keyframe
        self.start = _starting_data(mj, blank, keyframe)
        self._collision_fields = collision_fields

    def placed_by_keyframe(self) -> tuple[np.ndarray, np.ndarray]:
        """Find the mocap bodies (nbody,) that start at another position than their own, and at another orientation."""
        mj = self.mj
        mocap = mj.body_mocapid >= 0
        moved = mocap.copy()
        turned = mocap.copy()
        moved[mocap] = ~np.isclose(self.start.mocap_pos, mj.body_pos[mocap], atol=_SAME_POSE).all(1)
        turned[mocap] = ~np.isclose(self.start.mocap_quat, mj.body_quat[mocap], atol=_SAME_POSE).all(1)
        return moved, turned

    def colliding(self, model: mjx.Model) -> mjx.Model:
        """Return the model as MJX's collision functions must see it, with the meshes of `convex_meshes.py` in place."""
        return model.tree_replace(self._collision_fields)

    def each_world(self, function: Callable[..., T], leaves: Leaves, *batched: PyTree) -> T:
        """Map `function(model of one world, *items of batched)` over the worlds."""

        def one_world(own_leaves: Leaves, *items: PyTree) -> T:
            return function(self.model.tree_replace(own_leaves), *items)

        with jax.default_matmul_precision("highest"):  # A GPU would round a task's products to TF32.
            return jax.vmap(one_world)(leaves, *batched)


def _starting_data(mj: mujoco.MjModel, blank: mjx.Data, keyframe: int | None) -> mjx.Data:
    start = mujoco.MjData(mj)
    if keyframe is not None:
        mujoco.mj_resetDataKeyframe(mj, start, keyframe)
        hold_delayed_controls(mj, start)
    blank = jax.tree.map(np.asarray, blank)
    return blank.replace(**{name: np.array(getattr(start, name), blank.qpos.dtype) for name in _KEYFRAME_FIELDS})


class Model:
    """Model as the batched stages read it.

    A field that can differ between worlds has them on its last axis, which has length one where it does not differ.
    Any other field is the MjModel's. Such fields of `opt` and `stat` are read without their prefix: `m.gravity`.
    """

    def __init__(self, shared: SharedModel, leaves: Leaves) -> None:
        self.shared = shared
        self.leaves = leaves
        self._per_world = worlds_last(leaves)

    def __getattr__(self, name: str) -> Any:
        for path in (name, f"opt.{name}", f"stat.{name}"):
            if path in self._per_world:
                return self._per_world[path]
            if path in self.shared.arrays:
                return self.shared.arrays[path][..., None]
        return getattr(self.shared.mj, name)

    def enabled(self, flag: str) -> bool:
        """Tell whether an MJCF `<flag>` that is on by default is on."""
        disable_bit = getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}")
        return not self.opt.disableflags & int(disable_bit)


def ancestry(parent: np.ndarray) -> np.ndarray:
    """Tell at `[i, j]` whether j is i or one of its ancestors. A root's parent is itself or -1."""
    above = np.eye(len(parent), dtype=bool)
    for node in np.argsort(_depths(parent), kind="stable"):
        if parent[node] >= 0:
            above[node] |= above[parent[node]]
    return above


def _depths(parent: np.ndarray) -> np.ndarray:
    """Find how many ancestors each node has."""
    depth = np.zeros(len(parent), int)
    node = np.arange(len(parent))
    while True:
        below_root = (parent[node] >= 0) & (parent[node] != node)
        if not below_root.any():
            return depth
        depth[below_root] += 1
        node = np.where(below_root, parent[node], node)


def moved_by(m: Model | mjx.Model) -> np.ndarray:
    """Tell at `[body, dof]` whether the dof moves the body."""
    return ancestry(m.body_parentid)[:, m.dof_bodyid]


def within_one_branch(m: Model) -> tuple[np.ndarray, np.ndarray]:
    """Find which tendons, and which actuators, act on one branch of a tree. MuJoCo damps only those implicitly."""
    above = ancestry(m.dof_parentid)
    same_branch = above | above.T
    tendons = np.zeros(m.ntendon, bool)
    for tendon in range(m.ntendon):
        start = m.ten_J_rowadr[tendon]
        dofs = m.ten_J_colind[start : start + m.ten_J_rownnz[tendon]]
        tendons[tendon] = same_branch[np.ix_(dofs, dofs)].all()
    actuators = np.ones(m.nu, bool)
    on_tendon = m.actuator_trntype == mjx.TrnType.TENDON
    actuators[on_tendon] = tendons[m.actuator_trnid[on_tendon, 0]]
    return tendons, actuators
