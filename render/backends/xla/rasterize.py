"""Stage: the nearest triangle at each pixel. Corners stay homogeneous, so the near plane needs no cutting."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from render.backends.xla.folds import Fold
from render.backends.xla.meshlets import choose_meshlets, relative_pose
from render.backends.xla.tiles import Cover, Grid, bin_tiles, compact, cover
from render.maths import constants
from render.maths.rotations import apply, dot
from render.scene.clusters import CLUSTER
from render.scene.meshes import Meshes
from render.view.types import Camera, Parts


class Surface(NamedTuple):
    w: jax.Array  # (H, W) inverse depth; 0 for nothing
    part: jax.Array
    triangle: jax.Array  # 32 * meshlet + index in it
    overflow: jax.Array


def rasterize(
    meshes: Meshes,
    parts: Parts,
    camera: Camera,
    grid: Grid,
    tolerance: float,
    capacity: int,
    fold: Fold,
    behind: Any = None,
    casters: bool = False,
) -> Surface:
    """`behind` is None, or the inverse depths that triangles must be under. `casters` draws a shadow map."""
    meshes, parts, camera, behind = jax.lax.stop_gradient((meshes, parts, camera, behind))
    nothing = jnp.zeros((grid.height, grid.width), jnp.float32)
    if len(meshes.slots) == 0:
        return Surface(nothing, nothing.astype(jnp.int32), nothing.astype(jnp.int32), jnp.zeros((), bool))
    shown = (parts.casts if casters else parts.rgba[:, 3]) > 0
    wanted = choose_meshlets(meshes, parts, shown, camera, grid, tolerance)
    slot, real, too_many = compact(wanted, max(capacity // CLUSTER, 1))
    part, _, meshlet = meshes.slots[slot].T
    both_sides = jnp.repeat(casters & (parts.casts[part] > 1), CLUSTER)
    corners = _to_screen(meshes, parts, camera, part, meshlet)
    rows, covers = set_up(corners, jnp.repeat(real, CLUSTER), camera, grid, both_sides)
    bins = bin_tiles(grid, covers, capacity)

    def step(state: Any, row: Any, index: Any, x: Any, y: Any) -> Any:
        old, nearest, limit = state
        e0, e1, e2, plane = (row[i] * x + (row[i + 1] * y + row[i + 2]) for i in range(0, 12, 3))
        w = jnp.clip(plane, row[12], row[13])
        hit = (e0 >= 0) & (e1 >= 0) & (e2 >= 0) & (w < limit) & (w >= 1 / camera.far)
        hit &= w > old * (1 - constants.COINCIDENT)
        return jnp.where(hit, jnp.maximum(w, old), old), jnp.where(hit, index, nearest), limit

    limit = jnp.minimum(nothing + constants.HUGE if behind is None else behind, 1 / camera.near)
    start = (nothing, nothing.astype(jnp.int32), limit)
    w, nearest, _ = fold(grid, bins, rows, step, start, lambda _: True)
    drawn, place = jnp.divmod(nearest, CLUSTER)
    return Surface(w, part[drawn], meshlet[drawn] * CLUSTER + place, too_many | bins.overflow)


def _to_screen(meshes: Meshes, parts: Parts, camera: Camera, part: Any, meshlet: Any) -> list[jax.Array]:
    """Three corners (T, 3) as (pixel x times z, pixel y times z, z)."""
    rotation, position = relative_pose(camera, parts.rotation, parts.position)
    local = meshes.corners[meshlet].swapaxes(1, 2).reshape(-1, CLUSTER, 3, 3)
    linear = (rotation * parts.scale[:, None])[part, None, None]
    p = (apply(linear, local) + position[part, None, None]).reshape(-1, 3, 3)
    screen = p[..., :2] * camera.focal[None, None] + p[..., 2:] * camera.centre[None, None]
    # Held in memory, so that a corner has the same bits in every triangle and every edge that it is part of.
    corners = jax.lax.optimization_barrier(jnp.concatenate([screen, p[..., 2:]], 2))
    return [corners[:, i] for i in range(3)]


def set_up(v: list[jax.Array], real: Any, camera: Camera, grid: Grid, both_sides: Any) -> tuple[jax.Array, Cover]:
    """Rows of three edges and the inverse depth as a x + b y + c, then the range of inverse depth."""
    normal = jnp.cross(v[1] - v[0], v[2] - v[0])
    det = dot(normal, v[0])[:, None]
    sides = [(v[i], v[(i + 1) % 3]) for i in range(3)]
    # Sum times difference is exactly opposite for the neighbour across the edge, so no pixel falls between them.
    edges = [jnp.cross(a + b, b - a) * jnp.sign(det) for a, b in sides]
    w = jnp.stack([1 / jnp.maximum(corner[:, 2:], camera.near / 2) for corner in v])
    rows = jnp.concatenate([*edges, normal / det, w.min(0), w.max(0)], 1)

    low, high = jnp.full((len(det), 2), constants.HUGE), jnp.full((len(det), 2), -constants.HUGE)
    for a, b in sides:
        front, crosses = a[:, 2:] >= camera.near, (a[:, 2:] >= camera.near) != (b[:, 2:] >= camera.near)
        cut = (a + (b - a) * ((camera.near - a[:, 2:]) / (b - a)[:, 2:]))[:, :2] / camera.near
        for valid, point, margin in ((front, a[:, :2] / a[:, 2:], 1e-3), (crosses, cut, 1.0)):
            low = jnp.where(valid, jnp.minimum(low, point - margin), low)
            high = jnp.where(valid, jnp.maximum(high, point + margin), high)
    facing = (det[:, 0] < 0) | both_sides & (det[:, 0] > 0)
    return rows, cover(grid, real & facing, low[:, 0], high[:, 0], low[:, 1], high[:, 1])
