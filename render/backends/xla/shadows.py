"""Stage: a depth map from each light, and looking points up in it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from render.backends.protocol import Quality
from render.backends.xla.folds import Fold
from render.backends.xla.rasterize import rasterize
from render.backends.xla.tiles import Grid
from render.maths import constants
from render.maths.rotations import apply
from render.scene.meshes import Meshes
from render.view.types import Camera, View


class Shadow(NamedTuple):
    w: jax.Array  # (size, size) inverse depth from the light
    camera: Camera
    overflow: jax.Array
    wide: Any = None  # the Shadow for points outside this one


def cast_shadows(meshes: Meshes, view: View, quality: Quality, capacity: int, fold: Fold) -> list[Shadow]:
    grid = Grid(quality.shadow_size, quality.shadow_size)

    def cast(camera: Camera) -> Shadow:
        surface = rasterize(meshes, view.parts, camera, grid, quality.shadow_error, capacity, fold, casters=True)
        return Shadow(surface.w, camera, surface.overflow)

    if (count := len(view.shadows.near)) == 0:
        return []
    cameras = jax.tree.map(lambda *rows: jnp.concatenate(rows), view.shadows, view.wide_shadows)
    stacked = jax.lax.map(cast, jax.lax.stop_gradient(cameras))
    maps = [jax.tree.map(lambda field, i=i: field[i], stacked) for i in range(len(cameras.near))]
    pairs = zip(maps, maps[count:], strict=False)
    return [close._replace(wide=wide, overflow=close.overflow | wide.overflow) for close, wide in pairs] or maps


def lit(shadow: Shadow, eye: Camera, point: Any, normal: Any, blur: Any = 0.0) -> jax.Array:
    """How much of the light reaches (H, W, 3) points, from 0 to 1. Points and normals are in `eye`'s frame.

    A shadow's edge is spread over about `blur` metres, or one texel if that is more.
    """
    eye, point, normal, blur = jax.lax.stop_gradient((eye, point, normal, blur))
    camera, size = shadow.camera, len(shadow.w)
    turn = apply(eye.rotation[None], camera.rotation)
    p = apply(turn, point) + apply(camera.rotation, eye.position - camera.position)[None, None]
    texel = p[..., 2] / camera.focal.min()
    p += apply(turn, normal) * (texel * constants.NORMAL_BIAS)[..., None]
    x, y = (p[..., i] / p[..., 2] * camera.focal[i] + camera.centre[i] for i in range(2))
    covered = (p[..., 2] > camera.near) & (x >= 0) & (y >= 0) & (x < size) & (y < size)
    own = 1 / (p[..., 2] - texel * constants.DEPTH_BIAS)

    def taps(place: Any, focal: Any) -> tuple[list[Any], Any]:
        pitch = 1 << jnp.log2(jnp.clip(1.5 * blur * focal / p[..., 2], 1, size / 16) * 1.00001).astype(jnp.int32)
        at = (place - 0.5) / pitch
        texels = [jnp.clip((jnp.floor(at) + side) * pitch, 0, size - 1).astype(jnp.int32) for side in (0, 1)]
        return texels, at - jnp.floor(at)

    (columns, across), (rows, down) = taps(x, camera.focal[0]), taps(y, camera.focal[1])
    corners = [[(shadow.w[row, column] <= own).astype(jnp.float32) for column in columns] for row in rows]
    upper, lower = (left + (right - left) * across for left, right in corners)
    outside = 1 if shadow.wide is None else lit(shadow.wide, eye, point, normal, blur)
    return jnp.where(covered, upper + (lower - upper) * down, outside)
