"""Free space: where a robot fits among a scene's colliders, and how far it is from place to place."""

import math
import numbers

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jax.typing import ArrayLike
from scipy import ndimage

from mjxsim.arguments import one_key, shaped
from mjxsim.scans.free_space.ground import Ground, find_ground
from mjxsim.scans.free_space.routes import plan_routes
from mjxsim.scene import Scene
from render.common.errors import UserError

_STEP = 0.03  # metres that the ground may rise across three cells
_FLOOR_TOLERANCE = 0.1  # metres over the floor; a surface that is all higher is furniture
_SIGHT_CHECKS = 48  # points along a straight line


class FreeSpace:
    """Floor on which an upright cylinder touches nothing, among the colliders that never move.

    It is the largest such area that hangs together, so there is a way between any two of its points. A step of over
    3 cm is an obstacle, and so is the edge of the floor, or of the scan where the floor is hidden. It is found on a
    grid of 2 cm, or a coarser one past 400 square metres, and errs by up to two cells on the safe side.

    Make one in `Task.prepare`. Its methods are for one point, and work under `jit` and `vmap`.

    Args:
        scene: A scene with a floor that collides, such as one that includes the result of `mjxsim collide`.
        radius: Of the robot, in metres.
        height: Of the robot, in metres. It fits under anything higher.

    Raises:
        ValueError: The scene has no floor, or the robot fits nowhere on it.
    """

    def __init__(self, scene: Scene, radius: float = 0.2, height: float = 0.5) -> None:
        if not isinstance(scene, Scene):
            raise UserError(f"FreeSpace takes a Scene, as from mjxsim.load_scene, not {type(scene).__name__}")
        for name, size in (("radius", radius), ("height", height)):
            if not (isinstance(size, numbers.Real) and 0 < float(size) < math.inf):
                raise UserError(f"{name} must be a positive number of metres, not {size!r}")
        ground = find_ground(scene, height)
        room = _room(ground)
        is_free = room >= radius + ground.cell / 2
        if not is_free.any():
            across = " by ".join(f"{ground.cell * cells:.3g}" for cells in room.shape)
            raise UserError(
                f"a robot of radius {radius:g} m and height {height:g} m fits nowhere: on a floor of {across} m, the "
                f"widest spot has a radius of {room.max():.2f} m. If the room is really larger, set its scale with "
                "`mjxsim align`"
            )
        pieces, _ = ndimage.label(is_free)
        free = pieces == np.bincount(pieces[is_free]).argmax()

        self._area = float(free.sum() * ground.cell**2)  # square metres
        self._origin = ground.origin.astype(np.float32)
        self._cell = ground.cell
        self._radius = float(radius)
        self._cells = np.argwhere(free).astype(np.float32)
        self._routes = plan_routes(free)
        self._heights = ground.height[free].astype(np.float32)
        gap, closest = ndimage.distance_transform_edt(~free, return_indices=True)
        self._closest = (np.cumsum(free).reshape(free.shape) - 1)[tuple(closest)].astype(np.int32)
        outside = np.where(free, np.inf, ground.cell * (1.5 - gap))
        self._clearance = np.minimum(room - radius, outside).astype(np.float32)

    def sample(self, key: jax.Array) -> jax.Array:
        """Draw a point (2,) drawn evenly from the free space: x and y in metres.

        Args:
            key: One random key.
        """
        cell_key, offset_key = jax.random.split(one_key(key))
        cell = jax.random.choice(cell_key, jnp.asarray(self._cells))
        offset = jax.random.uniform(offset_key, (2,), minval=-0.5, maxval=0.5)
        return (cell + offset) * self._cell + self._origin

    def distance(self, xy: ArrayLike, goal_xy: ArrayLike) -> jax.Array:
        """Measure the length in metres of the shortest way between two points, around obstacles.

        Args:
            xy: (2,) in metres. From outside the free space, the way begins by going back into it.
            goal_xy: (2,) likewise.
        """
        start = self._on_grid("xy", xy)
        goal = self._on_grid("goal_xy", goal_xy)
        first, to_first = self._ways_to_waypoints(start)
        last, from_last = self._ways_to_waypoints(goal)
        between = jnp.asarray(self._routes.between)[first[:, None], last[None]]
        around = (to_first[:, None] + between + from_last[None]).min()

        # Either end may lie a little outside, so the line need only keep as clear as they do.
        clearances = self._clearance_on_grid(jnp.linspace(start, goal, _SIGHT_CHECKS))
        straight = _length(goal - start)
        unchecked = self._cell * straight / _SIGHT_CHECKS / 2
        at_ends = jnp.minimum(clearances[0], clearances[-1])
        keeps_clear = clearances.min() >= jnp.minimum(at_ends, unchecked) - self._cell
        # On a long line, a thin wall could then lie between two checks.
        could_miss_a_wall = unchecked > self._radius + jnp.maximum(at_ends, 0)
        return self._cell * jnp.where(keeps_clear & ~could_miss_a_wall, straight, around)

    def clearance(self, xy: ArrayLike) -> jax.Array:
        """Measure the metres between the robot and the nearest obstacle. It is negative where the robot does not fit.

        Args:
            xy: (2,) in metres.
        """
        return self._clearance_on_grid(self._on_grid("xy", xy)[None])[0]

    def floor(self, xy: ArrayLike) -> jax.Array:
        """Return the floor's height in metres, at a point or at the closest one that is free.

        Args:
            xy: (2,) in metres.
        """
        return jnp.asarray(self._heights)[self._closest_cell(self._on_grid("xy", xy))]

    def _on_grid(self, name: str, xy: ArrayLike) -> jax.Array:
        return (shaped(name, xy, (2,)) - self._origin) / self._cell

    def _closest_cell(self, point: jax.Array) -> jax.Array:
        row, column = jnp.clip(jnp.round(point), 0, np.array(self._closest.shape) - 1).astype(int)
        return jnp.asarray(self._closest)[row, column]

    def _ways_to_waypoints(self, point: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Find the nearest waypoints, and the lengths of the ways to them."""
        cell = self._closest_cell(point)
        nearest = jnp.asarray(self._routes.nearest)[cell]
        straight = _length(jnp.asarray(self._routes.waypoints)[nearest] - point[None])
        return nearest, straight + jnp.asarray(self._routes.detours)[cell]

    def _clearance_on_grid(self, points: jax.Array) -> jax.Array:
        """Return (N,) for points (N, 2)."""
        return map_coordinates(jnp.asarray(self._clearance), list(points.T), order=1, mode="nearest")


def _room(ground: Ground) -> np.ndarray:
    """Return (X, Y) metres from each cell to the nearest step or edge. It is zero on furniture."""
    missing = ground.floor - 1e3
    height = np.nan_to_num(ground.height, nan=missing)
    highest = ndimage.maximum_filter(height, 3)
    lowest = ndimage.minimum_filter(height, 3, mode="constant", cval=missing)
    is_smooth = (highest - lowest <= _STEP) & np.isfinite(ground.height)
    pieces, _ = ndimage.label(is_smooth)
    on_floor = np.unique(pieces[is_smooth & (height <= ground.floor + _FLOOR_TOLERANCE)])
    return ground.cell * ndimage.distance_transform_edt(np.isin(pieces, on_floor))


def _length(vectors: jax.Array) -> jax.Array:
    """Measure a length, with a finite gradient at zero."""
    return jnp.sqrt((vectors**2).sum(-1) + 1e-12)
