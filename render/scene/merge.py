"""Levels of detail for splats: groups of them are drawn as one wherever the error of that is within a bound.

A *footprint* is the width of a pixel at a splat's depth, depth / focal length. Every splat, original or merged, is
drawn for one range of footprints, so the splats drawn in any view cover each original exactly once.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from render.maths import constants
from render.scene.clusters import CLUSTER
from render.scene.gaussians import Gaussians, trace
from render.scene.groups import Groups, measure, to_splats
from render.scene.pairing import WINDOW, Merged, merge_groups

_LEVEL_RATIO = 2.0  # of the footprints of one level and the next
_MAX_SIZE = 8  # pixels; wider splats are few in any picture, and would only keep small ones from meeting
_SKIP_LEVEL = 0.95  # a level that keeps this fraction of its splats would only scatter the clusters
_COPY_LEVEL = 0.8  # a level that keeps under this fraction of its splats is stored whole
# Antialiased splats fade as they shrink, and vanish at MIN_ALPHA. Below this alpha that changes the picture quickly,
# so levels lie twice as close, and each is stored whole.
_FADING_ALPHA = 32 * constants.MIN_ALPHA


class Levels(NamedTuple):
    """When each splat is drawn: its own footprint is at least `finest`, and its parent's is under `coarsest`."""

    finest: np.ndarray  # (N,)
    coarsest: np.ndarray  # (N,)
    parent: np.ndarray  # (3, N): the centre of the splat that replaces it


class _Level(NamedTuple):
    """The M splats that are drawn at one footprint, for N originals."""

    splats: Gaussians
    finest: np.ndarray  # (M,)
    tiebreak: np.ndarray  # (WINDOW, M)
    drawn_as: np.ndarray  # (N,): which of the M stands for each original


_Record = TypeVar("_Record", Gaussians, Levels)


def single_level(splats: Gaussians) -> Levels:
    """Levels that draw every splat at every distance."""
    huge = np.full(len(splats.opacity), constants.HUGE, np.float32)
    return Levels(finest=-huge, coarsest=huge, parent=splats.mean)


def merge(splats: Gaussians, antialiased: bool) -> tuple[Gaussians, Levels]:
    """`splats` and the merged splats that replace them further away, with the range in which each is drawn."""
    if len(splats.opacity) <= CLUSTER:
        return splats, single_level(splats)
    rng = np.random.default_rng(0)
    # Noise that breaks ties between pairs. It goes with the splat, so that a merge which rounds the other way on
    # another processor changes only its neighbours.
    tiebreak = rng.random((WINDOW, len(splats.opacity)))
    level = _Level(splats, single_level(splats).finest, tiebreak, drawn_as=np.arange(len(splats.opacity)))
    extent = float(np.ptp(splats.mean, axis=1).max())
    footprint = max(float(np.percentile(_size(splats), 5)) / 4, extent * 1e-6, 1e-9)
    ratio = _LEVEL_RATIO

    stored: list[tuple[Gaussians, Levels]] = []
    while len(level.finest) > CLUSTER and footprint < extent:
        middle_of_level = footprint * ratio**0.5
        small = np.flatnonzero(_size(level.splats) < _MAX_SIZE * footprint)
        groups = measure(splats, level.drawn_as, middle_of_level, antialiased).take(small)
        merged = merge_groups(groups, level.tiebreak[:, small], rng)
        is_fading = antialiased and _is_faint(groups)
        if is_fading or len(merged.groups.mass) < _SKIP_LEVEL * len(small):
            is_new = _stored_in_level(merged) | is_fading
            is_replaced = is_new[merged.parent_index]
            replaced = small[is_replaced]
            parent_index = (np.cumsum(is_new) - 1)[merged.parent_index[is_replaced]]
            new = np.flatnonzero(is_new)
            parents = to_splats(merged.groups.take(new), middle_of_level, antialiased)
            parents = _with_lone_originals(parents, splats, _renumbered(level, replaced, parent_index))

            coarsest = np.full(len(replaced), footprint, np.float32)
            ranges = Levels(level.finest[replaced], coarsest, parents.mean[:, parent_index])
            stored.append((level.splats.take(replaced), ranges))
            level = _next_level(level, replaced, parent_index, parents, merged.tiebreak[:, new], footprint)
        footprint *= ratio
        if is_fading:
            ratio = _LEVEL_RATIO**0.5

    stored.append((level.splats, single_level(level.splats)._replace(finest=level.finest)))
    return _concatenate([splats for splats, _ in stored]), _concatenate([ranges for _, ranges in stored])


def _concatenate(records: Sequence[_Record]) -> _Record:
    return type(records[0])._make(np.concatenate(fields, -1) for fields in zip(*records, strict=True))


def _size(splats: Gaussians) -> np.ndarray:
    return np.sqrt(trace(splats.covariance))


def _is_faint(groups: Groups) -> bool:
    return bool(groups.alpha @ groups.mass < _FADING_ALPHA * groups.mass.sum())


def _stored_in_level(merged: Merged) -> np.ndarray:
    """(M,) which of a level's splats are stored in it. The others are drawn from a finer level."""
    count = len(merged.groups.mass)
    if count < _COPY_LEVEL * len(merged.parent_index):
        # Copying the splats that found no partner keeps a level's clusters dense, and so easy to cull.
        return np.ones(count, bool)
    return np.bincount(merged.parent_index) > 1


def _renumbered(level: _Level, replaced: np.ndarray, parent_index: np.ndarray) -> np.ndarray:
    """(N,) the new parent that stands for each original, or -1 where its splat is not replaced."""
    became = np.full(len(level.finest), -1)
    became[replaced] = parent_index
    return became[level.drawn_as]


def _with_lone_originals(parents: Gaussians, originals: Gaussians, parent_of_original: np.ndarray) -> Gaussians:
    """The parents, with an exact copy wherever one stands for a single original."""
    members = np.flatnonzero(parent_of_original >= 0)
    their_parents = parent_of_original[members]
    is_alone = np.bincount(their_parents)[their_parents] == 1
    for field, original in zip(parents, originals, strict=True):
        field[..., their_parents[is_alone]] = original[..., members[is_alone]]
    return parents


def _next_level(
    level: _Level,
    replaced: np.ndarray,
    parent_index: np.ndarray,
    parents: Gaussians,
    tiebreak: np.ndarray,
    footprint: float,
) -> _Level:
    """The splats of `level` that are not `replaced`, and then the `parents` of those that are."""
    kept = np.delete(np.arange(len(level.finest)), replaced)
    became = np.empty(len(level.finest), np.intp)
    became[kept] = np.arange(len(kept))
    became[replaced] = len(kept) + parent_index
    return _Level(
        splats=_concatenate([level.splats.take(kept), parents]),
        finest=np.concatenate([level.finest[kept], np.full(len(parents.opacity), footprint, np.float32)]),
        tiebreak=np.concatenate([level.tiebreak[:, kept], tiebreak], 1),
        drawn_as=became[level.drawn_as],
    )
