"""Which groups of splats merge at one footprint: neighbours, as long as their error stays within a bound."""

from typing import NamedTuple

import numpy as np

from render.scene.clusters import morton
from render.scene.gaussians import log_volume
from render.scene.groups import Groups, join
from render.scene.matching import cheapest_pairs
from render.scene.surroundings import Surroundings, surroundings

WINDOW = 3  # neighbours along the Z curve that are tried as partners
_PASSES = 3  # rounds of pairing
_MAX_GAP = 8.0  # pixels between partners; it keeps a parent's depth, and so its choice, close to its children's
_BLOCK = 8192  # this many groups stay in the processor's cache while their errors are found

# The error is that of a group's worst pixels. Few groups are at the bound, and a pixel averages the errors of several.
_MOST_ERROR = 0.01
_NEIGHBOUR_WEIGHT = 2.0
_BACKGROUND_WEIGHT = 1.25
_ORDER_WEIGHT = 0.5


class Merged(NamedTuple):
    """The result of merging N groups into M."""

    groups: Groups
    tiebreak: np.ndarray  # (WINDOW, M)
    parent_index: np.ndarray  # (N,): which of the M each became


def merge_groups(groups: Groups, tiebreak: np.ndarray, rng: np.random.Generator) -> Merged:
    """Merge pairs, and then pairs of pairs. `tiebreak` (WINDOW, N) is noise from 0 to 1."""
    around = surroundings(groups)
    parent_index = np.arange(len(groups.mass))
    for _ in range(_PASSES):
        groups, tiebreak, became = _merge_pairs(groups, tiebreak, around, rng)
        parent_index = became[parent_index]
        around = around.averaged(became)
    return Merged(groups, tiebreak, parent_index)


def _squared_error(groups: Groups, around: Surroundings) -> np.ndarray:
    """(M,) an estimate of the squared colour error where one splat is drawn for each group."""
    # Runnalls' bound on the divergence between the originals and one Gaussian: how far its shape is wrong.
    divergence = np.maximum(log_volume(groups.covariance) - groups.log_volume, 0)
    # A wrong shape shows the neighbours, or the background, where it should not.
    contrast = _NEIGHBOUR_WEIGHT * around.contrast + _BACKGROUND_WEIGHT * around.exposure
    unevenness = groups.colour_variance + divergence * contrast
    # In a crowd only the foremost originals show, so their mean is wrong however close together they lie.
    error = (divergence + around.crowding) * unevenness
    # Neighbours that lay among the originals now lie wholly before or behind them.
    thickness = groups.thickness
    reordered = np.sqrt(divergence) * np.maximum(thickness - groups.alpha, 0)
    error += _ORDER_WEIGHT * around.contrast * around.crowding * reordered
    return np.minimum(thickness, 1) * error


def _merge_pairs(groups: Groups, tiebreak: np.ndarray, around: Surroundings, rng: np.random.Generator) -> Merged:
    """Merge the pairs whose error is within the bound. The groups left single come first in the result."""
    count = len(groups.mass)
    order = _random_z_order(groups.mean, rng)
    # The search looks at base colours alone. The pairs that it finds are then judged whole.
    base_colour_only = groups._replace(sh=groups.sh[:3])
    first, second = order[_choose_pairs(base_colour_only.take(order), around.take(order), tiebreak[:, order])]
    pairs = join(groups.take(first), groups.take(second))
    good = np.flatnonzero(_squared_error(pairs, around.worse_of(first, second)) < _MOST_ERROR)
    first = first[good]
    second = second[good]

    singles = np.delete(np.arange(count), np.concatenate([first, second]))
    parent_index = np.empty(count, np.intp)
    parent_index[singles] = np.arange(len(singles))
    parent_index[first] = len(singles) + np.arange(len(first))
    parent_index[second] = parent_index[first]
    fields = zip(groups.take(singles), pairs.take(good), strict=True)
    return Merged(
        groups=Groups._make(np.concatenate(field, -1) for field in fields),
        tiebreak=tiebreak[:, np.concatenate([singles, first])],
        parent_index=parent_index,
    )


def _random_z_order(mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The order along a Z curve that is turned and shifted anew, so that its jumps do not keep neighbours apart."""
    cells = 2 * mean[rng.permutation(3)].T + rng.uniform(0, 4096, (1, 3))
    return np.argsort(morton(np.floor(np.clip(cells, -1e15, 1e15))), kind="stable")


def _choose_pairs(groups: Groups, around: Surroundings, tiebreak: np.ndarray) -> np.ndarray:
    """(2, pairs) of groups that are near each other in this order, and whose error is within the bound."""
    count = len(groups.mass)
    error = np.full((WINDOW, count), np.inf, np.float32)  # error[k, i] is of the pair (i, i + k + 1)
    for start in range(0, count, _BLOCK):
        for step in range(1, WINDOW + 1):
            stop = min(start + _BLOCK, count - step)
            if stop > start:
                here = groups.between(start, stop)
                ahead = groups.between(start + step, stop + step)
                worse = around.worse_of(slice(start, stop), slice(start + step, stop + step))
                is_close = ((here.mean - ahead.mean) ** 2).sum(0) < _MAX_GAP**2
                error[step - 1, start:stop] = np.where(is_close, _squared_error(join(here, ahead), worse), np.inf)
    row, first = np.nonzero(error < _MOST_ERROR)
    untied_error = error[row, first] + 1e-3 * _MOST_ERROR * tiebreak[row, first]
    return np.stack(cheapest_pairs(first, first + row + 1, untied_error, count))
