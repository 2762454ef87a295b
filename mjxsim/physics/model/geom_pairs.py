"""Pairs of geoms that may collide."""

from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjx

Geom = mujoco.mjtGeom


class GeomPairs(NamedTuple):
    """Pairs that MJX gives contact slots, though not in its order."""

    geoms: np.ndarray  # (pairs, 2), the lower type first
    types: np.ndarray  # (pairs, 2)
    margin: np.ndarray  # (pairs,)
    condim: np.ndarray  # (pairs,)


def contacts_disabled(mj: mujoco.MjModel) -> bool:
    """Tell whether a `<flag>` turns all contacts off."""
    return bool(mj.opt.disableflags & (mjx.DisableBit.CONTACT | mjx.DisableBit.CONSTRAINT))


def candidate_pairs(mj: mujoco.MjModel) -> GeomPairs:
    """List each `<pair>`, and the pairs that pass MuJoCo's filters. The flags that turn contacts off are not heeded."""
    stated = np.column_stack([mj.pair_geom1, mj.pair_geom2])
    filtered = _filtered_pairs(mj)
    filtered = filtered[~np.isin(_signatures(filtered), _signatures(stated))]

    priority = mj.geom_priority[filtered]
    decides = priority >= priority[:, ::-1]
    condim = np.where(decides, mj.geom_condim[filtered], 0).max(1)

    geoms = np.concatenate([stated, filtered])
    geoms = np.take_along_axis(geoms, np.argsort(mj.geom_type[geoms], 1, kind="stable"), 1)
    return GeomPairs(
        geoms=geoms,
        types=mj.geom_type[geoms],
        margin=np.concatenate([mj.pair_margin, mj.geom_margin[filtered].sum(1)]),
        condim=np.concatenate([mj.pair_dim, condim]),
    )


def immovable_geoms(mj: mujoco.MjModel) -> np.ndarray:
    """Return (ngeom,) which geoms no joint moves. MuJoCo gives a contact between two of them no force."""
    has_dofs = mj.body_dofnum > 0
    for body in range(1, mj.nbody):
        has_dofs[body] |= has_dofs[mj.body_parentid[body]]
    return ~has_dofs[mj.geom_bodyid]


def _filtered_pairs(mj: mujoco.MjModel) -> np.ndarray:
    """List the pairs (N, 2). One of each is not welded to the world, which keeps this small in a room of many geoms."""
    colliding = np.flatnonzero(mj.geom_contype | mj.geom_conaffinity)
    weld = mj.body_weldid[mj.geom_bodyid]
    weld_parent = mj.body_weldid[mj.body_parentid[weld]]
    a = colliding[weld[colliding] != 0, None]
    b = colliding[None]

    keep = weld[a] > weld[b]
    keep &= ((mj.geom_contype[a] & mj.geom_conaffinity[b]) | (mj.geom_contype[b] & mj.geom_conaffinity[a])) != 0
    if not mj.opt.disableflags & mjx.DisableBit.FILTERPARENT:
        keep &= (weld[b] == 0) | (weld_parent[a] != weld[b])
    rows, columns = np.nonzero(keep)
    pairs = np.sort(np.column_stack([a[rows, 0], colliding[columns]]), 1)

    excluded = np.isin(_signatures(mj.geom_bodyid[pairs], bits=16), mj.exclude_signature)
    types = mj.geom_type[pairs]
    plane_with_ground = (types.min(1) == Geom.mjGEOM_PLANE) & (types.max(1) <= int(Geom.mjGEOM_HFIELD))
    return pairs[~excluded & ~plane_with_ground]


def _signatures(pairs: np.ndarray, bits: int = 32) -> np.ndarray:
    """Return one number for each pair of ids, whatever their order."""
    low, high = np.sort(pairs.astype(np.int64), 1).T
    return (low << bits) + high
