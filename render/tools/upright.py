"""Which way is up in a scan, and whether its shape leaves that in doubt. Files do not say."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from render.splats import Splats
from render.tools.planes import Plane, find_planes

Axis = Literal["+x", "-x", "+y", "-y", "+z", "-z"]
AXES: tuple[Axis, ...] = get_args(Axis)

_USUAL: Axis = "-y"  # as structure from motion leaves a scan whose first photo was upright
_PLANES = 6
_SAMPLED_SPLATS = 50_000
_PARALLEL = np.cos(np.radians(10))
_LEAST_SHARE = 0.08  # of the splats, in level surfaces
_EDGE = 0.05  # of the scan's height: a plane this near its end is a floor or a ceiling
_OVER_A_CEILING = 3  # times as many splats, in a ground that is surely no ceiling
_OVER_WALLS = 1.3  # times as many, in level surfaces that are surely no walls
_MOST_HEIGHT = 0.85  # of a room's lesser width
_MOST_MIDDLE = 0.45  # of a room's height: where the middle of its furniture lies
_SKIN = 0.1  # of its height: the floor and the ceiling themselves


class Up(NamedTuple):
    direction: np.ndarray  # (3,)
    is_sure: bool


def unit_vector(axis: Axis) -> np.ndarray:
    return np.eye(3)["xyz".index(axis[1])] * (1 if axis[0] == "+" else -1)


def axis_name(direction: np.ndarray) -> str:
    """Name a direction, as in "-y, 3.1 degrees off"."""
    nearest = max(AXES, key=lambda axis: unit_vector(axis) @ direction)
    tilt = np.degrees(np.arccos(min(unit_vector(nearest) @ direction, 1)))
    return f"{nearest}, {tilt:.1f} degrees off"


def find_up(splats: Splats) -> Up:
    """Find up, which is clear for a scan on a large ground, or a low room whose furniture is nearer one side."""
    planes = find_planes(splats, _PLANES)
    sample = splats[:: len(splats) // _SAMPLED_SPLATS + 1]
    guesses = [guess for plane in planes if (guess := _judge(plane.normal, planes, sample.means))]
    return max(guesses, key=lambda guess: guess.is_sure, default=Up(unit_vector(_USUAL), is_sure=False))


def level_frame(up: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Find (3, 3) rows x, y and `up`, turned about `up` so that the points' box is least, as along a room's walls."""
    x = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    x /= np.linalg.norm(x)
    y = np.cross(up, x)
    angles = np.radians(np.arange(0, 90, 5))
    frames = [np.stack([np.cos(a) * x + np.sin(a) * y, np.cos(a) * y - np.sin(a) * x, up]) for a in angles]
    return min(frames, key=lambda frame: np.ptp(inner_box(points @ frame[:2].T), axis=0).prod())


def inner_box(points: np.ndarray) -> np.ndarray:
    """Find (2, axes): the corners of a box that stray points do not move."""
    return np.percentile(points, [1, 99], axis=0)


def _judge(normal: np.ndarray, planes: list[Plane], points: np.ndarray) -> Up | None:
    """Find which way is up, if it is along this normal. None if the scan does not look level that way."""
    level = _parallel(planes, normal)
    if _share(level) < _LEAST_SHARE:
        return None
    low, high = inner_box(points @ level_frame(normal, points).T)
    length, width, height = high - low

    def share_of_height(places: np.ndarray) -> np.ndarray:
        return (places @ normal - low[2]) / max(height, 1e-30)

    bottom = _share([plane for plane in level if share_of_height(plane.point) < _EDGE])
    top = _share([plane for plane in level if share_of_height(plane.point) > 1 - _EDGE])
    walls = [plane for plane in planes if abs(plane.normal @ normal) <= _PARALLEL]
    most_walls = max((_share(_parallel(walls, wall.normal)) for wall in walls), default=0)
    if bottom > max(_LEAST_SHARE, _OVER_A_CEILING * top) and _share(level) > _OVER_WALLS * most_walls:
        return Up(normal, is_sure=True)

    if height > _MOST_HEIGHT * min(length, width):
        return None
    heights = share_of_height(points)
    furniture = heights[np.abs(heights - 0.5) < 0.5 - _SKIN]
    middle = np.mean(furniture) if len(furniture) else 0.5
    is_room = min(bottom, top) > _LEAST_SHARE / 2
    return Up(normal if middle <= 0.5 else -normal, is_sure=bool(is_room and min(middle, 1 - middle) < _MOST_MIDDLE))


def _parallel(planes: list[Plane], normal: np.ndarray) -> list[Plane]:
    return [plane for plane in planes if abs(plane.normal @ normal) > _PARALLEL]


def _share(planes: list[Plane]) -> float:
    return sum(plane.share for plane in planes)
