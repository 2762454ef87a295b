"""Stage: shadow maps, which are depth maps from each light, and looking points up in them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from render.backends.protocol import Quality
from render.backends.xla.camera import to_pixels
from render.backends.xla.folds import Fold
from render.backends.xla.meshes.rasterize import rasterize
from render.backends.xla.texture import lerp
from render.backends.xla.tiles import Grid
from render.maths import constants
from render.maths.rotations import apply, dot
from render.scene.meshes import Meshes
from render.view.types import Camera, View

_TAP_X, _TAP_Y = constants.SHADOW_TAP
_TAPS = np.array([[_TAP_X, _TAP_Y], [-_TAP_X, -_TAP_Y], [-_TAP_Y, _TAP_X], [_TAP_Y, -_TAP_X]], np.float32)


class Shadow(NamedTuple):
    """One light's shadow map."""

    w: jax.Array  # (size, size) inverse depth from the light
    camera: Camera
    overflow: jax.Array
    wide: "Shadow | None" = None  # the map for points outside this one


@jax.named_scope("shadows")
def cast_shadows(meshes: Meshes, view: View, quality: Quality, capacity: int, fold: Fold) -> list[Shadow]:
    """Cast the map of each light that casts shadows."""
    count = len(view.shadows.near)
    if count == 0:
        return []
    grid = Grid(quality.shadow_size, quality.shadow_size)

    def cast(camera: Camera) -> Shadow:
        surface = rasterize(meshes, view.parts, camera, grid, quality.shadow_error, capacity, fold, casters=True)
        return Shadow(surface.w[0], camera, surface.overflow)

    cameras = jax.tree.map(lambda *rows: jnp.concatenate(rows), view.shadows, view.wide_shadows)
    stacked = jax.lax.map(cast, jax.lax.stop_gradient(cameras))
    maps = [jax.tree.map(lambda field, i=i: field[i], stacked) for i in range(len(cameras.near))]
    if len(view.wide_shadows.near) == 0:
        return maps
    pairs = zip(maps[:count], maps[count:], strict=True)
    return [close._replace(wide=wide, overflow=close.overflow | wide.overflow) for close, wide in pairs]


def lit(shadow: Shadow, eye: Camera, point: jax.Array, normal: jax.Array, antialiased: bool) -> jax.Array:
    """Find how much of the light reaches (H, W, 3) points, from 0 to 1, by percentage-closer filtering.

    Points and normals are in `eye`'s frame. A shadow's edge is a texel wide, or if `antialiased` at least a pixel wide.
    A normal of zero stands for a surface that casts no shadow, and is taken to face the camera.
    """
    eye, point, normal = jax.lax.stop_gradient((eye, point, normal))
    light = shadow.camera
    size = len(shadow.w)
    eye_to_light = apply(eye.rotation[None], light.rotation)
    from_light = apply(eye_to_light, point) + apply(light.rotation, eye.position - light.position)[None, None]
    texel_size = from_light[..., 2] / light.focal.min()
    from_light += apply(eye_to_light, normal) * (texel_size * constants.NORMAL_BIAS)[..., None]
    x, y = _on_map(light, from_light)
    pixel_in_texels = point[..., 2] / (eye.focal.max() * texel_size)
    margin = pixel_in_texels / 2 if antialiased else 0  # for a pixel that is partly in the map
    in_map = (from_light[..., 2] > light.near) & (jnp.minimum(x, y) >= -margin) & (jnp.maximum(x, y) < size + margin)

    if antialiased:
        right, down = (apply(eye_to_light, step) for step in _tap_axes(eye, point, normal, pixel_in_texels))
        taps = jax.vmap(lambda tap: _look_up(shadow, from_light + tap[0] * right + tap[1] * down, texel_size))(_TAPS)
        inside = taps.mean(0)
    else:
        inside = _look_up(shadow, from_light, texel_size)
    outside = 1 if shadow.wide is None else lit(shadow.wide, eye, point, normal, antialiased)
    return jnp.where(in_map, inside, outside)


def _on_map(light: Camera, point: jax.Array) -> tuple[jax.Array, jax.Array]:
    return to_pixels(point[..., 0] / point[..., 2], 0, light), to_pixels(point[..., 1] / point[..., 2], 1, light)


def _tap_axes(eye: Camera, point: jax.Array, normal: jax.Array, pixel_in_texels: jax.Array) -> list[jax.Array]:
    """Compute the steps from each point to the next pixels' in its plane, less what a look-up blurs by itself."""
    depth = jnp.maximum(point[..., 2], 1e-18)
    narrowing = constants.SHADOW_SHARP / jnp.maximum(pixel_in_texels, 1e-9)
    spread = jnp.sqrt(jnp.maximum(1 - narrowing**2, 0))
    ray = point / depth[..., None]
    facing = dot(normal, ray)
    steps = []
    for axis in range(2):
        slant = normal[..., axis] * facing / jnp.maximum(facing**2, 1e-12)
        slant = jnp.clip(slant, -constants.SHADOW_SLANT, constants.SHADOW_SLANT)
        direction = jnp.eye(3)[None, None, axis] - ray * slant[..., None]
        steps.append(direction * (spread * depth / eye.focal[axis])[..., None])
    return steps


def _look_up(shadow: Shadow, point: jax.Array, texel_size: jax.Array) -> jax.Array:
    """Compute the share of the four texels about each point, in the light's frame, that do not block it."""
    own_w = 1 / (point[..., 2] - texel_size * constants.DEPTH_BIAS)

    def either_side(place: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        """Compute the two texels, and the weight of the second."""
        first = jnp.floor(place - 0.5)
        texels = [jnp.clip(first + side, 0, len(shadow.w) - 1).astype(jnp.int32) for side in (0, 1)]
        return texels, place - 0.5 - first

    (columns, across), (rows, down) = map(either_side, _on_map(shadow.camera, point))
    unblocked = [[(shadow.w[row, column] <= own_w).astype(jnp.float32) for column in columns] for row in rows]
    upper, lower = (lerp(left, right, across) for left, right in unblocked)
    return lerp(upper, lower, down)
