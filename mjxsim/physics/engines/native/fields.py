"""What goes into a step of C MuJoCo and what comes out, and how that is put into an mjx.Data."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import batch, mjx

from mjxsim.physics.engines import containers
from mjxsim.physics.engines.containers import CONTACT_FIELDS, IMPL_FIELDS
from mjxsim.physics.model.shared import HELD_FIELDS, STATE_FIELDS, SharedModel, fields

Arrays = dict[str, jax.Array]  # Each has a leading worlds axis.
Shapes = dict[str, jax.ShapeDtypeStruct]

CONTACT_OUTPUTS = (*(f"_impl.contact.{name}" for name in CONTACT_FIELDS), "_impl.efc_force")
# MuJoCo computes these only if a sensor needs them, as MJX does.
_SENSOR_FIELDS = ("cacc", "cfrc_int", "cfrc_ext", "subtree_linvel", "subtree_angmom")
_MOMENT_INDICES = ("moment_rownnz", "moment_rowadr", "moment_colind")


class Request(NamedTuple):
    """Arguments of a step."""

    diverged: jax.Array
    remainder: jax.Array
    leaves: Arrays  # of mjModel
    inputs: Arrays  # of mjData


class Result(NamedTuple):
    """What a step gives back."""

    diverged: jax.Array
    overflow: jax.Array
    remainder: jax.Array
    contacts: Arrays  # CONTACT_OUTPUTS
    outputs: Arrays  # of mjData, flat


def input_names(shared: SharedModel) -> list[str]:
    """List the fields of mjData that a step reads."""
    return [name for name in STATE_FIELDS if getattr(shared.start, name).size]


def output_shapes(shared: SharedModel) -> Shapes:
    """List the fields of mjData that are copied out, each as one world's flat array."""
    mj = shared.mj
    sizes = {name: fields(shared.start)[path].size for name, path in _copied_as_they_are(shared).items()}
    sizes |= {"M": mj.nC, "ten_J": mj.nJten, "actuator_moment": mj.nJmom}
    shapes = {name: jax.ShapeDtypeStruct((size,), shared.start.qpos.dtype) for name, size in sizes.items()}
    for name, size in zip(_MOMENT_INDICES, (mj.nout, mj.nout, mj.nJmom), strict=True):
        shapes[name] = jax.ShapeDtypeStruct((size,), np.int32)
    return {name: shape for name, shape in shapes.items() if shape.size}


def result_shapes(shared: SharedModel, request: Request) -> Result:
    """Return the shape and dtype of every array of the result."""
    start = fields(shared.start)
    one_world = Result(
        diverged=np.False_,  # type: ignore[arg-type]
        overflow=np.False_,  # type: ignore[arg-type]
        remainder=shared.start.qpos,
        contacts={name: start[name] for name in CONTACT_OUTPUTS},
        outputs=output_shapes(shared),  # type: ignore[arg-type]
    )
    worlds = len(request.diverged)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((worlds, *x.shape), x.dtype), one_world)


def write_data(shared: SharedModel, data: mjx.Data, result: Result) -> mjx.Data:
    """Return batched `data` with the result's fields, in MJX's layout."""
    before = fields(data)
    written = result.contacts | containers.geom_columns(result.contacts["_impl.contact.geom"])
    for name, path in _copied_as_they_are(shared).items():
        if name in result.outputs:
            written[path] = result.outputs[name].reshape(before[path].shape)
    return data.tree_replace(written | _matrices(shared.mj, result.outputs))


def _copied_as_they_are(shared: SharedModel) -> dict[str, str]:
    """List the fields that mjData and mjx.Data lay out alike: the name in the first, and the path in the second."""
    not_computed = (*HELD_FIELDS, "qfrc_inverse")
    public = [name for name in fields(shared.start) if name in batch.DATA_FIELDS and name not in not_computed]
    return {name: name for name in public} | {name: f"_impl.{name}" for name in (*IMPL_FIELDS, *_SENSOR_FIELDS)}


def _matrices(mj: mujoco.MjModel, outputs: Arrays) -> Arrays:
    """Return the matrices that C MuJoCo stores as sparse rows, as MJX stores them."""
    matrices = {}
    if "M" in outputs and mjx.is_sparse(mj):
        matrices["_impl.M"] = outputs["M"]
    elif "M" in outputs:
        lower = _entries(mj.M_rownnz, mj.M_colind, mj.nv)
        matrices["_impl.M"] = _gather(outputs["M"], np.maximum(lower, lower.T))
    if "ten_J" in outputs:
        matrices["_impl.ten_J"] = _gather(outputs["ten_J"], _entries(mj.ten_J_rownnz, mj.ten_J_colind, mj.nv))
    if "actuator_moment" in outputs:
        sparse = [outputs[name] for name in ("actuator_moment", *_MOMENT_INDICES)]
        matrices["_impl.actuator_moment"] = jax.vmap(lambda *world: _dense_moment(mj.nv, *world))(*sparse)
    return matrices


def _entries(rownnz: np.ndarray, colind: np.ndarray, columns: int) -> np.ndarray:
    """Find where each entry of a matrix is among its packed nonzeros, or -1."""
    rows = np.repeat(np.arange(len(rownnz)), rownnz)
    entries = np.full((len(rownnz), columns), -1)
    entries[rows, colind[: len(rows)]] = np.arange(len(rows))
    return entries


def _gather(nonzeros: jax.Array, entries: np.ndarray) -> jax.Array:
    return jnp.where(entries >= 0, nonzeros[:, np.maximum(entries, 0)], 0)


def _dense_moment(nv: int, moment: jax.Array, rownnz: jax.Array, rowadr: jax.Array, colind: jax.Array) -> jax.Array:
    """Compute (outputs, nv). Which entries are stored depends on the state."""
    entry = jnp.arange(len(moment))
    row = (entry[:, None] >= rowadr + rownnz).sum(1)  # past the last row for entries that are not in use
    return jnp.zeros((len(rownnz), nv), moment.dtype).at[row, colind].add(moment, mode="drop")
