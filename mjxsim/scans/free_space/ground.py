"""Ground that a robot would stand on, seen from above: its height in each cell of a grid."""

import math
from typing import NamedTuple

import mujoco
import numpy as np
from scipy import ndimage

from mjxsim.keyframes import posed
from mjxsim.scans.frames import Pose, fixed_sites
from mjxsim.scans.geoms import Geom, corners, fixed_colliders, half_spaces
from mjxsim.scene import Scene
from render.common.errors import UserError
from render.scene.parts import drawn_geoms

NO_FLOOR = "the scene has no floor that collides; make colliders for its scan with `mjxsim collide`"

_FINEST_CELL = 0.02  # metres
_MOST_CELLS = 1_000_000
_LEVEL = 0.7  # the least z of the normal of a plane that can be stood on
_NEAR_THE_FLOOR = 0.1  # metres above or below it, within which a splat shows the floor
_WIDEST_HOLE = 0.6  # metres across, in a scanned floor, that still count as floor


class Ground(NamedTuple):
    """Cell (i, j) has its centre at `origin + cell * (i, j)`."""

    origin: np.ndarray  # (2,)
    cell: float
    height: np.ndarray  # (X, Y): the lowest surface with enough room above it, and NaN where there is none
    floor: float  # the usual height of the lowest surface, with room or without


class _Column(NamedTuple):
    """Heights between which one geom fills each of some cells. Where it misses one, `low > high`."""

    cells: tuple[slice, slice]
    low: np.ndarray
    high: np.ndarray


def find_ground(scene: Scene, headroom: float) -> Ground:
    """Find the ground from the colliders that never move. A hidden floor counts only as far as a scan shows one."""
    model = scene.model
    data = posed(model, None)
    geoms = fixed_colliders(model)
    scanned = _scanned_points(scene, data)
    low, high = _bounds(model, data, geoms, scanned)
    cell = max(_FINEST_CELL, math.sqrt(np.prod(high - low) / _MOST_CELLS))
    shape = np.ceil((high - low) / cell).astype(int)
    origin = low + cell / 2
    centres = origin + cell * np.moveaxis(np.indices(shape), 0, -1)

    columns = [_column(model, data, geom, centres, cell) for geom in geoms]
    height = np.full(shape, np.inf)
    is_drawn = np.zeros(shape, bool)
    for geom, column in zip(geoms, columns, strict=True):
        bears = (column.low <= column.high) & _on_top(model, data, geom, centres[column.cells])
        top = np.where(bears, column.high, np.inf)
        is_drawn[column.cells] |= np.isfinite(top) & (geom in drawn_geoms(model))
        height[column.cells] = np.minimum(height[column.cells], top)
    if len(scanned):
        height[~(is_drawn | _shows_floor(scanned, origin, cell, height))] = np.inf
    if not np.isfinite(height).any():
        raise UserError(NO_FLOOR)

    floor = float(np.median(height[np.isfinite(height)]))
    _climb(height, columns, headroom)
    return Ground(origin, cell, np.where(np.isfinite(height), height, np.nan), floor)


def _scanned_points(scene: Scene, data: mujoco.MjData) -> np.ndarray:
    points = [np.zeros((0, 3))]
    for site in fixed_sites(scene):
        pose = Pose.of_site(data, site)
        points.append(pose.position + pose.rotation.apply(np.array(scene.splats[site].means)))
    return np.concatenate(points)


def _bounds(
    model: mujoco.MjModel, data: mujoco.MjData, geoms: list[int], scanned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bound all that could be stood on. The scan bounds an endless plane."""
    outlines = []
    for geom in geoms:
        is_plane = model.geom_type[geom] == Geom.mjGEOM_PLANE
        if is_plane and data.geom_xmat[geom, 8] < _LEVEL:
            continue
        is_endless = is_plane and not model.geom_size[geom, :2].all()
        if is_endless and len(scanned):
            outlines.append(np.percentile(scanned, [0.5, 99.5], 0))
        else:
            outlines.append(corners(model, data, geom))
    if not outlines:
        raise UserError(NO_FLOOR)
    xy = np.concatenate(outlines)[:, :2]
    return xy.min(0), xy.max(0)


def _column(model: mujoco.MjModel, data: mujoco.MjData, geom: int, centres: np.ndarray, cell: float) -> _Column:
    cells = np.s_[:, :]
    points = corners(model, data, geom)
    if model.geom_type[geom] != Geom.mjGEOM_PLANE:
        indices = np.round((points[:, :2] - centres[0, 0]) / cell).astype(int).clip(0)
        cells = np.s_[indices[:, 0].min() : indices[:, 0].max() + 1, indices[:, 1].min() : indices[:, 1].max() + 1]
    if model.geom_type[geom] == Geom.mjGEOM_HFIELD:
        top = _height_field(model, data, geom, centres[cells])
        return _Column(cells, np.full_like(top, points[:, 2].min()), top)
    return _Column(cells, *_inside_faces(half_spaces(model, data, geom), centres[cells], cell))


def _inside_faces(faces: np.ndarray, centres: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the heights between which `faces @ (x, y, z, 1) <= 0` somewhere in each cell, so nothing thin is missed."""
    low = np.full(centres.shape[:2], -np.inf)
    high = np.full(centres.shape[:2], np.inf)
    for face in faces:
        room = np.abs(face[:2]).sum() * cell / 2 - centres @ face[:2] - face[3]
        if face[2] >= 0:
            high = np.minimum(high, room / max(face[2], 1e-9))
        if face[2] <= 0:
            low = np.maximum(low, room / min(face[2], -1e-9))
    return low, high


def _height_field(model: mujoco.MjModel, data: mujoco.MjData, geom: int, centres: np.ndarray) -> np.ndarray:
    """Return the heights of its top, and minus infinity beside it."""
    field = model.hfield(model.geom_dataid[geom])
    local = (centres - data.geom_xpos[geom, :2]) @ data.geom_xmat[geom].reshape(3, 3)[:2, :2]
    shares = (local / field.size[:2] + 1) / 2
    places = shares.clip(0, 1)[..., ::-1] * (np.array(field.data.shape) - 1)
    corner = np.minimum(places.astype(int), np.array(field.data.shape) - 2)
    within = places - corner

    # Each square is two triangles, which share its corners (0, 0) and (1, 1).
    third = np.where(within[..., :1] > within[..., 1:], [1, 0], [0, 1])
    first, middle, last = (field.data[tuple(np.moveaxis(corner + step, -1, 0))] for step in (0, third, 1))
    elevation = first + (middle - first) * within.max(-1) + (last - middle) * within.min(-1)
    top = data.geom_xpos[geom, 2] + field.size[2] * elevation
    return np.where(((shares >= 0) & (shares <= 1)).all(-1), top, -np.inf)


def _on_top(model: mujoco.MjModel, data: mujoco.MjData, geom: int, centres: np.ndarray) -> np.ndarray | bool:
    """Find which cells may stand on a geom: on a plane, only those within the size that it is drawn at."""
    if model.geom_type[geom] != Geom.mjGEOM_PLANE:
        return True
    axes = data.geom_xmat[geom].reshape(3, 3)
    size = model.geom_size[geom, :2]
    local = (centres - data.geom_xpos[geom, :2]) @ axes[:2, :2]
    return ((np.abs(local) <= size) | (size == 0)).all(-1) & (axes[2, 2] >= _LEVEL)


def _shows_floor(scanned: np.ndarray, origin: np.ndarray, cell: float, height: np.ndarray) -> np.ndarray:
    """Find the cells that have splats at their height, or that lie between such cells."""
    cells = np.round((scanned[:, :2] - origin) / cell).astype(int)
    on_grid = ((cells >= 0) & (cells < height.shape)).all(1)
    cells = cells[on_grid]
    cells = cells[np.abs(scanned[on_grid, 2] - height[tuple(cells.T)]) < _NEAR_THE_FLOOR]
    shown = np.zeros(height.shape, bool)
    if len(cells) == 0:
        return shown
    shown[tuple(cells.T)] = True
    reach = math.ceil(_WIDEST_HOLE / 2 / cell)
    grown = ndimage.distance_transform_edt(~np.pad(shown, reach + 1)) <= reach
    closed = ndimage.distance_transform_edt(grown) > reach
    return closed[reach + 1 : -reach - 1, reach + 1 : -reach - 1]


def _climb(height: np.ndarray, columns: list[_Column], headroom: float) -> None:
    """Raise each cell, in place, to the top of whatever is in the way, until nothing is."""
    moved = True
    while moved:
        moved = False
        for cells, low, high in columns:
            blocked = (low <= high) & (low < height[cells] + headroom) & (high > height[cells])
            height[cells] = np.where(blocked, high, height[cells])
            moved |= bool(blocked.any())
