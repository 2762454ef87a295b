"""Stage: the nearest triangle at each pixel. Corners stay homogeneous, so the near plane needs no clipping."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from render.backends.xla.camera import relative_pose
from render.backends.xla.folds import Fold
from render.backends.xla.meshlets import choose_meshlets
from render.backends.xla.tiles import Cover, Grid, bin_tiles, compact, cover
from render.maths import constants
from render.maths.rotations import apply, dot
from render.scene.clusters import CLUSTER
from render.scene.meshes import Meshes
from render.view.types import Camera, Parts

# A triangle's row: three edge functions and its inverse depth, each as a x + b y + c, then the range of the latter.
_EDGES = (0, 3, 6)
_PLANE = 9
_W_LOW = 12
_W_HIGH = 13


class Surface(NamedTuple):
    """The visibility buffer. Images are (H, W)."""

    w: jax.Array  # inverse depth; 0 for nothing
    part: jax.Array
    triangle: jax.Array  # 32 * meshlet + index in it
    overflow: jax.Array


class _DepthBuffer(NamedTuple):
    w: jax.Array
    nearest: jax.Array  # the triangle's row
    limit: jax.Array  # only triangles of smaller inverse depth are drawn


@jax.named_scope("rasterize")
def rasterize(
    meshes: Meshes,
    parts: Parts,
    camera: Camera,
    grid: Grid,
    tolerance: float,
    capacity: int,
    fold: Fold,
    behind: jax.Array | None = None,
    casters: bool = False,
) -> Surface:
    """`behind` is None, or the inverse depths that triangles must be under. `casters` draws a shadow map."""
    meshes, parts, camera, behind = jax.lax.stop_gradient((meshes, parts, camera, behind))
    zeros = jnp.zeros((grid.height, grid.width), jnp.float32)
    no_index = zeros.astype(jnp.int32)
    if len(meshes.slots) == 0:
        return Surface(w=zeros, part=no_index, triangle=no_index, overflow=jnp.zeros((), bool))

    shown = (parts.casts if casters else parts.rgba[:, 3]) > 0
    slots = compact(choose_meshlets(meshes, parts, shown, camera, grid, tolerance), max(capacity // CLUSTER, 1))
    part, _, meshlet = meshes.slots[slots.indices].T
    two_sided = jnp.repeat(casters & (parts.casts[part] > 1), CLUSTER)
    corners = _to_screen(meshes, parts, camera, part, meshlet)
    rows, covers = _set_up(corners, jnp.repeat(slots.valid, CLUSTER), two_sided, camera, grid)
    bins = bin_tiles(grid, covers, capacity)

    def step(buffer: _DepthBuffer, row: jax.Array, index: jax.Array, x: jax.Array, y: jax.Array) -> _DepthBuffer:
        def linear(first: int) -> jax.Array:
            return row[first] * x + (row[first + 1] * y + row[first + 2])

        edge0, edge1, edge2 = map(linear, _EDGES)
        inside = (edge0 >= 0) & (edge1 >= 0) & (edge2 >= 0)
        w = jnp.clip(linear(_PLANE), row[_W_LOW], row[_W_HIGH])
        hit = inside & (w < buffer.limit) & (w >= 1 / camera.far)
        hit &= w > buffer.w * (1 - constants.COINCIDENT)
        return buffer._replace(
            w=jnp.where(hit, jnp.maximum(w, buffer.w), buffer.w),
            nearest=jnp.where(hit, index, buffer.nearest),
        )

    limit = jnp.minimum(zeros + constants.HUGE if behind is None else behind, 1 / camera.near)
    buffer = fold(grid, bins, rows, step, _DepthBuffer(w=zeros, nearest=no_index, limit=limit), lambda _: True)
    slot, place = jnp.divmod(buffer.nearest, CLUSTER)
    return Surface(
        w=buffer.w, part=part[slot], triangle=meshlet[slot] * CLUSTER + place, overflow=slots.overflow | bins.overflow
    )


def _to_screen(meshes: Meshes, parts: Parts, camera: Camera, part: jax.Array, meshlet: jax.Array) -> list[jax.Array]:
    """Three corners (T, 3) as (pixel x times z, pixel y times z, z)."""
    rotation, position = relative_pose(camera, parts.rotation, parts.position)
    local = meshes.corners[meshlet].swapaxes(1, 2).reshape(-1, CLUSTER, 3, 3)
    linear = (rotation * parts.scale[:, None])[part, None, None]
    points = (apply(linear, local) + position[part, None, None]).reshape(-1, 3, 3)
    screen = points[..., :2] * camera.focal[None, None] + points[..., 2:] * camera.centre[None, None]
    # Held in memory, so that a corner has the same bits in every triangle and every edge that it is part of.
    corners = jax.lax.optimization_barrier(jnp.concatenate([screen, points[..., 2:]], 2))
    return [corners[:, i] for i in range(3)]


def _set_up(
    corners: list[jax.Array], valid: jax.Array, two_sided: jax.Array, camera: Camera, grid: Grid
) -> tuple[jax.Array, Cover]:
    """Each triangle's row, and the tiles that it covers. Back faces cover none."""
    normal = jnp.cross(corners[1] - corners[0], corners[2] - corners[0])
    determinant = dot(normal, corners[0])[:, None]
    sides = [(corners[i], corners[(i + 1) % 3]) for i in range(3)]
    # Sum times difference is exactly opposite for the neighbour across the edge, so no pixel falls between them.
    edges = [jnp.cross(a + b, b - a) * jnp.sign(determinant) for a, b in sides]
    w = jnp.stack([1 / jnp.maximum(corner[:, 2:], camera.near / 2) for corner in corners])
    rows = jnp.concatenate([*edges, normal / determinant, w.min(0), w.max(0)], 1)

    low, high = _bounding_box(sides, camera.near)
    facing = (determinant[:, 0] < 0) | (two_sided & (determinant[:, 0] > 0))
    return rows, cover(grid, valid & facing, low[:, 0], high[:, 0], low[:, 1], high[:, 1])


def _bounding_box(sides: list[tuple[jax.Array, jax.Array]], near: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The least and greatest pixel coordinates (T, 2) of the part of each triangle beyond the near plane."""
    shape = (len(sides[0][0]), 2)
    low = jnp.full(shape, constants.HUGE)
    high = jnp.full(shape, -constants.HUGE)
    for a, b in sides:
        in_front = a[:, 2:] >= near
        crosses = in_front != (b[:, 2:] >= near)
        corner = a[:, :2] / a[:, 2:]
        crossing = (a + (b - a) * ((near - a[:, 2:]) / (b - a)[:, 2:]))[:, :2] / near
        for counts, point, margin in ((in_front, corner, 1e-3), (crosses, crossing, 1.0)):
            low = jnp.where(counts, jnp.minimum(low, point - margin), low)
            high = jnp.where(counts, jnp.maximum(high, point + margin), high)
    return low, high
