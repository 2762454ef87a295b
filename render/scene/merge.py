"""Levels of detail for splats: pairs merge once a pixel is too coarse to tell them from one.

A *footprint* is the width of a pixel at a splat's depth, depth / focal length. Every splat, original or merged, is
drawn for one range of footprints, so the splats drawn in any view cover each original exactly once.
"""

from typing import Any, NamedTuple

import numpy as np

from render.maths import constants, harmonics
from render.scene.clusters import CLUSTER, morton
from render.scene.exposure import exposure

_TOLERANCE = 0.003  # squared colour error that one merge may cost, summed over at most _PIXELS pixels
_PIXELS = 1.6  # so that wide splats are judged by their error in each pixel
_CONTRAST = 0.02  # squared contrast assumed between an exposed splat and what lies behind it
_RENEW = 0.8  # a level that keeps under this share of its splats is stored whole
_STEP = 2.0  # ratio of footprints between levels
_PASSES = 3  # rounds of pairing in each level
_WINDOW = 3  # neighbours along the Z curve that are tried as partners
_MAX_GAP = 8.0  # pixels between partners; it keeps a parent's depth, and so its choice, close to its children's
_ROWS, _COLUMNS = np.triu_indices(3)
_DIAGONAL = (_ROWS == _COLUMNS).astype(np.float32)[:, None]


class Gaussians(NamedTuple):
    """Splats as the rasterizer takes them. The last axis runs over splats."""

    mean: Any  # (3, N)
    covariance: Any  # (6, N): xx xy xz yy yz zz
    opacity: Any  # (N,)
    sh: Any  # (3K, N)

    def take(self, index: Any) -> "Gaussians":
        return Gaussians(*(field.take(index, -1) for field in self))


class Levels(NamedTuple):
    """When each splat is drawn: its own footprint is at least `finest`, and its parent's is under `coarsest`."""

    finest: Any  # (N,)
    coarsest: Any  # (N,)
    parent: Any  # (3, N): the centre of the splat that replaces it


def merge(splats: Gaussians, antialiased: bool) -> tuple[Gaussians, Levels]:
    """`splats` and the merged splats that replace them further away."""
    rng = np.random.default_rng(0)
    finest = np.full(len(splats.opacity), -constants.HUGE, np.float32)
    # Breaks ties between pairs. It goes with the splat, so that a merge which rounds the other way on another
    # processor changes only its neighbours.
    luck = rng.random((_WINDOW, len(finest)))
    done: list[tuple[Gaussians, Levels]] = []
    if len(finest) > CLUSTER:
        extent = float(np.ptp(splats.mean, axis=1).max())
        footprint = max(float(np.percentile(_size(splats), 5)) / 4, extent * 1e-6, 1e-9)
        while len(finest) > CLUSTER and footprint < extent:
            # Splats many pixels wide are few in any picture, and would only keep small ones from meeting.
            small = np.flatnonzero(_size(splats) < 8 * footprint)
            merged, group, merged_luck = splats.take(small), np.arange(len(small)), luck[:, small]
            middle = footprint * _STEP**0.5
            seen = _see(merged, middle, antialiased)
            exposed = exposure(seen.mean, seen.mass)
            for _ in range(_PASSES):
                merged, merged_luck, into = _merge_pairs(merged, merged_luck, exposed, middle, antialiased, rng)
                group, exposed = into[group], np.bincount(into, exposed) / np.bincount(into)
            # A level that saves little would only scatter the clusters.
            if len(merged.opacity) < 0.95 * len(small):
                # Copying the splats that found no partner keeps a level's clusters dense, and so easy to cull.
                renewed = (np.bincount(group) > 1) | (len(merged.opacity) < _RENEW * len(small))
                gone, born = renewed[group], np.flatnonzero(renewed)
                ends = np.full(gone.sum(), footprint, np.float32)
                done.append((splats.take(small[gone]), Levels(finest[small[gone]], ends, merged.mean[:, group[gone]])))
                stay = np.delete(np.arange(len(finest)), small[gone])
                splats = Gaussians(*_join([splats.take(stay), merged.take(born)]))
                finest = np.concatenate([finest[stay], np.full(len(born), footprint, np.float32)])
                luck = np.concatenate([luck[:, stay], merged_luck[:, born]], 1)
            footprint *= _STEP
    done.append((splats, Levels(finest, np.full_like(finest, constants.HUGE), splats.mean)))
    return Gaussians(*_join([d[0] for d in done])), Levels(*_join([d[1] for d in done]))


def _join(tuples: list[Any]) -> list[np.ndarray]:
    return [np.concatenate(fields, -1) for fields in zip(*tuples, strict=True)]


def _size(splats: Gaussians) -> np.ndarray:
    return np.sqrt(splats.covariance[0] + splats.covariance[3] + splats.covariance[5])


def _area(c: np.ndarray) -> np.ndarray:
    """The product of a splat's two widths on screen, as a root mean square over directions of view."""
    return np.sqrt(np.maximum(c[0] * c[3] + c[0] * c[5] + c[3] * c[5] - c[1] ** 2 - c[2] ** 2 - c[4] ** 2, 1e-12) / 3)


def _log_volume(c: np.ndarray) -> np.ndarray:
    det = c[0] * (c[3] * c[5] - c[4] ** 2) - c[1] * (c[1] * c[5] - c[4] * c[2]) + c[2] * (c[1] * c[4] - c[3] * c[2])
    return 0.5 * np.log(np.maximum(det, 1e-12))


class _Seen(NamedTuple):
    """Splats as a camera sees them at one footprint: in pixels, and widened by the screen filter."""

    mean: np.ndarray
    covariance: np.ndarray
    peak: np.ndarray
    mass: np.ndarray
    log_volume: np.ndarray
    colour: np.ndarray

    def __call__(self, index: Any) -> "_Seen":
        return _Seen(*(field[..., index] for field in self))


def _see(splats: Gaussians, footprint: float, antialiased: bool) -> _Seen:
    sharp = splats.covariance / np.float32(footprint**2)
    blurred = sharp + constants.DILATION * _DIAGONAL
    area = _area(blurred)
    peak = splats.opacity * (_area(sharp) / area if antialiased else 1)
    # Alpha stops at one, so a splat above that covers more only by its skirt.
    peak = np.minimum(peak, 1) + np.log(np.maximum(peak, 1))
    colour = np.maximum(splats.sh[:3] * harmonics.C0 + 0.5, 0)
    return _Seen(splats.mean / np.float32(footprint), blurred, peak, peak * area + 1e-12, _log_volume(blurred), colour)


def _pool(a: _Seen, b: _Seen) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The share of `b` in the pair, the covariance of the pair, and the squared distance between them."""
    share, gap = b.mass / (a.mass + b.mass), b.mean - a.mean
    covariance = a.covariance + share * (b.covariance - a.covariance) + share * (1 - share) * gap[_ROWS] * gap[_COLUMNS]
    return share, covariance, (gap**2).sum(0)


def _cost(a: _Seen, b: _Seen, exposed: np.ndarray) -> np.ndarray:
    """An estimate of the squared colour error of drawing one splat for the two."""
    share, covariance, gap = _pool(a, b)
    # Runnalls' bound on the divergence between a pair of Gaussians and their merger.
    divergence = np.maximum(_log_volume(covariance) - a.log_volume - share * (b.log_volume - a.log_volume), 0)
    contrast = ((a.colour - b.colour) ** 2).mean(0)
    hiding = share * (1 - share) * a.peak * b.peak  # which of the two is in front is lost
    energy = np.minimum(np.pi * (a.mass + b.mass), _PIXELS) * np.minimum(a.peak + b.peak, 1)
    error = energy * (divergence * (contrast + _CONTRAST * exposed) + hiding * contrast)
    return np.where(gap < _MAX_GAP**2, error, np.inf)


def _merge_pairs(
    splats: Gaussians, luck: Any, exposed: Any, footprint: float, antialiased: bool, rng: np.random.Generator
) -> tuple[Gaussians, np.ndarray, np.ndarray]:
    """Merge the pairs that cost little. Returns the result, its luck, and where each splat went."""
    n = len(splats.opacity)
    # Each pass turns and shifts the curve, so that no two neighbours stay on opposite sides of one of its jumps.
    cells = splats.mean[rng.permutation(3)].T * (2 / footprint) + rng.uniform(0, 4096, (1, 3))
    order = np.argsort(morton(np.floor(np.clip(cells, -1e15, 1e15))), kind="stable")
    seen = _see(Gaussians(*splats[:3], splats.sh[:3]).take(order), footprint, antialiased)
    exposed = exposed[order].astype(np.float32)
    cost = np.full((_WINDOW, n), np.inf, np.float32)
    for start in range(0, n, 8192):  # a block at a time, to stay in the cache
        for k in range(1, _WINDOW + 1):
            if (stop := min(start + 8192, n - k)) > start:
                here, ahead = slice(start, stop), slice(start + k, stop + k)
                cost[k - 1, here] = _cost(seen(here), seen(ahead), np.maximum(exposed[here], exposed[ahead]))
    first, second = _match(np.where(cost < _TOLERANCE, cost + 1e-3 * _TOLERANCE * luck[:, order], np.inf))

    a, b = seen(first), seen(second)
    share, blurred, gap = _pool(a, b)
    both = a.covariance + b.covariance
    overlap = a.mass * b.mass / _area(both) * np.exp(-1.5 * gap / (both[0] + both[3] + both[5]))
    cover = (a.mass + b.mass - np.minimum(overlap, np.minimum(a.mass, b.mass))) / _area(blurred)
    peak = np.where(cover > 1, np.minimum(np.exp(cover - 1), constants.MAX_OPACITY), cover)
    sharp = blurred - constants.DILATION * _DIAGONAL
    opacity = peak * (_area(blurred) / _area(sharp) if antialiased else 1)
    x, y = splats.take(order[first]), splats.take(order[second])
    pairs = Gaussians(
        x.mean + share * (y.mean - x.mean), sharp * np.float32(footprint**2), opacity, x.sh + share * (y.sh - x.sh)
    )

    alone = np.delete(np.arange(n), order[np.concatenate([first, second])])
    into = np.empty(n, np.intp)
    into[alone] = np.arange(len(alone))
    into[order[first]] = into[order[second]] = len(alone) + np.arange(len(first))
    return Gaussians(*_join([splats.take(alone), pairs])), luck[:, np.concatenate([alone, order[first]])], into


def _match(cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Disjoint pairs (i, i + k + 1) of finite cost[k, i], the cheapest first."""
    offset, first = np.nonzero(np.isfinite(cost))
    second, price = first + offset + 1, cost[offset, first]
    free, pairs = np.ones(cost.shape[1], bool), []
    for _ in range(3):
        best = np.full(len(free), np.inf)
        np.minimum.at(best, first, price)
        np.minimum.at(best, second, price)
        chosen = (best[first] == price) & (best[second] == price)
        pairs.append((first[chosen], second[chosen]))
        free[first[chosen]] = free[second[chosen]] = False
        rest = free[first] & free[second]
        first, second, price = first[rest], second[rest], price[rest]
    first, second = _join(pairs)
    return first, second
