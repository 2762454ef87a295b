"""Stage: shadow maps, which are depth maps from each light, and looking points up in them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from render.backends.protocol import Quality
from render.backends.xla.camera import to_pixels
from render.backends.xla.folds import Fold
from render.backends.xla.rasterize import rasterize
from render.backends.xla.texture import lerp
from render.backends.xla.tiles import Grid
from render.maths import constants
from render.maths.rotations import apply
from render.scene.meshes import Meshes
from render.view.types import Camera, View


class Shadow(NamedTuple):
    """One light's shadow map."""

    w: jax.Array  # (size, size) inverse depth from the light
    camera: Camera
    overflow: jax.Array
    wide: "Shadow | None" = None  # the map for points outside this one


@jax.named_scope("shadows")
def cast_shadows(meshes: Meshes, view: View, quality: Quality, capacity: int, fold: Fold) -> list[Shadow]:
    """The map of each light that casts shadows."""
    count = len(view.shadows.near)
    if count == 0:
        return []
    grid = Grid(quality.shadow_size, quality.shadow_size)

    def cast(camera: Camera) -> Shadow:
        surface = rasterize(meshes, view.parts, camera, grid, quality.shadow_error, capacity, fold, casters=True)
        return Shadow(surface.w, camera, surface.overflow)

    cameras = jax.tree.map(lambda *rows: jnp.concatenate(rows), view.shadows, view.wide_shadows)
    stacked = jax.lax.map(cast, jax.lax.stop_gradient(cameras))
    maps = [jax.tree.map(lambda field, i=i: field[i], stacked) for i in range(len(cameras.near))]
    if len(view.wide_shadows.near) == 0:
        return maps
    pairs = zip(maps[:count], maps[count:], strict=True)
    return [close._replace(wide=wide, overflow=close.overflow | wide.overflow) for close, wide in pairs]


def lit(shadow: Shadow, eye: Camera, point: jax.Array, normal: jax.Array, blur: jax.Array | float = 0.0) -> jax.Array:
    """How much of the light reaches (H, W, 3) points, from 0 to 1, by percentage-closer filtering.

    Points and normals are in `eye`'s frame. A shadow's edge is spread over about `blur` metres, or one texel if that is
    more.
    """
    eye, point, normal, blur = jax.lax.stop_gradient((eye, point, normal, blur))
    light = shadow.camera
    size = len(shadow.w)
    eye_to_light = apply(eye.rotation[None], light.rotation)
    from_light = apply(eye_to_light, point) + apply(light.rotation, eye.position - light.position)[None, None]
    texel_size = from_light[..., 2] / light.focal.min()
    from_light += apply(eye_to_light, normal) * (texel_size * constants.NORMAL_BIAS)[..., None]
    depth = from_light[..., 2]
    x = to_pixels(from_light[..., 0] / depth, 0, light)
    y = to_pixels(from_light[..., 1] / depth, 1, light)
    in_map = (depth > light.near) & (x >= 0) & (y >= 0) & (x < size) & (y < size)
    own_w = 1 / (depth - texel_size * constants.DEPTH_BIAS)

    def taps(place: jax.Array, focal: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        """The texels on either side of `place`, a power of two apart, and the weight of the second."""
        blur_texels = jnp.clip(1.5 * blur * focal / depth, 1, size / 16)
        spacing = 1 << jnp.log2(blur_texels * 1.00001).astype(jnp.int32)
        at = (place - 0.5) / spacing
        texels = [jnp.clip((jnp.floor(at) + side) * spacing, 0, size - 1).astype(jnp.int32) for side in (0, 1)]
        return texels, at - jnp.floor(at)

    columns, across = taps(x, light.focal[0])
    rows, down = taps(y, light.focal[1])
    unblocked = [[(shadow.w[row, column] <= own_w).astype(jnp.float32) for column in columns] for row in rows]
    upper, lower = (lerp(left, right, across) for left, right in unblocked)
    outside = 1 if shadow.wide is None else lit(shadow.wide, eye, point, normal, blur)
    return jnp.where(in_map, lerp(upper, lower, down), outside)
