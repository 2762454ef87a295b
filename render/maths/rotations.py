"""Quaternions and small matrix products, for NumPy and JAX arrays alike. Quaternions are wxyz."""

from types import ModuleType
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from render.maths.arrays import Array, ArrayT


def namespace(*arrays: object) -> ModuleType:
    """Choose `jax.numpy` if any argument is a JAX array, else `numpy`, so that host data stays on the host."""
    return jnp if any(isinstance(a, jax.Array) for a in arrays) else np


def to_matrix(wxyz: ArrayT) -> ArrayT:
    """Compute rotation matrices (..., 3, 3) from quaternions (..., 4) of any length."""
    xp = namespace(wxyz)
    w, x, y, z = (wxyz[..., i] for i in range(4))
    s = 2 / xp.maximum(w * w + x * x + y * y + z * z, 1e-18)
    rows = [
        [1 - s * (y * y + z * z), s * (x * y - w * z), s * (x * z + w * y)],
        [s * (x * y + w * z), 1 - s * (x * x + z * z), s * (y * z - w * x)],
        [s * (x * z - w * y), s * (y * z + w * x), 1 - s * (x * x + y * y)],
    ]
    return xp.stack([xp.stack(row, -1) for row in rows], -2)


def multiply(a: Array, b: ArrayT) -> ArrayT:
    """Compute the quaternion product (..., 4), which turns by `b`, then by `a`."""
    aw, ax, ay, az = (a[..., i] for i in range(4))
    bw, bx, by, bz = (b[..., i] for i in range(4))
    parts = [
        aw * bw - ax * bx - ay * by - az * bz,
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
    ]
    return namespace(a, b).stack(parts, -1)


# These are spelled out rather than left to `@`, which a GPU would round to TF32 and which sums in an order that
# depends on the batch.


def dot(a: Array, b: ArrayT) -> ArrayT:
    """Compute dot product over a last axis of three."""
    return cast(ArrayT, a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2])


def apply(matrix: Array, vector: ArrayT) -> ArrayT:
    """Compute matrix-vector product: (..., 3, 3) times (..., 3)."""
    return namespace(matrix, vector).stack([dot(matrix[..., i, :], vector) for i in range(3)], -1)


def apply_inverse(rotation: Array, vector: ArrayT) -> ArrayT:
    """Compute the transpose of (..., 3, 3) times (..., 3)."""
    return apply(rotation.swapaxes(-1, -2), vector)


def compose(a: Array, b: ArrayT) -> ArrayT:
    """Compute matrix product: (..., 3, 3) times (..., 3, 3)."""
    return namespace(a, b).stack([apply(a, b[..., :, i]) for i in range(3)], -1)


def normalize(vector: ArrayT) -> ArrayT:
    """Scale vectors (..., 3) to unit length. Zero stays zero, with a finite gradient."""
    xp = namespace(vector)
    return vector / xp.sqrt(xp.maximum(dot(vector, vector), 1e-24))[..., None]
