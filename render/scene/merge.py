"""Levels of detail for splats: pairs merge once a pixel is too coarse to tell them from one.

A *footprint* is the width of a pixel at a splat's depth, depth / focal length. Every splat, original or merged, is
drawn for one range of footprints, so the splats drawn in any view cover each original exactly once.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from render.maths import constants, harmonics
from render.scene.clusters import CLUSTER, morton
from render.scene.exposure import exposure
from render.scene.gaussians import COLUMNS, ROWS, Gaussians, log_volume, projected_area, trace
from render.scene.matching import cheapest_pairs

# The levels.
_LEVEL_RATIO = 2.0  # of the footprints of one level and the next
_MAX_SIZE = 8  # pixels; wider splats are few in any picture, and would only keep small ones from meeting
_SKIP_LEVEL = 0.95  # a level that keeps this fraction of its splats would only scatter the clusters
_COPY_LEVEL = 0.8  # a level that keeps under this fraction of its splats is stored whole

# The search for pairs.
_PASSES = 3  # rounds of pairing in each level
_WINDOW = 3  # neighbours along the Z curve that are tried as partners
_MAX_GAP = 8.0  # pixels between partners; it keeps a parent's depth, and so its choice, close to its children's
_BLOCK = 8192  # this many splats stay in the processor's cache while their costs are found

# The cost of a pair.
_TOLERANCE = 0.003  # squared colour error that one merge may cost, summed over at most _ERROR_PIXELS pixels
_ERROR_PIXELS = 1.6  # so that wide splats are judged by their error in each pixel
_BACKGROUND_CONTRAST = 0.02  # squared contrast assumed between an exposed splat and what lies behind it

_SCREEN_FILTER = constants.DILATION * np.eye(3, dtype=np.float32)[ROWS, COLUMNS, None]  # (6, 1), a covariance


class Levels(NamedTuple):
    """When each splat is drawn: its own footprint is at least `finest`, and its parent's is under `coarsest`."""

    finest: np.ndarray  # (N,)
    coarsest: np.ndarray  # (N,)
    parent: np.ndarray  # (3, N): the centre of the splat that replaces it


class _Merged(NamedTuple):
    """The result of merging N splats into M."""

    splats: Gaussians
    tiebreak: np.ndarray  # (_WINDOW, M)
    parent_index: np.ndarray  # (N,): which of the M each became


class _OnScreen(NamedTuple):
    """Splats as a camera sees them at one footprint: in pixels, and widened by the screen filter."""

    mean: np.ndarray  # (3, N)
    covariance: np.ndarray  # (6, N)
    peak: np.ndarray  # (N,): alpha at the centre
    mass: np.ndarray  # (N,): the pixels that it covers, over 2 pi
    log_volume: np.ndarray  # (N,)
    colour: np.ndarray  # (3, N)

    def select(self, index: np.ndarray | slice) -> "_OnScreen":
        return _OnScreen._make(field[..., index] for field in self)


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
    tiebreak = rng.random((_WINDOW, len(splats.opacity)))
    finest = single_level(splats).finest
    extent = float(np.ptp(splats.mean, axis=1).max())
    footprint = max(float(np.percentile(_size(splats), 5)) / 4, extent * 1e-6, 1e-9)

    # `splats` holds those that are drawn at the current footprint. Those that they replace move to these lists.
    replaced_splats = []
    replaced_levels = []
    while len(finest) > CLUSTER and footprint < extent:
        small = np.flatnonzero(_size(splats) < _MAX_SIZE * footprint)
        middle_of_level = footprint * _LEVEL_RATIO**0.5
        merged = _merge_level(splats.take(small), tiebreak[:, small], middle_of_level, antialiased, rng)
        if len(merged.splats.opacity) < _SKIP_LEVEL * len(small):
            is_new = _stored_in_level(merged)
            is_replaced = is_new[merged.parent_index]
            new = np.flatnonzero(is_new)
            replaced = small[is_replaced]
            kept = np.delete(np.arange(len(finest)), replaced)

            coarsest = np.full(len(replaced), footprint, np.float32)
            parent = merged.splats.mean[:, merged.parent_index[is_replaced]]
            replaced_splats.append(splats.take(replaced))
            replaced_levels.append(Levels(finest[replaced], coarsest, parent))

            splats = _concatenate([splats.take(kept), merged.splats.take(new)])
            finest = np.concatenate([finest[kept], np.full(len(new), footprint, np.float32)])
            tiebreak = np.concatenate([tiebreak[:, kept], merged.tiebreak[:, new]], 1)
        footprint *= _LEVEL_RATIO

    last_levels = single_level(splats)._replace(finest=finest)
    return _concatenate([*replaced_splats, splats]), _concatenate([*replaced_levels, last_levels])


def _concatenate(records: Sequence[_Record]) -> _Record:
    return type(records[0])._make(np.concatenate(fields, -1) for fields in zip(*records, strict=True))


def _size(splats: Gaussians) -> np.ndarray:
    return np.sqrt(trace(splats.covariance))


def _stored_in_level(merged: _Merged) -> np.ndarray:
    """(M,) which of a level's splats are stored in it. The others are drawn from a finer level."""
    count = len(merged.splats.opacity)
    if count < _COPY_LEVEL * len(merged.parent_index):
        # Copying the splats that found no partner keeps a level's clusters dense, and so easy to cull.
        return np.ones(count, bool)
    return np.bincount(merged.parent_index) > 1


def _merge_level(
    splats: Gaussians, tiebreak: np.ndarray, footprint: float, antialiased: bool, rng: np.random.Generator
) -> _Merged:
    """Merge pairs, and then pairs of pairs, as far as one footprint allows."""
    on_screen = _on_screen(splats, footprint, antialiased)
    exposed = exposure(on_screen.mean, on_screen.mass)
    parent_index = np.arange(len(splats.opacity))
    for _ in range(_PASSES):
        splats, tiebreak, became = _merge_pairs(splats, tiebreak, exposed, footprint, antialiased, rng)
        parent_index = became[parent_index]
        exposed = np.bincount(became, exposed) / np.bincount(became)
    return _Merged(splats, tiebreak, parent_index)


def _merge_pairs(
    splats: Gaussians,
    tiebreak: np.ndarray,
    exposed: np.ndarray,
    footprint: float,
    antialiased: bool,
    rng: np.random.Generator,
) -> _Merged:
    """Merge the pairs that cost little. The splats left single come first in the result."""
    count = len(splats.opacity)
    order = _random_z_order(splats.mean, footprint, rng)
    base_colour_only = splats._replace(sh=splats.sh[:3])
    on_screen = _on_screen(base_colour_only.take(order), footprint, antialiased)
    first, second = _choose_pairs(on_screen, exposed[order].astype(np.float32), tiebreak[:, order])
    a = on_screen.select(first)
    b = on_screen.select(second)

    first = order[first]
    second = order[second]
    pairs = _combine(splats.take(first), splats.take(second), a, b, footprint, antialiased)
    singles = np.delete(np.arange(count), np.concatenate([first, second]))
    parent_index = np.empty(count, np.intp)
    parent_index[singles] = np.arange(len(singles))
    parent_index[first] = len(singles) + np.arange(len(first))
    parent_index[second] = parent_index[first]
    return _Merged(
        splats=_concatenate([splats.take(singles), pairs]),
        tiebreak=tiebreak[:, np.concatenate([singles, first])],
        parent_index=parent_index,
    )


def _random_z_order(mean: np.ndarray, footprint: float, rng: np.random.Generator) -> np.ndarray:
    """The order along a Z curve that is turned and shifted anew, so that its jumps do not keep neighbours apart."""
    cells = mean[rng.permutation(3)].T * (2 / footprint) + rng.uniform(0, 4096, (1, 3))
    return np.argsort(morton(np.floor(np.clip(cells, -1e15, 1e15))), kind="stable")


def _on_screen(splats: Gaussians, footprint: float, antialiased: bool) -> _OnScreen:
    sharp = splats.covariance / np.float32(footprint**2)
    blurred = sharp + _SCREEN_FILTER
    area = projected_area(blurred)
    peak = splats.opacity
    if antialiased:
        peak = peak * (projected_area(sharp) / area)
    # Alpha stops at one, so a splat above that covers more only by its skirt.
    peak = np.minimum(peak, 1) + np.log(np.maximum(peak, 1))
    return _OnScreen(
        mean=splats.mean / np.float32(footprint),
        covariance=blurred,
        peak=peak,
        mass=peak * area + 1e-12,
        log_volume=log_volume(blurred),
        colour=np.maximum(splats.sh[:3] * harmonics.C0 + 0.5, 0),
    )


def _choose_pairs(splats: _OnScreen, exposed: np.ndarray, tiebreak: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Disjoint pairs of splats that are near each other in this order and cost less than the tolerance."""
    count = len(exposed)
    cost = np.full((_WINDOW, count), np.inf, np.float32)  # cost[k, i] is of the pair (i, i + k + 1)
    for start in range(0, count, _BLOCK):
        for step in range(1, _WINDOW + 1):
            stop = min(start + _BLOCK, count - step)
            if stop > start:
                here = slice(start, stop)
                ahead = slice(start + step, stop + step)
                more_exposed = np.maximum(exposed[here], exposed[ahead])
                cost[step - 1, here] = _cost(splats.select(here), splats.select(ahead), more_exposed)
    row, first = np.nonzero(cost < _TOLERANCE)
    untied_cost = cost[row, first] + 1e-3 * _TOLERANCE * tiebreak[row, first]
    return cheapest_pairs(first, first + row + 1, untied_cost, count)


def _match_moments(a: _OnScreen, b: _OnScreen) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weight of `b` in each pair, the covariance of the pair, and the squared distance between the two."""
    weight = b.mass / (a.mass + b.mass)
    gap = b.mean - a.mean
    within = a.covariance + weight * (b.covariance - a.covariance)
    between = weight * (1 - weight) * gap[ROWS] * gap[COLUMNS]
    return weight, within + between, (gap**2).sum(0)


def _cost(a: _OnScreen, b: _OnScreen, exposed: np.ndarray) -> np.ndarray:
    """An estimate of the squared colour error of drawing one splat for the two."""
    weight, covariance, squared_gap = _match_moments(a, b)
    # Runnalls' bound on the divergence between a pair of Gaussians and their merger.
    divergence = np.maximum(log_volume(covariance) - a.log_volume - weight * (b.log_volume - a.log_volume), 0)
    contrast = ((a.colour - b.colour) ** 2).mean(0)
    occlusion = weight * (1 - weight) * a.peak * b.peak  # which of the two is in front is lost
    energy = np.minimum(np.pi * (a.mass + b.mass), _ERROR_PIXELS) * np.minimum(a.peak + b.peak, 1)
    error = energy * (divergence * (contrast + _BACKGROUND_CONTRAST * exposed) + occlusion * contrast)
    return np.where(squared_gap < _MAX_GAP**2, error, np.inf)


def _combine(
    first: Gaussians, second: Gaussians, a: _OnScreen, b: _OnScreen, footprint: float, antialiased: bool
) -> Gaussians:
    """One splat for each pair, which covers as many pixels. `a` and `b` are `first` and `second` on screen."""
    weight, blurred, squared_gap = _match_moments(a, b)
    summed = a.covariance + b.covariance
    overlap = a.mass * b.mass / projected_area(summed) * np.exp(-1.5 * squared_gap / trace(summed))
    overlap = np.minimum(overlap, np.minimum(a.mass, b.mass))
    coverage = (a.mass + b.mass - overlap) / projected_area(blurred)

    # The inverse of `_on_screen`.
    sharp = blurred - _SCREEN_FILTER
    opacity = np.where(coverage > 1, np.minimum(np.exp(coverage - 1), constants.MAX_OPACITY), coverage)
    if antialiased:
        opacity = opacity * (projected_area(blurred) / projected_area(sharp))
    return Gaussians(
        mean=first.mean + weight * (second.mean - first.mean),
        covariance=sharp * np.float32(footprint**2),
        opacity=opacity,
        sh=first.sh + weight * (second.sh - first.sh),
    )
