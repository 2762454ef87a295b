"""Cloud: every site's splats, packed into clusters and groups with bounds for culling."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple

import jax
import numpy as np

from render.maths import constants
from render.maths.arrays import Array, ArrayT
from render.maths.rotations import namespace
from render.scene.cache import cached
from render.scene.clusters import CLUSTER, cluster, padding_to_clusters
from render.scene.gaussians import Gaussians, to_gaussians, trace
from render.splats import Splats, is_traced

# Rows of Cloud.geometry.
MEAN = slice(0, 3)
COVARIANCE = slice(3, 9)
OPACITY = 9
PARENT = slice(10, 13)  # the centre of the splat that replaces this one further away
GROWTH = 13  # see Levels
_GEOMETRY_ROWS = 14

# Rows of Cloud.bounds and Cloud.groups.
CENTRE = slice(0, 3)  # of a box around the splats' centres
HALF = slice(3, 6)  # that box's half widths
SIGMA = 6  # the widest standard deviation
FINEST = 7  # the range of footprints, which is the same for all of a cluster; see Levels
COARSEST = 8
SLACK = 9  # the furthest that a parent lies from its child
_BOUNDS_ROWS = 10

_SIZE_CLASSES = 16
_MAX_LEVELS = 256
_ENTRY_COUNTS = np.array([1, 2, 2, 1, 2, 1], np.float32).reshape(1, 6, 1)  # of each stored entry, in a full covariance


class Cloud(NamedTuple, Generic[ArrayT]):
    """G groups of 32 clusters of 32 splats, in their sites' frames. A group belongs to one site."""

    geometry: ArrayT  # (32 G, 14, 32)
    sh: ArrayT  # (32 G, 3K, 32)
    rank: ArrayT  # (32 G, 32) int32: the order of splats at equal depth
    bounds: ArrayT  # (G, 10, 32): of each cluster
    groups: ArrayT  # (G, 10): the bounds of each group
    owners: ArrayT  # (G, 3) int32: site, SH coefficients in use, whether antialiased


class Clusters(NamedTuple):
    """One site's C clusters, as the cache stores them."""

    geometry: np.ndarray  # (C, 14, 32)
    sh: np.ndarray  # (C, 3K, 32)
    rank: np.ndarray  # (C, 32)
    footprints: np.ndarray  # (C, 2): finest and coarsest


class Levels(NamedTuple):
    """When each splat is drawn: its own footprint is at least `finest`, and its parent's is under `coarsest`.

    A *footprint* is the width of a pixel at a splat's depth: depth / focal length.

    Unless a scan is antialiased, the large frame widens each of its splats without dimming it. So many small ones grow
    denser with distance, from whichever side they are seen. A splat that stands for them gains their mass: `growth`
    times its opacity, times that added variance.
    """

    finest: np.ndarray  # (N,)
    coarsest: np.ndarray  # (N,)
    parent: np.ndarray  # (3, N): the centre of the splat that replaces it
    growth: np.ndarray  # (N,): zero for an original


def single_level(splats: Gaussians) -> Levels:
    """Make levels that draw every splat at every distance."""
    huge = np.full(len(splats.opacity), constants.HUGE, np.float32)
    return Levels(finest=-huge, coarsest=huge, parent=splats.mean, growth=np.zeros_like(huge))


def pack_originals(splats: Splats) -> Clusters:
    """Pack a scan as it is, with no levels of detail."""

    def build() -> Clusters:
        gaussians = to_gaussians(splats)
        return pack(gaussians, single_level(gaussians))

    return Clusters._make(cached("originals", jax.tree.leaves(splats), build))


def build_cloud(sites: Sequence[Splats], pack_site: Callable[[Splats], Clusters] = pack_originals) -> Cloud[Array]:
    """Join the splats of each site, as `pack_site` packs them. Traced splats are packed as they come."""
    sh_rows = 3 * max((splats.sh.shape[1] for splats in sites), default=1)
    clouds = [_empty_cloud(sh_rows)]
    first_rank = 0
    for site, splats in enumerate(sites):
        if len(splats) > 0:
            clusters = _pack_in_given_order(splats) if is_traced(splats) else pack_site(splats)
            clouds.append(site_cloud(clusters, splats.antialiased, site, sh_rows, first_rank))
            first_rank += clouds[-1].rank.size
    if len(clouds) == 2:  # which saves a copy
        return clouds[1]
    return Cloud._make(namespace(*fields).concatenate(fields) for fields in zip(*clouds, strict=True))


def _empty_cloud(sh_rows: int) -> Cloud[Array]:
    return Cloud(
        geometry=np.empty((0, _GEOMETRY_ROWS, CLUSTER), np.float32),
        sh=np.empty((0, sh_rows, CLUSTER), np.float32),
        rank=np.empty((0, CLUSTER), np.int32),
        bounds=np.empty((0, _BOUNDS_ROWS, CLUSTER), np.float32),
        groups=np.empty((0, _BOUNDS_ROWS), np.float32),
        owners=np.empty((0, 3), np.int32),
    )


def site_cloud(clusters: Clusters, antialiased: bool, site: int = 0, sh_rows: int = 0, first_rank: int = 0) -> Cloud:
    """Build the cloud of one site, whose SH are padded to at least `sh_rows`."""
    own_rows = clusters.sh.shape[1]
    sh = clusters.sh
    if own_rows < sh_rows:
        sh = namespace(sh).pad(sh, ((0, 0), (0, sh_rows - own_rows), (0, 0)))
    is_known = isinstance(clusters.geometry, np.ndarray)
    bounds = _cluster_bounds(
        clusters.geometry if is_known else jax.lax.stop_gradient(clusters.geometry), clusters.footprints
    )
    owner = np.array([site, own_rows // 3, antialiased], np.int32)
    return Cloud(
        geometry=clusters.geometry,
        sh=sh,
        rank=clusters.rank + first_rank,
        bounds=bounds,
        groups=_group_bounds(bounds),
        owners=np.tile(owner, (len(bounds), 1)),
    )


def _pack_in_given_order(splats: Splats) -> Clusters:
    """Pack traced splats, which cannot be sorted or merged since their values are unknown."""
    gaussians = to_gaussians(splats)
    index = np.pad(np.arange(len(splats)), (0, padding_to_clusters(len(splats))), constant_values=-1)
    return _pack(gaussians, single_level(gaussians), index.reshape(-1, CLUSTER))


def pack(gaussians: Gaussians, levels: Levels, chosen: np.ndarray | None = None) -> Clusters:
    """Gather neighbours of like level and size into clusters. A splat's rank is its index in `gaussians`.

    With `chosen`, only the splats at those indices are packed.
    """
    if chosen is None:
        chosen = np.arange(len(gaussians.opacity))
    rows = []
    for places in _culling_classes(trace(gaussians.covariance)[chosen], levels.finest[chosen], levels.coarsest[chosen]):
        members = chosen[places]
        local = cluster(gaussians.mean[:, members].T)
        rows.append(np.where(local < 0, -1, members[local]))
    return _pack(gaussians, levels, np.concatenate(rows))


def _culling_classes(variance: np.ndarray, finest: np.ndarray, coarsest: np.ndarray) -> list[np.ndarray]:
    """Build the splats that may share a cluster, which is culled as a whole: those of like level and like size."""
    log_size = np.log2(np.maximum(variance, 1e-30)) / 2
    size_class = np.clip(np.ceil(log_size - np.percentile(log_size, 90)), 0, _SIZE_CLASSES - 1).astype(int)
    _, first_level = np.unique(finest, return_inverse=True)
    _, last_level = np.unique(coarsest, return_inverse=True)
    classes = (first_level * _MAX_LEVELS + last_level) * _SIZE_CLASSES + size_class
    order = np.argsort(classes, kind="stable")
    starts = np.flatnonzero(np.diff(classes[order])) + 1
    return np.split(order, starts)


def _pack(splats: Gaussians, levels: Levels, index: np.ndarray) -> Clusters:
    """Pack the clusters `index` (C, 32) into whole groups. Gaps, marked -1, hold invisible copies of a neighbour."""
    xp = namespace(*splats)
    padding = ((0, padding_to_clusters(len(index))), (0, 0))
    is_real = np.pad(index >= 0, padding)
    index = np.pad(np.where(index < 0, index[:, :1], index), padding, mode="edge")

    mean, covariance, parent = (_by_cluster(rows, index) for rows in (splats.mean, splats.covariance, levels.parent))
    opacity = xp.where(is_real, splats.opacity[index], 0)
    geometry = xp.concatenate([mean, covariance, opacity[:, None], parent, levels.growth[index][:, None]], 1)
    first_splat = index[:, 0]
    finest = np.where(is_real[:, 0], levels.finest[first_splat], np.float32(constants.HUGE))
    return Clusters(
        geometry=geometry,
        sh=_by_cluster(splats.sh, index),
        rank=index.astype(np.int32),
        footprints=np.stack([finest, levels.coarsest[first_splat]], 1),
    )


def _by_cluster(rows: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return (C, K, 32) from (K, N), with no copy on the way, since a large scan's SH take gigabytes."""
    return rows[np.arange(len(rows))[None, :, None], index[:, None]]


def _cluster_bounds(geometry: Array, footprints: np.ndarray) -> Array:
    """Compute (G, 10, 32)"""
    xp = namespace(geometry)
    mean = geometry[:, MEAN]
    covariance = geometry[:, COVARIANCE]
    # The Frobenius norm bounds the largest eigenvalue; dividing by the trace keeps its squares in range.
    scale = xp.maximum(covariance[:, 0] + covariance[:, 3] + covariance[:, 5], 1e-30)
    frobenius = scale * xp.sqrt(((covariance / scale[:, None]) ** 2 * _ENTRY_COUNTS).sum(1))
    bounds = _bounds_rows(
        low=mean.min(2),
        high=mean.max(2),
        sigma=xp.sqrt(frobenius.max(1)),
        finest=footprints[:, 0],
        coarsest=footprints[:, 1],
        slack=xp.sqrt(((geometry[:, PARENT] - mean) ** 2).sum(1).max(1)),
    )
    return bounds.reshape(-1, CLUSTER, _BOUNDS_ROWS).transpose(0, 2, 1)


def _group_bounds(bounds: Array) -> Array:
    """Compute (G, 10)"""
    largest = bounds.max(2)
    return _bounds_rows(
        low=(bounds[:, CENTRE] - bounds[:, HALF]).min(2),
        high=(bounds[:, CENTRE] + bounds[:, HALF]).max(2),
        sigma=largest[:, SIGMA],
        finest=bounds[:, FINEST].min(1),
        coarsest=largest[:, COARSEST],
        slack=largest[:, SLACK],
    )


def _bounds_rows(low: Array, high: Array, sigma: Array, finest: Array, coarsest: Array, slack: Array) -> Array:
    xp = namespace(low)
    return xp.concatenate([(low + high) / 2, (high - low) / 2, xp.stack([sigma, finest, coarsest, slack], 1)], 1)
