"""Every part's triangles, packed into meshlets with bounds."""

from typing import Any, NamedTuple

import numpy as np

from render.maths import constants
from render.scene.clusters import CLUSTER, cluster
from render.scene.shapes import Level


class Meshes(NamedTuple):
    """M meshlets of 32 triangles, and for each of P parts up to L levels, the finest first."""

    corners: Any  # (M, 9, 32): three corners, xyz each
    attributes: Any  # (32 M, 9 or 15): three normals, then three UVs if any part is textured
    spheres: Any  # (M, 4): centre and radius
    levels: Any  # (P, L, 2) int32: first meshlet and count
    errors: Any  # (P, L): in the shape's units
    slots: Any  # (S, 3) int32: every (part, level, meshlet), in drawing order


def build_meshes(parts: list[list[Level]], textured: bool) -> Meshes:
    depth, width = max(map(len, parts), default=1), 15 if textured else 9
    levels = np.zeros((len(parts), depth, 2), np.int32)
    errors = np.full((len(parts), depth), constants.HUGE, np.float32)
    packed = [(np.empty((0, 9, CLUSTER)), np.empty((0, width)), np.empty((0, 4)))]
    slots, placed, total = [np.empty((0, 3))], {}, 0
    for part, shape in enumerate(parts):
        for index, level in enumerate(shape):
            if id(level) not in placed:
                packed.append(_meshlets(level, width))
                placed[id(level)] = (total, len(packed[-1][0]))
                total += len(packed[-1][0])
            first, count = levels[part, index] = placed[id(level)]
            errors[part, index] = level.error
            slots.append(np.stack(np.broadcast_arrays(part, index, np.arange(first, first + count)), 1))
    corners, attributes, spheres = (np.concatenate(field, dtype=np.float32) for field in zip(*packed, strict=True))
    return Meshes(corners, attributes, spheres, levels, errors, np.concatenate(slots).astype(np.int32))


def _meshlets(level: Level, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    fine = level.corners.astype(np.float32)
    index = cluster(fine[:, 0] + fine[:, 1] + fine[:, 2])
    corners = fine[index]
    corners[index < 0] = corners[-1, 0, 0]  # a point, which covers no pixel
    by_axis = np.ascontiguousarray(corners.transpose(0, 2, 3, 1))
    centre = (by_axis.min(3).min(1) + by_axis.max(3).max(1)) / 2
    radius = np.sqrt(((by_axis - centre[:, None, :, None]) ** 2).sum(2).max((1, 2))) + level.error
    attributes = np.zeros((index.size, width), np.float32)
    attributes[:, :9] = level.normals.reshape(-1, 9)[index.ravel()]
    if width > 9 and level.uv is not None:
        attributes[:, 9:] = level.uv.reshape(-1, 6)[index.ravel()]
    return by_axis.reshape(-1, 9, CLUSTER), attributes, np.c_[centre, radius]
