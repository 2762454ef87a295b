"""Linear algebra on small vectors, quaternions (wxyz) and matrices, with the worlds on the last axis.

A vector is (..., 3, worlds) and a matrix (..., 3, 3, worlds); a value that all worlds share has a last axis of one.
Products are written as sums of slices, which XLA fuses into one loop that is vectorised across worlds.

A NumPy array is static: its value is known while tracing. Indexing and joining static arrays gives static arrays.
"""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.layout import Layout, with_layout_constraint
from numpy.typing import ArrayLike

Array: TypeAlias = jax.Array | np.ndarray
T = TypeVar("T")

MINVAL = 1e-15  # MuJoCo's mjMINVAL: the least that a denominator may be.
NEXT_AXIS = (1, 2, 0)
PREVIOUS_AXIS = (2, 0, 1)
# Element [i, j] of the matrix that takes x to v cross x is SKEW_SIGN[i, j] * v[SKEW_INDEX[i, j]].
SKEW_SIGN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
SKEW_INDEX = np.array([[0, 2, 1], [2, 0, 0], [1, 0, 0]])


# Fusion and layout.


def barrier(tree: T) -> T:
    """Make an optimization barrier on each array of a pytree, so that it is computed once.

    Without one, XLA's fusion repeats an array's arithmetic for each element that reads it. Barriers change no value,
    but the step's speed depends on where they stand: measure after adding or removing one.
    """
    return jax.tree.map(_barrier, tree)


def _barrier(x: Array) -> Array:
    if isinstance(x, np.ndarray) or not x.size:
        return x
    if jax.__version_info__ >= (0, 11):
        return jax.lax.optimization_barrier(x)
    # This XLA drops barriers before it fuses for the CPU, but it does stop at a layout constraint.
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))


def worlds_last(tree: T) -> T:
    """Compute the arrays with their leading axis of worlds moved to the end."""
    return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), tree)


def worlds_first(tree: T, worlds: int) -> T:
    """Compute the arrays with their last axis broadcast to `worlds` and moved to the front, as mjx.Data holds them."""

    def move(x: Array) -> Array:
        return jnp.moveaxis(jnp.broadcast_to(x, (*x.shape[:-1], worlds)), -1, 0)

    return jax.tree.map(move, tree)


# Static values.


def constant(values: ArrayLike) -> np.ndarray:
    """Make a float32 array that every world shares: `values` with a last axis of one."""
    return np.asarray(values, np.float32)[..., None]


def array_module(*arrays: Array) -> ModuleType:
    """Choose NumPy if all the arrays are static, so that the result is static too; otherwise jax.numpy."""
    return np if all(isinstance(x, np.ndarray) for x in arrays) else jnp


def is_zero(x: Array) -> bool:
    """Tell whether an array is static and zero in every world."""
    return isinstance(x, np.ndarray) and not x.any()


def times_mask(x: Array, mask: Array | bool) -> Array:
    """Zero `x` outside a mask, as a product: it fuses like any other, and static stays static."""
    return x * mask


# Indexing.


def take(x: Array, index: ArrayLike, axis: int = 0) -> Array:
    """Do `np.take` for a static index, as a slice where the index is a range."""
    index = np.asarray(index, np.int32)
    axis %= x.ndim
    if isinstance(x, np.ndarray):
        return np.take(x, index, axis)
    if index.ndim == 1 and (np.diff(index) == 1).all():
        start = int(index[0]) if index.size else 0
        return jax.lax.slice_in_dim(x, start, start + index.size, axis=axis)

    # XLA transposes around a gather on an inner axis, so merge the axes before it and gather along the first.
    leading = x.shape[:axis]
    trailing = x.shape[axis + 1 :]
    merged = x.reshape(math.prod(leading) * x.shape[axis], *trailing)
    starts = x.shape[axis] * np.arange(math.prod(leading), dtype=np.int32)
    rows = (starts[:, None] + index.ravel()).reshape(-1, 1)
    numbers = jax.lax.GatherDimensionNumbers(
        offset_dims=tuple(range(1, len(trailing) + 1)), collapsed_slice_dims=(0,), start_index_map=(0,)
    )
    gathered = jax.lax.gather(merged, rows, numbers, (1, *trailing), mode="promise_in_bounds")
    return gathered.reshape(*leading, *index.shape, *trailing)


def put(x: Array, index: np.ndarray, values: Array) -> Array:
    """Put `values` in the rows `index` of `x`. A select fuses with its neighbours, which a scatter would not."""
    if not index.size:
        return x
    source = np.full(len(x), -1)
    source[index.ravel()] = np.arange(index.size)
    values = values.reshape(index.size, *values.shape[index.ndim :])
    values = take(values, np.maximum(source, 0))
    replaced = np.expand_dims(source >= 0, tuple(range(1, x.ndim)))
    return array_module(x, values).where(replaced, values, x)


def part(x: Array, start: int, stop: int | None = None, axis: int = -2) -> Array:
    """Return components `start` to `stop`, or only `start`; the axis stays, ready to broadcast."""
    if stop is None:
        stop = start + 1
    if isinstance(x, np.ndarray):
        return np.take(x, np.arange(start, stop), axis)
    return jax.lax.slice_in_dim(x, start, stop, axis=axis % x.ndim)


def join(parts: Sequence[Array], axis: int = 0) -> Array:
    """Compute the concatenation of arrays along one axis, with the other axes broadcast."""
    axis %= parts[0].ndim

    def with_length(shape: tuple[int, ...], length: int) -> tuple[int, ...]:
        return (*shape[:axis], length, *shape[axis + 1 :])

    common = np.broadcast_shapes(*(with_length(x.shape, 1) for x in parts))
    parts = [array_module(x).broadcast_to(x, with_length(common, x.shape[axis])) for x in parts]
    return array_module(*parts).concatenate(parts, axis)


# Reductions over short axes, unrolled so that they fuse.


def sum_terms(terms: Iterable[Array]) -> Array:
    """Compute the sum of some arrays, without the zero that `sum` starts from."""
    return functools.reduce(operator.add, terms)


def sum_rows(x: Array) -> Array:
    """Compute the sum along a short leading axis."""
    return sum_terms(part(x, i, axis=0) for i in range(len(x)))[0]


def max_and_argmax(x: Array, axis: int) -> tuple[Array, Array]:
    """Compute the largest value along a short axis, and the first index that holds it."""
    values = [part(x, i, axis=axis).squeeze(axis) for i in range(x.shape[axis])]
    largest = barrier(functools.reduce(jnp.maximum, values))
    last = len(values) - 1
    indices = (jnp.where(value == largest, i, last) for i, value in enumerate(values))
    return largest, barrier(functools.reduce(jnp.minimum, indices))


# Vectors.


def inner(a: Array, b: Array, axis: int = -2) -> Array:
    """Compute the dot product along a short axis, which stays with length one."""
    return sum_terms(part(a, i, axis=axis) * part(b, i, axis=axis) for i in range(a.shape[axis]))


def dot(a: Array, b: Array, axis: int = -2) -> Array:
    """Compute the dot product along a short axis, which is dropped."""
    return inner(a, b, axis).squeeze(axis)


def outer(x: Array) -> Array:
    """Compute the outer product of a vector with itself."""
    return x[..., None, :] * x[..., None, :, :]


def cross(a: Array, b: Array, repeats: int = 1) -> Array:
    """Compute the cross product, with its three components laid out `repeats` times over."""
    after = NEXT_AXIS * repeats
    before = PREVIOUS_AXIS * repeats
    return take(a, after, -2) * take(b, before, -2) - take(a, before, -2) * take(b, after, -2)


def normalize(x: Array) -> Array:
    """Compute the unit vector along `x`, or zero for a zero vector."""
    return x / jnp.sqrt(jnp.maximum(inner(x, x), MINVAL**2))


# Spatial vectors: (..., 6, worlds), angular then linear.

ANGULAR_MASK = constant([1, 1, 1, 0, 0, 0])
LINEAR_MASK = constant([0, 0, 0, 1, 1, 1])


def angular(x: Array) -> Array:
    return part(x, 0, 3)


def linear(x: Array) -> Array:
    return part(x, 3, 6)


def in_both_halves(x: Array, axis: int = -2) -> Array:
    """Compute a spatial vector whose halves are both the 3-vector `x`. A mask then picks one, with no concatenation."""
    return take(x, (0, 1, 2, 0, 1, 2), axis)


def wrench(point: Array, force: Array) -> Array:
    """Compute the spatial force (torque about the origin, force) of a force through a point."""
    torque = cross(point, force, repeats=2)
    return jnp.where(ANGULAR_MASK > 0, torque, in_both_halves(force))


# Matrices.


def mat_vec(matrix: Array, x: Array) -> Array:
    """Compute `matrix @ x`."""
    return dot(matrix, x[..., None, :, :])


def mat_t_vec(matrix: Array, x: Array) -> Array:
    """Compute `matrix.T @ x`."""
    return dot(matrix, x[..., None, :], axis=-3)


def mat_mul(a: Array, b: Array) -> Array:
    """Compute `a @ b`."""
    return dot(a[..., None, :], b[..., None, :, :, :], axis=-3)


def static_mat_mul(matrix: np.ndarray, x: Array) -> Array:
    """Compute the product of a static 2-D matrix with the leading axis of `x`: sums over ancestors or subtrees."""
    return jnp.tensordot(matrix.astype(np.float32), barrier(x), 1, precision="highest")


def sparse_mat_vec(values: Array, index: np.ndarray, sign: np.ndarray, x: Array) -> Array:
    """Multiply `x` by the matrix whose element [i, j] is `sign[i, j] * values[index[i, j]]`, skipping zeros."""
    rows = np.arange(len(sign))
    return sum_terms(
        constant(sign[rows, columns]) * take(values, index[rows, columns], -2) * take(x, columns, -2)
        for columns in nonzero_columns(sign != 0)
    )


def nonzero_columns(nonzero: np.ndarray) -> np.ndarray:
    """List the column of each row's k-th nonzero at `[k, row]`. Rows with fewer are padded with columns of zeros."""
    most = nonzero.sum(1).max(initial=0)
    return np.argsort(~nonzero, axis=1, kind="stable")[:, :most].T


def solve(matrix: Array, target: Array) -> Array:
    """Solve (n, n, worlds) x = (n, worlds) by Gauss-Jordan elimination. A definite matrix needs no pivoting."""
    size = len(matrix)
    columns = barrier(join([matrix.swapaxes(0, 1), target[None]]))  # Those still to clear, then the target.
    for k in range(size):
        # Masks stand in for a select, which would not vectorise as well.
        other_rows_mask = constant(np.arange(size) != k)
        pivot_row_mask = 1 - other_rows_mask
        pivot_row = columns[1:, k : k + 1] * barrier(1 / columns[0, k])
        columns = barrier(columns[1:] * other_rows_mask - (columns[0] * other_rows_mask - pivot_row_mask) * pivot_row)
    return columns[0]


# Quaternions: (..., 4, worlds).


def quat_mul(a: Array, b: Array) -> Array:
    """Compute the Hamilton product."""
    orders = ((0, 1, 2, 3), (1, 0, 3, 2), (2, 3, 0, 1), (3, 2, 1, 0))
    signs = ((1, 1, 1, 1), (-1, 1, -1, 1), (-1, 1, 1, -1), (-1, -1, 1, 1))
    return sum_terms(part(a, i) * (constant(signs[i]) * take(b, orders[i], -2)) for i in range(4))


def conjugate(quat: Array) -> Array:
    """Compute the inverse of a unit quaternion."""
    return quat * constant([1, -1, -1, -1])


def quat_to_mat(quat: Array) -> Array:
    """Compute the rotation matrix of a unit quaternion."""
    w = part(quat, 0)[..., None, :]
    xyz = part(quat, 1, 4)
    skew = constant(SKEW_SIGN) * take(quat, [[0, 3, 2], [3, 0, 1], [2, 1, 0]], -2)
    diagonal = constant(np.eye(3)) * (w * w - inner(xyz, xyz)[..., None, :])
    return diagonal + 2 * (outer(xyz) + w * skew)


def axis_angle_to_quat(axis: Array, angle: Array) -> Array:
    """Compute the rotation about a unit `axis` (..., 3, worlds) by `angle` (..., 1, worlds), in radians."""
    cos = barrier(jnp.cos(angle / 2))
    sin = barrier(jnp.sin(angle / 2))
    is_w = constant([1, 0, 0, 0]) > 0
    return jnp.where(is_w, cos, sin * take(axis, (0, 0, 1, 2), -2))


def quat_to_rotation_vector(quat: Array) -> Array:
    """Compute the axis times the angle, the short way round."""
    w = part(quat, 0)
    xyz = part(quat, 1, 4)
    half_angle = jnp.arctan2(jnp.sqrt(inner(xyz, xyz)), jnp.abs(w))
    return normalize(xyz) * jnp.where(w < 0, -2, 2) * half_angle
