"""Triangles for every kind of geom, tessellated as MuJoCo's classic renderer does.

That renderer lights vertices, so the grids on flat faces matter to the colours as well as to the outline.
"""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from render.maths.rotations import dot, normalize

PLANE_GRID = mujoco.mjMAXPLANEGRID
# Coarser grids on the same outline change only the lighting. This stands in for that error, in units of the size.
_LIGHTING_ERROR = 0.002


class Level(NamedTuple):
    """One level of detail of a shape, as separate counter-clockwise triangles."""

    corners: np.ndarray  # (T, 3, 3)
    normals: np.ndarray  # (T, 3, 3)
    error: float = 0.0  # distance from the true surface, in the shape's units
    uv: np.ndarray | None = None  # (T, 3, 2)


def face_normals(corners: np.ndarray) -> np.ndarray:
    return normalize(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).astype(np.float64))


def _triangles(grid: np.ndarray) -> np.ndarray:
    """Split each cell of a (U, V, K) grid in two; the front is where u turns towards v."""
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    return np.stack([np.stack([a, b, c], -2), np.stack([a, c, d], -2)], -3).reshape(-1, 3, grid.shape[2])


def _sheet(x: np.ndarray, y: np.ndarray, z: np.ndarray | float) -> np.ndarray:
    return _triangles(np.stack(np.broadcast_arrays(x[:, None], y[None], z), -1))


def _flat(corners: np.ndarray, error: float = 0.0) -> Level:
    return Level(corners, np.repeat(face_normals(corners)[:, None], 3, 1), error)


def _revolve(profile: Sequence[np.ndarray | float], slices: int, error: float) -> Level:
    """A profile (radius, z, radial normal, z normal, texture v) turned about z."""
    turn = np.arange(slices + 1)[:, None] / slices
    cos, sin = np.cos(2 * np.pi * (turn % 1)), np.sin(2 * np.pi * (turn % 1))
    radius, z, outward, upward, v = (np.round(p, 12)[None] for p in np.broadcast_arrays(*profile))
    fields = (radius * cos, radius * sin, z, outward * cos, outward * sin, upward, turn, v)
    table = _triangles(np.stack(np.broadcast_arrays(*fields), -1))
    table = table[face_normals(table[..., :3]).any(1)]  # cells at a pole are triangles
    return Level(table[..., :3], table[..., 3:6], error, table[..., 6:])


def _joined(pieces: list[Level]) -> Level:
    corners, normals, uv = (np.concatenate([getattr(p, name) for p in pieces]) for name in ("corners", "normals", "uv"))
    return Level(corners, normals, pieces[0].error, uv)


def round_shape(model: mujoco.MjModel, kind: str) -> list[Level]:
    """Levels of a unit "sphere", "cylinder", "tube" (no lids), "top" or "bottom" (half spheres)."""
    slices, half = model.vis.quality.numslices, max(model.vis.quality.numstacks // 2, 1)
    straight = kind in ("cylinder", "tube")

    def level(around: int, rings: int, error: float) -> Level:
        if not straight:
            up = np.arange(0 if kind == "top" else -rings, 1 if kind == "bottom" else rings + 1) * (np.pi / 2 / rings)
            # The ends of a capsule sit on the ends of the unit tube, which is where cube textures expect them.
            z = np.sin(up) + {"top": 1, "bottom": -1}.get(kind, 0)
            return _revolve((np.cos(up), z, np.cos(up), np.sin(up), np.linspace(1, 0, len(up))), around, error)
        z, out = np.linspace(-1, 1, 2 * rings + 1), np.linspace(0, 1, rings + 1)
        lids = [_revolve((out[::-side], side, 0.0, side, 0.0), around, error) for side in (-1, 1) if kind != "tube"]
        lids = [lid._replace(uv=0.5 + lid.corners[..., :2] / 2) for lid in lids]
        return _joined([_revolve((1.0, z, 1.0, 0.0, (1 - z) / 2), around, error), *lids])

    levels = [level(slices, half, 0.0)] + [level(slices, 1, _LIGHTING_ERROR)] * straight
    for around in (48, 28, 16, 8):
        if around < slices:
            levels.append(level(around, 1 if straight else around // 4, _LIGHTING_ERROR + 1 - np.cos(np.pi / around)))
    return levels


def box(model: mujoco.MjModel) -> list[Level]:
    def level(quads: int, error: float) -> Level:
        ticks, faces = np.linspace(-1, 1, quads + 1), []
        for axis, across in enumerate(([1, 2], [0, 2], [0, 1])):
            for side in (1, -1):
                corners = np.roll(_sheet(ticks, ticks[::side], side), axis + 1, -1)
                faces.append(_flat(corners, error)._replace(uv=0.5 + corners[..., across] * [0.5, -0.5]))
        return _joined(faces)

    return [level(model.vis.quality.numquads, 0.0), level(1, _LIGHTING_ERROR)]


def plane_period(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """(2,) the steps in which an infinite plane follows the camera, so that its texture stands still."""
    material = model.geom_matid[geom]
    repeat = model.mat_texrepeat[material] if material >= 0 else np.zeros(2)
    far = model.vis.map.zfar * model.stat.extent
    return 2 * np.array([2 / r if r > 0 else 2.1 * far / (PLANE_GRID - 2) for r in repeat])


def plane(model: mujoco.MjModel, geom: int) -> list[Level]:
    """A plane at its own size, in metres."""

    def ticks(axis: int) -> np.ndarray:
        size = model.geom_size[geom, axis]
        if size <= 0:
            reach = (2.1 * model.vis.map.zfar * model.stat.extent + plane_period(model, geom)[axis]) / 2
            return np.linspace(-reach, reach, PLANE_GRID + 1)
        step = max(model.geom_size[geom, 2], size / (PLANE_GRID - 2))
        cells = int(size / step) // 2 * 2
        return np.unique(np.clip([-size, *(np.arange(cells + 1) * 2 - cells) * step, size], -size, size))

    corners, size = _sheet(ticks(0), ticks(1), 0.0), model.geom_size[geom, :2]
    uv = corners[..., :2] * [0.5, -0.5] / np.where(size > 0, size, 1) + 0.5 * (size > 0)
    return [_flat(corners)._replace(uv=uv)]


def height_field(model: mujoco.MjModel, index: int) -> Level:
    (sx, sy, top, base), rows, columns = model.hfield_size[index], model.hfield_nrow[index], model.hfield_ncol[index]
    z = top * model.hfield_data[model.hfield_adr[index] :][: rows * columns].reshape(rows, columns).T
    x, y = np.linspace(-sx, sx, columns), np.linspace(-sy, sy, rows)
    grid = np.stack(np.broadcast_arrays(x[:, None], y[None], z), -1)
    rim = np.concatenate([grid[:, 0], grid[-1, 1:], grid[-2::-1, -1], grid[0, -2::-1]])
    walls = np.stack([rim * [1, 1, 0] - [0, 0, base], rim], 1)
    ticks = np.linspace(-1, 1, model.vis.quality.numquads + 1)
    return _flat(np.concatenate([_triangles(grid), _triangles(walls), _sheet(sx * ticks, -sy * ticks, -base)]))


def mesh(model: mujoco.MjModel, index: int) -> Level:
    faces = slice(model.mesh_faceadr[index], model.mesh_faceadr[index] + model.mesh_facenum[index])
    corners = model.mesh_vert[model.mesh_vertadr[index] + model.mesh_face[faces]]
    normals = model.mesh_normal[model.mesh_normaladr[index] + model.mesh_facenormal[faces]]
    if (start := model.mesh_texcoordadr[index]) >= 0:
        return Level(corners, normals, uv=model.mesh_texcoord[start + model.mesh_facetexcoord[faces]])
    flat = face_normals(corners)[:, None].astype(np.float32)
    return Level(corners, np.where(dot(normals, flat)[..., None] < 0.8, flat, normals))
