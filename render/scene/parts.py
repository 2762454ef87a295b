"""Parts: the geoms that are drawn, each as a shape with a pose and a scale. A capsule is three parts."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from render.scene import shapes
from render.scene.cache import cached
from render.scene.shapes import Level
from render.scene.simplify import simplify

Geom = mujoco.mjtGeom

LAST_DRAWN_GROUP = 2  # MuJoCo's viewer starts with groups 0 to 2 shown
DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)  # a geom of this colour takes its material's

_LIKE_SPAN = 1.5  # triangles up to this much longer than the finest level's are lit as those are
_UNSCALED = 3  # in place of an index into a geom's three sizes, which the view follows with a 1
_SIZE_AXES = {Geom.mjGEOM_SPHERE: (0, 0, 0), Geom.mjGEOM_CAPSULE: (0, 0, 1), Geom.mjGEOM_CYLINDER: (0, 0, 1)}
# A closed shape casts its whole shadow with its front faces. A mesh may be open.
_CASTING_SIDES = {Geom.mjGEOM_PLANE: 0, Geom.mjGEOM_MESH: 2}


class PartTable(NamedTuple):
    """How each of P parts follows from its geom. The arrays are JAX's once the table is on a device."""

    geom: np.ndarray  # (P,)
    size_axes: np.ndarray  # (P, 3): which of the geom's sizes is its extent along each axis
    scale_axes: np.ndarray  # (P, 3): which of them scales the shape along each axis
    unit: np.ndarray  # (P, 3): the size at which that scale is 1
    end: np.ndarray  # (P,): +1 or -1 for the ends of a capsule, else 0
    centre: np.ndarray  # (P, 3): of the shape's bounding box
    half: np.ndarray  # (P, 3): that box's half widths
    casts: np.ndarray  # (P,): how many sides of its triangles cast shadows
    period: np.ndarray  # (P, 2): the steps in which an infinite plane follows the camera, else 0
    has_uv: np.ndarray  # (P,)
    uv_levels: np.ndarray  # (P,): how many of its levels have texture coordinates
    spans: np.ndarray  # (P, L): the usual length of each level's triangles; 0 if much as the finest's


class _Part(NamedTuple):
    """One part, with the fields of PartTable that depend on its kind of shape."""

    geom: int
    levels: list[Level]
    scale_axes: tuple[int, int, int]
    unit: ArrayLike = (1, 1, 1)
    end: int = 0
    period: ArrayLike = (0, 0)


def drawn_geoms(model: mujoco.MjModel) -> np.ndarray:
    """List the ids of the geoms in groups 0 to 2, without those that are wholly transparent."""
    return np.flatnonzero((model.geom_group <= LAST_DRAWN_GROUP) & (geom_rgba(model)[:, 3] > 0))


def geom_rgba(model: mujoco.MjModel) -> np.ndarray:
    """Return (ngeom, 4) each geom's own colour, or else its material's."""
    has_own = (model.geom_matid < 0) | (model.geom_rgba != DEFAULT_RGBA).any(1)
    material_rgba = np.vstack([model.mat_rgba, np.zeros(4)])  # the last row is for material -1
    return np.where(has_own[:, None], model.geom_rgba, material_rgba[model.geom_matid])


def build_parts(model: mujoco.MjModel, lod: bool) -> tuple[PartTable, list[list[Level]]]:
    """Build the table, and each part's levels of detail. Parts of one shape share one list."""

    @functools.cache
    def shared(tessellate: Callable[..., list[Level]], *arguments: object) -> list[Level]:
        levels = tessellate(model, *arguments)
        return levels if lod else levels[:1]

    unscaled = (_UNSCALED, _UNSCALED, _UNSCALED)
    parts = []
    for geom in drawn_geoms(model):
        asset = model.geom_dataid[geom]
        axes = _size_axes(model, geom)
        match _kind(model, geom):
            case Geom.mjGEOM_PLANE:
                parts.append(_plane_part(model, geom, shared(shapes.plane, geom)))
            case Geom.mjGEOM_HFIELD:
                parts.append(_Part(geom, shared(_height_field_levels, asset, lod), unscaled))
            case Geom.mjGEOM_MESH | Geom.mjGEOM_SDF:
                parts.append(_Part(geom, shared(_mesh_levels, asset, lod, _has_texture(model, geom)), unscaled))
            case Geom.mjGEOM_BOX:
                parts.append(_Part(geom, shared(shapes.box), axes))
            case Geom.mjGEOM_CAPSULE:
                radius = (0, 0, 0)
                parts.append(_Part(geom, shared(shapes.round_shape, "tube"), axes))
                parts.append(_Part(geom, shared(shapes.round_shape, "top"), radius, end=1))
                parts.append(_Part(geom, shared(shapes.round_shape, "bottom"), radius, end=-1))
            case Geom.mjGEOM_CYLINDER:
                parts.append(_Part(geom, shared(shapes.round_shape, "cylinder"), axes))
            case _:  # a sphere or an ellipsoid
                parts.append(_Part(geom, shared(shapes.round_shape, "sphere"), axes))
    return _part_table(model, parts), [part.levels for part in parts]


def _kind(model: mujoco.MjModel, geom: int) -> mujoco.mjtGeom:
    return Geom(int(model.geom_type[geom]))


def _has_texture(model: mujoco.MjModel, geom: int) -> bool:
    material = model.geom_matid[geom]
    return bool(material >= 0 and (model.mat_texid[material] >= 0).any())


def _size_axes(model: mujoco.MjModel, geom: int) -> tuple[int, int, int]:
    return _SIZE_AXES.get(_kind(model, geom), (0, 1, 2))


def _casting_sides(model: mujoco.MjModel, geom: int) -> int:
    return _CASTING_SIDES.get(_kind(model, geom), 1) if model.geom_castshadow[geom] else 0


def _plane_part(model: mujoco.MjModel, geom: int, levels: list[Level]) -> _Part:
    """Build a plane at its own size. Along an axis of size 0 it is infinite."""
    size = model.geom_size[geom, :2]
    finite = size > 0
    return _Part(
        geom,
        levels,
        scale_axes=(0 if finite[0] else _UNSCALED, 1 if finite[1] else _UNSCALED, _UNSCALED),
        unit=np.append(np.where(finite, size, 1), 1),
        period=np.where(finite, 0, shapes.plane_period(model, geom)),
    )


def _part_table(model: mujoco.MjModel, parts: list[_Part]) -> PartTable:
    boxes = [(part.levels[0].corners.min((0, 1)), part.levels[0].corners.max((0, 1))) for part in parts]
    return PartTable(
        geom=np.array([part.geom for part in parts], np.int32),
        size_axes=np.array([_size_axes(model, part.geom) for part in parts], np.int32).reshape(-1, 3),
        scale_axes=np.array([part.scale_axes for part in parts], np.int32).reshape(-1, 3),
        unit=np.array([part.unit for part in parts], np.float32).reshape(-1, 3),
        end=np.array([part.end for part in parts], np.float32),
        centre=np.array([(low + high) / 2 for low, high in boxes], np.float32).reshape(-1, 3),
        half=np.array([(high - low) / 2 for low, high in boxes], np.float32).reshape(-1, 3),
        casts=np.array([_casting_sides(model, part.geom) for part in parts], np.int32),
        period=np.array([part.period for part in parts], np.float32).reshape(-1, 2),
        has_uv=np.array([part.levels[0].uv is not None for part in parts], bool),
        uv_levels=np.array([sum(level.uv is not None for level in part.levels) for part in parts], np.int32),
        spans=_spans([part.levels for part in parts]),
    )


def _spans(parts: list[list[Level]]) -> np.ndarray:
    spans = np.zeros((len(parts), max(map(len, parts), default=1)), np.float32)
    known: dict[int, list[float]] = {}  # by the id of a list of levels, which parts of one shape share
    for part, levels in enumerate(parts):
        if len(levels) > 1 and id(levels) not in known:
            known[id(levels)] = [_usual_length(level.corners) for level in levels]
        lengths = np.array(known.get(id(levels), [0]))
        spans[part, : len(lengths)] = np.where(lengths > _LIKE_SPAN * lengths[0], lengths, 0)
    return spans


def _usual_length(corners: np.ndarray) -> float:
    """Measure the root mean square, over the surface, of the longest edge of the triangle at each point."""
    edges = corners - np.roll(corners, 1, 1)
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1)
    return float(np.sqrt(areas @ (edges**2).sum(2).max(1) / max(areas.sum(), 1e-30)))


def _height_field_levels(model: mujoco.MjModel, index: int, lod: bool) -> list[Level]:
    fine = shapes.height_field(model, index)
    return [fine, *_coarser_levels(fine)] if lod else [fine]


def _mesh_levels(model: mujoco.MjModel, index: int, lod: bool, is_textured: bool) -> list[Level]:
    """Build a mesh's levels. Without a texture only the finest has its coordinates, and the rest are the coarser."""
    fine = shapes.mesh(model, index)
    return [fine, *_coarser_levels(fine, fine.uv if is_textured else None)] if lod else [fine]


def _coarser_levels(fine: Level, uv: np.ndarray | None = None) -> list[Level]:
    """Call `simplify` through the cache, which holds four arrays for each level."""

    def build() -> list[np.ndarray]:
        arrays = []
        for level in simplify(fine, keeps_uv=uv is not None):
            arrays += [
                level.corners,
                level.normals,
                np.asarray(level.error),
                np.empty(0) if level.uv is None else level.uv,
            ]
        return arrays

    stored = cached("mesh", [fine.corners, fine.normals, *([] if uv is None else [uv])], build)
    levels = zip(*(stored[first::4] for first in range(4)), strict=True)
    return [Level(corners, normals, float(error), own if own.size else None) for corners, normals, error, own in levels]
