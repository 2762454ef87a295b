"""Stage: the nearest triangle at each sample. Corners stay homogeneous, so the near plane needs no clipping."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from render.backends.xla.camera import relative_pose
from render.backends.xla.folds import Fold
from render.backends.xla.meshes.meshlets import choose_meshlets
from render.backends.xla.tiles import Cover, Grid, bin_tiles, compact, cover
from render.maths import constants
from render.maths.rotations import apply, dot
from render.scene.clusters import CLUSTER
from render.scene.meshes import Meshes
from render.view.types import OPAQUE, Camera, Parts

# A triangle's row: three edge functions and its inverse depth, each as a x + b y + c, then the range of the latter
# and whether it is opaque.
_EDGES = (0, 3, 6)
_PLANE = 9
_W_LOW = 12
_W_HIGH = 13
_IS_OPAQUE = 14

CENTRE = np.zeros((1, 2), np.float32)  # the offsets of a pixel with one sample


class Surface(NamedTuple):
    """Visibility buffer. Images are (samples, H, W), and the first sample is the pixel's centre."""

    w: jax.Array  # inverse depth; 0 for nothing
    part: jax.Array
    triangle: jax.Array  # 32 * meshlet + index in it
    overflow: jax.Array


class _DepthBuffer(NamedTuple):
    w: jax.Array
    nearest: jax.Array  # the triangle's row
    behind: jax.Array  # at the centre, only triangles of smaller inverse depth are drawn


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
    offsets: np.ndarray = CENTRE,
) -> Surface:
    """Find the nearest triangle at `offsets` (samples, 2) from each pixel's centre. `casters` draws a shadow map.

    `behind` is None, or for a layer of transparency the inverse depths that triangles must be under. A layer has one
    alpha for each pixel, so a transparent triangle at the centre takes the whole pixel, and is drawn nowhere else.
    """
    meshes, parts, camera, behind = jax.lax.stop_gradient((meshes, parts, camera, behind))
    zeros = jnp.zeros((grid.height, grid.width), jnp.float32)
    no_index = zeros.astype(jnp.int32)
    if len(meshes.slots) == 0:
        return Surface(w=zeros[None], part=no_index[None], triangle=no_index[None], overflow=jnp.zeros((), bool))

    if casters:  # A shadow needs neither lighting nor texture.
        parts = parts._replace(coarsest=jnp.full_like(parts.coarsest, meshes.errors.shape[1]))
    shown = (parts.casts if casters else parts.rgba[:, 3]) > 0
    slots = compact(choose_meshlets(meshes, parts, shown, camera, grid, tolerance), max(capacity // CLUSTER, 1))
    part, _, meshlet = meshes.slots[slots.indices].T
    two_sided = jnp.repeat(casters & (parts.casts[part] > 1), CLUSTER)
    corners = _to_screen(meshes, parts, camera, part, meshlet)
    outline = [_snap(corner, camera.near) for corner in corners] if tolerance < 0 and not casters else corners
    reach = 0.5 if len(offsets) > 1 else 0.0
    rows, covers = _set_up(corners, outline, jnp.repeat(slots.valid, CLUSTER), two_sided, camera, grid, reach)
    is_opaque = parts.rgba[:, 3] >= OPAQUE
    rows = jnp.column_stack([rows, jnp.repeat(is_opaque[part], CLUSTER)])
    bins = bin_tiles(grid, covers, capacity)

    start = _DepthBuffer(w=zeros, nearest=no_index, behind=zeros + constants.HUGE if behind is None else behind)

    def draw_sample(offset: jax.Array) -> _DepthBuffer:
        def step(buffer: _DepthBuffer, row: jax.Array, index: jax.Array, x: jax.Array, y: jax.Array) -> _DepthBuffer:
            def linear(first: int) -> jax.Array:
                return row[first] * (x + offset[0]) + (row[first + 1] * (y + offset[1]) + row[first + 2])

            edge0, edge1, edge2 = map(linear, _EDGES)
            inside = (edge0 >= 0) & (edge1 >= 0) & (edge2 >= 0)
            w = jnp.clip(linear(_PLANE), row[_W_LOW], row[_W_HIGH])
            hit = inside & (w < 1 / camera.near) & (w >= 1 / camera.far)
            hit &= w > buffer.w * (1 - constants.COINCIDENT)
            if behind is not None:
                hit &= jnp.where(offset.any(), row[_IS_OPAQUE] > 0, w < buffer.behind)
            return buffer._replace(
                w=jnp.where(hit, jnp.maximum(w, buffer.w), buffer.w),
                nearest=jnp.where(hit, index, buffer.nearest),
            )

        return fold(grid, bins, rows, step, start, lambda _: True)

    w, nearest, _ = jax.vmap(draw_sample)(jnp.asarray(offsets))
    if behind is not None:
        takes_pixel = (w[:1] > 0) & ~is_opaque[part[nearest[:1] // CLUSTER]]
        w, nearest = (jnp.where(takes_pixel, image[:1], image) for image in (w, nearest))
    slot, place = jnp.divmod(nearest, CLUSTER)
    return Surface(
        w, part=part[slot], triangle=meshlet[slot] * CLUSTER + place, overflow=slots.overflow | bins.overflow
    )


def _to_screen(meshes: Meshes, parts: Parts, camera: Camera, part: jax.Array, meshlet: jax.Array) -> list[jax.Array]:
    """Return three corners (T, 3) as (pixel x times z, pixel y times z, z)."""
    rotation, position = relative_pose(camera, parts.rotation, parts.position)
    local = meshes.corners[meshlet].swapaxes(1, 2).reshape(-1, CLUSTER, 3, 3)
    linear = (rotation * parts.scale[:, None])[part, None, None]
    points = (apply(linear, local) + position[part, None, None]).reshape(-1, 3, 3)
    screen = points[..., :2] * camera.focal[None, None] + points[..., 2:] * camera.centre[None, None]
    # Held in memory, so that a corner has the same bits in every triangle and every edge that it is part of.
    corners = jax.lax.optimization_barrier(jnp.concatenate([screen, points[..., 2:]], 2))
    return [corners[:, i] for i in range(3)]


def _set_up(
    corners: list[jax.Array],
    outline: list[jax.Array],
    valid: jax.Array,
    two_sided: jax.Array,
    camera: Camera,
    grid: Grid,
    reach: float,
) -> tuple[jax.Array, Cover]:
    """Return each triangle's row, and the tiles with a pixel centre within `reach` of it. Back faces cover none.

    `outline` gives its edges, and `corners` its depth.
    """
    normal = jnp.cross(corners[1] - corners[0], corners[2] - corners[0])
    turn = dot(jnp.cross(outline[1] - outline[0], outline[2] - outline[0]), outline[0])
    # Sum times difference is exactly opposite for the neighbour across the edge, so no pixel falls between them.
    edges = [jnp.cross(a + b, b - a) * jnp.sign(turn)[:, None] for a, b in _sides(outline)]
    w = jnp.stack([1 / jnp.maximum(corner[:, 2:], camera.near / 2) for corner in corners])
    rows = jnp.concatenate([*edges, normal / dot(normal, corners[0])[:, None], w.min(0), w.max(0)], 1)

    low, high = _bounding_box(_sides(corners), camera.near)
    low -= reach + 1 / constants.SUBPIXELS
    high += reach + 1 / constants.SUBPIXELS
    facing = (turn < 0) | (two_sided & (turn > 0))
    return rows, cover(grid, valid & facing, low[:, 0], high[:, 0], low[:, 1], high[:, 1])


def _sides(corners: list[jax.Array]) -> list[tuple[jax.Array, jax.Array]]:
    return [(corners[i], corners[(i + 1) % 3]) for i in range(3)]


def _snap(corner: jax.Array, near: jax.Array) -> jax.Array:
    """Move a corner that is in front of the camera to OpenGL's grid of subpixels."""
    on_grid = jnp.floor(corner / corner[:, 2:] * constants.SUBPIXELS + 0.5) / constants.SUBPIXELS
    return jax.lax.optimization_barrier(jnp.where(corner[:, 2:] >= near, on_grid, corner))


def _bounding_box(sides: list[tuple[jax.Array, jax.Array]], near: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Find the least and greatest pixel coordinates (T, 2) of the part of each triangle beyond the near plane."""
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
