"""Every site's splats, packed into clusters with bounds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from render.maths import constants, rotations
from render.scene.cache import cached
from render.scene.clusters import CLUSTER, cluster
from render.scene.merge import Gaussians, Levels, merge
from render.splats import Splats, is_traced

# Rows of Cloud.geometry.
MEAN, COVARIANCE, OPACITY, PARENT = slice(0, 3), slice(3, 9), 9, slice(10, 13)
# Rows of bounds: a box around the centres, the widest standard deviation, the range of footprints (one for all of a
# cluster), and the furthest that a parent lies from its child.
CENTRE, HALF, SIGMA, FINEST, COARSEST, SLACK = slice(0, 3), slice(3, 6), 6, 7, 8, 9


class Cloud(NamedTuple):
    """G groups of 32 clusters of 32 splats, in their sites' frames. A group belongs to one site."""

    geometry: Any  # (32 G, 13, 32)
    sh: Any  # (32 G, 3K, 32)
    rank: Any  # (32 G, 32) int32: the order of splats at equal depth
    bounds: Any  # (G, 10, 32): of each cluster
    groups: Any  # (G, 10): of each group
    owners: Any  # (G, 3) int32: site, SH coefficients in use, whether antialiased


def build_cloud(sites: Sequence[Splats], lod: bool) -> Cloud:
    count = max((s.sh.shape[1] for s in sites), default=1)
    floats = [
        np.empty((0, *shape), np.float32) for shape in ((13, CLUSTER), (3 * count, CLUSTER), (10, CLUSTER), (10,))
    ]
    pieces = [Cloud(*floats[:2], np.empty((0, CLUSTER), np.int32), floats[2], floats[3], np.empty((0, 3), np.int32))]  # type: ignore[call-arg]
    first = 0
    for index, splats in enumerate(sites):
        if len(splats) == 0:
            continue
        if is_traced(splats):
            geometry, sh, rank, ranges = _pack_in_order(splats)
        else:
            inputs = [*jax.tree.leaves(splats), np.array([splats.antialiased, lod])]
            geometry, sh, rank, ranges = cached("splats", inputs, lambda s=splats: _pack_in_clusters(s, lod))  # type: ignore[misc]
        sh = rotations.namespace(sh).pad(sh, ((0, 0), (0, 3 * count - sh.shape[1]), (0, 0)))
        bounds = _cluster_bounds(jax.lax.stop_gradient(geometry) if is_traced(splats) else geometry, ranges)
        owners = np.tile(np.array([index, splats.sh.shape[1], splats.antialiased], np.int32), (len(bounds), 1))
        pieces.append(Cloud(geometry, sh, rank + first, bounds, _group_bounds(bounds), owners))
        first += rank.size
    return Cloud(*(rotations.namespace(*fields).concatenate(fields) for fields in zip(*pieces, strict=True)))


def _gaussians(splats: Splats) -> Gaussians:
    xp = rotations.namespace(*jax.tree.leaves(splats))
    axes = rotations.to_matrix(splats.quats) * splats.scales[:, None]
    covariance = xp.stack([rotations.dot(axes[:, i], axes[:, j]) for i, j in zip(*np.triu_indices(3), strict=True)])
    fields = (splats.means.T, covariance, splats.opacities, splats.sh.reshape(len(splats), -1).T)
    return Gaussians(*(np.ascontiguousarray(f) if xp is np else xp.asarray(f) for f in fields))


def _always(splats: Gaussians) -> Levels:
    huge = np.full(len(splats.opacity), constants.HUGE, np.float32)
    return Levels(-huge, huge, splats.mean)


def _pack_in_order(splats: Splats) -> list[Any]:
    """For splats whose values are not known yet."""
    gaussians = _gaussians(splats)
    index = np.pad(np.arange(len(splats)), (0, -len(splats) % CLUSTER), constant_values=-1)
    return _pack(gaussians, _always(gaussians), index.reshape(-1, CLUSTER))


def _pack_in_clusters(splats: Splats, lod: bool) -> list[Any]:
    gaussians = _gaussians(splats)
    gaussians, levels = merge(gaussians, splats.antialiased) if lod else (gaussians, _always(gaussians))
    # A cluster is culled as a whole, so its splats should be drawn at the same distances and be of like size.
    size = np.log2(np.maximum(gaussians.covariance[[0, 3, 5]].sum(0), 1e-30)) / 2
    size_class = np.clip(np.ceil(size - np.percentile(size, 90)), 0, 15)
    finest, coarsest = (np.unique(edge, return_inverse=True)[1] for edge in levels[:2])
    classes = (finest * 256 + coarsest) * 16 + size_class.astype(int)
    order = np.argsort(classes, kind="stable")
    rows = []
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        local = cluster(gaussians.mean[:, members].T)
        rows.append(np.where(local < 0, -1, members[local]))
    return _pack(gaussians, levels, np.concatenate(rows))


def _pack(splats: Gaussians, levels: Levels, index: np.ndarray) -> list[Any]:
    """Geometry, SH, rank and footprints of the clusters `index`. Gaps hold invisible copies of a neighbour."""
    xp = rotations.namespace(*splats)
    spare = -len(index) % CLUSTER
    real = np.pad(index >= 0, ((0, spare), (0, 0)))
    index = np.pad(np.where(index < 0, index[:, :1], index), ((0, spare), (0, 0)), mode="edge")
    splats, leader = splats.take(index), index[:, 0]
    ranges = np.c_[np.where(real[:, 0], levels.finest[leader], np.float32(constants.HUGE)), levels.coarsest[leader]]
    rows = [splats.mean, splats.covariance, (splats.opacity * real)[None], levels.parent.take(index, -1)]
    return [xp.concatenate(rows).transpose(1, 0, 2), splats.sh.transpose(1, 0, 2), index.astype(np.int32), ranges]


def _cluster_bounds(geometry: Any, ranges: Any) -> Any:
    xp = rotations.namespace(geometry)
    mean, c = geometry[:, MEAN], geometry[:, COVARIANCE]
    low, high = mean.min(2), mean.max(2)
    # The Frobenius norm bounds the largest eigenvalue; dividing by the trace keeps its squares in range.
    trace = xp.maximum(c[:, 0] + c[:, 3] + c[:, 5], 1e-30)
    frobenius = trace * xp.sqrt(
        ((c / trace[:, None]) ** 2 * np.array([[[1], [2], [2], [1], [2], [1]]], np.float32)).sum(1)
    )
    slack = xp.sqrt(((geometry[:, PARENT] - mean) ** 2).sum(1).max(1))
    scalars = [xp.sqrt(frobenius.max(1)), ranges[:, 0], ranges[:, 1], slack]
    bounds = xp.concatenate([(low + high) / 2, (high - low) / 2, xp.stack(scalars, 1)], 1)
    return bounds.reshape(-1, CLUSTER, 10).transpose(0, 2, 1)


def _group_bounds(bounds: Any) -> Any:
    xp = rotations.namespace(bounds)
    low, high = (bounds[:, CENTRE] - bounds[:, HALF]).min(2), (bounds[:, CENTRE] + bounds[:, HALF]).max(2)
    most = bounds.max(2)
    scalars = [most[:, SIGMA], bounds[:, FINEST].min(1), most[:, COARSEST], most[:, SLACK]]
    return xp.concatenate([(low + high) / 2, (high - low) / 2, xp.stack(scalars, 1)], 1)
