"""Triangles for every kind of geom, tessellated as MuJoCo's classic renderer does.

That renderer lights vertices, so the grids on flat faces matter to the colours as well as to the outline.
"""

import functools
from typing import Literal, NamedTuple

import mujoco
import numpy as np

from render.maths.rotations import dot, normalize

RoundShape = Literal["sphere", "cylinder", "tube", "top", "bottom"]

CREASE_COSINE = 0.8  # a vertex normal further than this from its triangle's is replaced by the triangle's
_PLANE_GRID = mujoco.mjMAXPLANEGRID
_PLANE_SPAN = 2.1  # the width of an infinite plane, in distances to the far plane
_COARSER_SLICES = (48, 28, 16, 8)
# Coarser grids on the same outline change only the lighting, which view/levels.py judges. This small error keeps
# them for shapes that are not close, in units of the size.
_LIGHTING_ERROR = 0.002


class Level(NamedTuple):
    """One level of detail of a shape, as separate counter-clockwise triangles."""

    corners: np.ndarray  # (T, 3, 3)
    normals: np.ndarray  # (T, 3, 3)
    error: float = 0.0  # distance from the true surface, in the shape's units
    uv: np.ndarray | None = None  # (T, 3, 2)


class _Profile(NamedTuple):
    """Curve to be turned about z. Each field has a value for each point, or one for all."""

    radius: np.ndarray | float
    z: np.ndarray | float
    radial_normal: np.ndarray | float
    z_normal: np.ndarray | float
    texture_v: np.ndarray | float


def face_normals(corners: np.ndarray) -> np.ndarray:
    """Compute unit normals (T, 3) of triangles (T, 3, 3); zero for those without area."""
    return normalize(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).astype(np.float64))


def round_shape(model: mujoco.MjModel, kind: RoundShape) -> list[Level]:
    """Make levels of a unit "sphere", "cylinder", "tube" (no lids), "top" or "bottom" (half spheres)."""
    slices = model.vis.quality.numslices
    rings = max(model.vis.quality.numstacks // 2, 1)
    coarser = {count: _LIGHTING_ERROR + 1 - np.cos(np.pi / count) for count in _COARSER_SLICES if count < slices}
    if kind in ("cylinder", "tube"):
        levels = [_cylinder(kind, slices, rings, error=0.0), _cylinder(kind, slices, 1, _LIGHTING_ERROR)]
        return levels + [_cylinder(kind, count, 1, error) for count, error in coarser.items()]
    levels = [_sphere(kind, slices, rings, error=0.0)]
    return levels + [_sphere(kind, count, count // 4, error) for count, error in coarser.items()]


def _sphere(kind: RoundShape, slices: int, rings: int, error: float) -> Level:
    """Make a sphere or half of one, with `rings` between the equator and a pole."""
    lowest = 0 if kind == "top" else -rings
    highest = 0 if kind == "bottom" else rings
    latitude = np.arange(lowest, highest + 1) * (np.pi / 2 / rings)
    # The ends of a capsule sit on the ends of the unit tube, which is where cube textures expect them.
    centre_z = {"top": 1, "bottom": -1}.get(kind, 0)
    profile = _Profile(
        radius=np.cos(latitude),
        z=np.sin(latitude) + centre_z,
        radial_normal=np.cos(latitude),
        z_normal=np.sin(latitude),
        texture_v=np.linspace(1, 0, len(latitude)),
    )
    return _revolve(profile, slices, error)


def _cylinder(kind: RoundShape, slices: int, rings: int, error: float) -> Level:
    """Make a cylinder or a tube, with `rings` on each lid and on each half of the wall."""
    z = np.linspace(-1, 1, 2 * rings + 1)
    wall = _Profile(radius=1.0, z=z, radial_normal=1.0, z_normal=0.0, texture_v=(1 - z) / 2)
    pieces = [_revolve(wall, slices, error)]
    if kind == "cylinder":
        outwards = np.linspace(0, 1, rings + 1)
        for side, radii in ((-1, outwards), (1, outwards[::-1])):
            lid = _revolve(_Profile(radii, z=side, radial_normal=0.0, z_normal=side, texture_v=0.0), slices, error)
            pieces.append(lid._replace(uv=0.5 + lid.corners[..., :2] / 2))
    return _join(pieces)


def box(model: mujoco.MjModel) -> list[Level]:
    """Make levels of a box from -1 to 1."""
    return [_box(model.vis.quality.numquads, error=0.0), _box(1, _LIGHTING_ERROR)]


@functools.cache
def _box(quads: int, error: float) -> Level:
    ticks = np.linspace(-1, 1, quads + 1)
    faces = []
    for axis, other_axes in enumerate(([1, 2], [0, 2], [0, 1])):
        for side in (1, -1):
            facing_z = _sheet(ticks, ticks[::side], z=side, other_diagonal=axis != 1)
            corners = np.roll(facing_z, axis + 1, -1)
            uv = 0.5 + corners[..., other_axes] * [0.5, -0.5]
            faces.append(_flat_shaded(corners, error)._replace(uv=uv))
    return _join(faces)


def plane(model: mujoco.MjModel, geom: int) -> list[Level]:
    """Make the one level of a plane, at its own size in metres."""
    corners = _sheet(_plane_ticks(model, geom, axis=0), _plane_ticks(model, geom, axis=1), z=0.0, other_diagonal=True)
    size = model.geom_size[geom, :2]
    finite = size > 0
    uv = corners[..., :2] * [0.5, -0.5] / np.where(finite, size, 1) + np.where(finite, 0.5, 0)
    return [_flat_shaded(corners)._replace(uv=uv)]


def plane_period(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Return (2,) the steps in which an infinite plane follows the camera, so that its texture stands still."""
    material = model.geom_matid[geom]
    repeats = model.mat_texrepeat[material] if material >= 0 else np.zeros(2)
    far = model.vis.map.zfar * model.stat.extent
    grid_cell = _PLANE_SPAN * far / (_PLANE_GRID - 2)
    return 2 * np.array([2 / repeat if repeat > 0 else grid_cell for repeat in repeats])


def _plane_ticks(model: mujoco.MjModel, geom: int, axis: int) -> np.ndarray:
    """Find where a plane's grid lines cross one axis."""
    size = model.geom_size[geom, axis]
    if size <= 0:
        reach = (_PLANE_SPAN * model.vis.map.zfar * model.stat.extent + plane_period(model, geom)[axis]) / 2
        return np.linspace(-reach, reach, _PLANE_GRID + 1)
    spacing = max(model.geom_size[geom, 2], size / (_PLANE_GRID - 2))
    cells = int(size / spacing) // 2 * 2
    inner = (np.arange(cells + 1) * 2 - cells) * spacing
    return np.unique(np.clip([-size, *inner, size], -size, size))


def height_field(model: mujoco.MjModel, index: int) -> Level:
    """Make the surface, walls and underside of a height field, in metres."""
    half_x, half_y, top, base = model.hfield_size[index]
    rows = model.hfield_nrow[index]
    columns = model.hfield_ncol[index]
    start = model.hfield_adr[index]
    z = top * model.hfield_data[start : start + rows * columns].reshape(rows, columns).T
    surface = _grid(np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows), z)

    rim = np.concatenate([surface[:, 0], surface[-1, 1:], surface[-2::-1, -1], surface[0, -2::-1]])
    foot = rim.copy()
    foot[:, 2] = -base
    walls = np.stack([foot, rim], 1)

    ticks = np.linspace(-1, 1, model.vis.quality.numquads + 1)
    underside = _sheet(half_x * ticks, -half_y * ticks, -base)
    return _flat_shaded(np.concatenate([_triangulate(surface), _triangulate(walls), underside]))


def mesh(model: mujoco.MjModel, index: int) -> Level:
    """Return the triangles of a mesh asset, in metres."""
    faces = slice(model.mesh_faceadr[index], model.mesh_faceadr[index] + model.mesh_facenum[index])
    corners = model.mesh_vert[model.mesh_vertadr[index] + model.mesh_face[faces]]
    normals = model.mesh_normal[model.mesh_normaladr[index] + model.mesh_facenormal[faces]]
    first_uv = model.mesh_texcoordadr[index]
    if first_uv >= 0:
        return Level(corners, normals, uv=model.mesh_texcoord[first_uv + model.mesh_facetexcoord[faces]])
    flat = face_normals(corners)[:, None].astype(np.float32)
    creased = dot(normals, flat)[..., None] < CREASE_COSINE
    return Level(corners, np.where(creased, flat, normals))


def _grid(x: np.ndarray, y: np.ndarray, z: np.ndarray | float) -> np.ndarray:
    return np.stack(np.broadcast_arrays(x[:, None], y[None], z), -1)


def _triangulate(grid: np.ndarray, other_diagonal: bool = False) -> np.ndarray:
    """Split each cell of a (U, V, K) grid in two; the front is where u turns towards v.

    Light is mixed between a triangle's corners, so a cell must be split along the same diagonal as in OpenGL.
    """
    if other_diagonal:
        grid = np.rot90(grid)
    a = grid[:-1, :-1]
    b = grid[1:, :-1]
    c = grid[1:, 1:]
    d = grid[:-1, 1:]
    return np.stack([np.stack([a, b, c], -2), np.stack([a, c, d], -2)], -3).reshape(-1, 3, grid.shape[2])


def _sheet(x: np.ndarray, y: np.ndarray, z: float, other_diagonal: bool = False) -> np.ndarray:
    return _triangulate(_grid(x, y, z), other_diagonal)


def _flat_shaded(corners: np.ndarray, error: float = 0.0) -> Level:
    return Level(corners, np.repeat(face_normals(corners)[:, None], 3, 1), error)


def _revolve(profile: _Profile, slices: int, error: float) -> Level:
    """Make a surface of revolution about z."""
    texture_u = np.arange(slices + 1)[:, None] / slices
    angle = 2 * np.pi * (texture_u % 1)  # so that the seam closes exactly
    cos = np.cos(angle)
    sin = np.sin(angle)
    # Rounding puts the poles exactly on the axis.
    radius, z, radial_normal, z_normal, texture_v = np.round(np.broadcast_arrays(*profile), 12)[:, None]
    position = (radius * cos, radius * sin, z)
    normal = (radial_normal * cos, radial_normal * sin, z_normal)
    grid = np.stack(np.broadcast_arrays(*position, *normal, texture_u, texture_v), -1)
    vertices = _triangulate(grid, other_diagonal=True)
    vertices = vertices[face_normals(vertices[..., :3]).any(1)]  # half of each cell at a pole has no area
    return Level(corners=vertices[..., :3], normals=vertices[..., 3:6], error=error, uv=vertices[..., 6:])


def _join(pieces: list[Level]) -> Level:
    """Build one level from pieces that all have texture coordinates."""
    return Level(
        corners=np.concatenate([piece.corners for piece in pieces]),
        normals=np.concatenate([piece.normals for piece in pieces]),
        error=pieces[0].error,
        uv=np.concatenate([piece.uv for piece in pieces if piece.uv is not None]),
    )
