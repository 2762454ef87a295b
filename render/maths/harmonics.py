"""Real spherical harmonics up to degree 3, in the order and signs of INRIA's .ply files."""

from typing import cast

import numpy as np

from render.maths import rotations
from render.maths.arrays import Array, ArrayT

C0 = 0.28209479177387814  # the constant basis function: a splat's base colour is C0 * sh[0] + 0.5
COUNTS = (1, 4, 9, 16)  # coefficients per colour, by degree


def basis(direction: ArrayT, count: int) -> list[ArrayT]:
    """Compute the first `count` basis functions at unit `direction` (..., 3)."""
    x, y, z = (direction[..., i] for i in range(3))
    xx = x * x
    yy = y * y
    zz = z * z
    functions = [
        C0 + 0 * x,  # with the shape and type of the others
        -0.4886025119029199 * y,
        0.4886025119029199 * z,
        -0.4886025119029199 * x,
        1.0925484305920792 * x * y,
        -1.0925484305920792 * y * z,
        0.31539156525252005 * (3 * zz - 1),
        -1.0925484305920792 * x * z,
        0.5462742152960396 * (xx - yy),
        -0.5900435899266435 * y * (3 * xx - yy),
        2.890611442640554 * x * y * z,
        -0.4570457994644658 * y * (5 * zz - 1),
        0.3731763325901154 * z * (5 * zz - 3),
        -0.4570457994644658 * x * (5 * zz - 1),
        1.445305721320277 * z * (xx - yy),
        -0.5900435899266435 * x * (xx - 3 * yy),
    ]
    return cast(list[ArrayT], functions[:count])


def rotate(sh: ArrayT, rotation: Array) -> ArrayT:
    """Return coefficients (N, K, 3) of the same colours after the splats are turned by `rotation` (3, 3)."""
    xp = rotations.namespace(sh, rotation)
    count = sh.shape[1]
    if count == 1:
        return sh
    # A band is closed under rotation, so a least-squares fit in enough directions is exact.
    directions = rotations.normalize(np.random.default_rng(0).normal(size=(64, 3)))
    pseudoinverse = np.linalg.pinv(np.stack(basis(directions, count), -1))
    turned = xp.stack(basis(rotations.apply_inverse(rotation, xp.asarray(directions)), count), -1)
    options = {} if xp is np else {"precision": "highest"}
    mixing = xp.matmul(pseudoinverse, turned, **options).astype(sh.dtype)
    return xp.matmul(mixing, sh, **options)


def pad(sh: ArrayT, count: int) -> ArrayT:
    """Return coefficients (N, K, 3) with zeros added up to `count`."""
    return rotations.namespace(sh).pad(sh, ((0, 0), (0, count - sh.shape[1]), (0, 0)))
