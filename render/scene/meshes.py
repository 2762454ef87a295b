"""Meshlets: every part's triangles, packed in runs of 32 with bounding spheres for culling."""

from typing import Generic, NamedTuple

import numpy as np

from render.maths import constants
from render.maths.arrays import ArrayT
from render.scene.clusters import CLUSTER, cluster
from render.scene.shapes import Level

# Floats for each triangle.
_NORMAL_FLOATS = 9
_UV_FLOATS = 6


class Meshes(NamedTuple, Generic[ArrayT]):
    """M meshlets of 32 triangles, and for each of P parts up to L levels of detail, the finest first."""

    corners: ArrayT  # (M, 9, 32): three corners, xyz each
    attributes: ArrayT  # (32 M, 9 or 15): three normals, then three UVs if any part is textured
    spheres: ArrayT  # (M, 4): centre and radius
    levels: ArrayT  # (P, L, 2) int32: first meshlet and count
    errors: ArrayT  # (P, L): in the shape's units
    slots: ArrayT  # (S, 3) int32: every (part, level, meshlet), in drawing order


class _Meshlets(NamedTuple):
    """One level's rows of the fields of Meshes."""

    corners: np.ndarray
    attributes: np.ndarray
    spheres: np.ndarray


def build_meshes(parts: list[list[Level]], textured: bool) -> Meshes[np.ndarray]:
    """Pack each part's levels of detail. A level that several parts share is stored once."""
    most_levels = max(map(len, parts), default=1)
    levels = np.zeros((len(parts), most_levels, 2), np.int32)
    errors = np.full((len(parts), most_levels), constants.HUGE, np.float32)
    slots = [np.empty((0, 3))]
    width = (_NORMAL_FLOATS + _UV_FLOATS) if textured else _NORMAL_FLOATS
    packed = [_Meshlets(corners=np.empty((0, 9, CLUSTER)), attributes=np.empty((0, width)), spheres=np.empty((0, 4)))]

    spans: dict[int, tuple[int, int]] = {}  # the first meshlet and the count of each level, by its id
    total = 0
    for part, part_levels in enumerate(parts):
        for index, level in enumerate(part_levels):
            if id(level) not in spans:
                meshlets = _pack_level(level, width)
                packed.append(meshlets)
                spans[id(level)] = (total, len(meshlets.corners))
                total += len(meshlets.corners)
            first, count = spans[id(level)]
            levels[part, index] = (first, count)
            errors[part, index] = level.error
            slots.append(np.stack(np.broadcast_arrays(part, index, np.arange(first, first + count)), 1))

    return Meshes(
        corners=np.concatenate([meshlets.corners for meshlets in packed], dtype=np.float32),
        attributes=np.concatenate([meshlets.attributes for meshlets in packed], dtype=np.float32),
        spheres=np.concatenate([meshlets.spheres for meshlets in packed], dtype=np.float32),
        levels=levels,
        errors=errors,
        slots=np.concatenate(slots).astype(np.int32),
    )


def _pack_level(level: Level, attribute_floats: int) -> _Meshlets:
    triangles = level.corners.astype(np.float32)
    index = cluster(triangles[:, 0] + triangles[:, 1] + triangles[:, 2])
    corners = triangles[index]
    corners[index < 0] = corners[-1, 0, 0]  # gaps hold a point, which covers no pixel
    corners = np.ascontiguousarray(corners.transpose(0, 2, 3, 1))  # (meshlet, corner, xyz, triangle)

    centre = (corners.min(3).min(1) + corners.max(3).max(1)) / 2
    radius = np.sqrt(((corners - centre[:, None, :, None]) ** 2).sum(2).max((1, 2))) + level.error

    attributes = np.zeros((index.size, attribute_floats), np.float32)
    attributes[:, :_NORMAL_FLOATS] = level.normals.reshape(-1, _NORMAL_FLOATS)[index.ravel()]
    if attribute_floats > _NORMAL_FLOATS and level.uv is not None:
        attributes[:, _NORMAL_FLOATS:] = level.uv.reshape(-1, _UV_FLOATS)[index.ravel()]
    return _Meshlets(corners.reshape(-1, 9, CLUSTER), attributes, spheres=np.column_stack([centre, radius]))
