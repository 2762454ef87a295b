"""Texture sampling: trilinear look-ups in 2D textures and cube maps, as OpenGL does them."""

import jax
import jax.numpy as jnp

from render.scene.textures import MIP_LEVELS, Textures

# The columns of Textures.mips.
_FIRST_TEXEL = 0
_SIZE = slice(1, 3)
_FACE_STRIDE = 3


def lerp(start: jax.Array, end: jax.Array, weight: jax.Array) -> jax.Array:
    return start + (end - start) * weight


def sample(
    textures: Textures, texture: jax.Array, cube: jax.Array, at: jax.Array, right: jax.Array, below: jax.Array
) -> jax.Array:
    """Sample (H, W, 4) colours and alphas, from 0 to 1.

    Args:
        textures: The texels and their mip levels.
        texture: (H, W) each pixel's texture; -1 is white.
        cube: (H, W) whether it is a cube map.
        at: (H, W, 3) coordinates: a direction in a cube map, or else (s, t, unused).
        right: The same for the next pixel to the right. With `below`, it chooses the mip level.
        below: The same for the next pixel down.
    """
    index = jnp.maximum(texture, 0).astype(jnp.int32)
    size_x, size_y, size_z = (jnp.abs(at[..., i]) for i in range(3))
    on_x = (size_x >= size_y) & (size_x >= size_z)
    on_y = ~on_x & (size_y >= size_z)

    def by_major_axis(if_x: jax.Array | int, if_y: jax.Array | int, if_z: jax.Array | int) -> jax.Array:
        return jnp.where(on_x, if_x, jnp.where(on_y, if_y, if_z))

    negative = by_major_axis(*jnp.moveaxis(at, -1, 0)) < 0
    sign = jnp.where(negative, -1.0, 1.0)
    face = jnp.where(cube, jnp.where(negative, by_major_axis(1, 3, 5), by_major_axis(0, 2, 4)), 0)

    def on_face(coordinates: jax.Array) -> jax.Array:
        x, y, z = jnp.moveaxis(coordinates, -1, 0)
        scale = 0.5 / jnp.maximum(by_major_axis(x, y, z) * sign, 1e-9)
        s = by_major_axis(-sign * z, x, sign * x) * scale + 0.5
        t = by_major_axis(-y, sign * z, -y) * scale + 0.5
        return jnp.stack([jnp.where(cube, s, x), jnp.where(cube, t, y)], -1)

    st = on_face(at)
    size = textures.mips[index, 0, _SIZE] * jnp.ones((*at.shape[:-1], 1))

    def squared_texels_to(neighbour: jax.Array) -> jax.Array:
        return (((on_face(neighbour) - st) * size) ** 2).sum(-1)

    squared_footprint = jnp.maximum(squared_texels_to(right), squared_texels_to(below))
    level = jax.lax.stop_gradient(jnp.clip(0.5 * jnp.log2(jnp.fmax(squared_footprint, 1)), 0, MIP_LEVELS - 2))
    finer_level = level.astype(jnp.int32)
    wrapped = jnp.where(cube[..., None], jnp.clip(st, 0, 1), st % 1)
    finer = _bilinear(textures.texels, textures.mips[index, finer_level], face, wrapped, clamp=cube)
    coarser = _bilinear(textures.texels, textures.mips[index, finer_level + 1], face, wrapped, clamp=cube)
    color = lerp(finer, coarser, (level - finer_level)[..., None]) / 255
    return jnp.where((texture >= 0)[..., None], color, 1)


def _bilinear(texels: jax.Array, mip: jax.Array, face: jax.Array, st: jax.Array, clamp: jax.Array) -> jax.Array:
    size = mip[..., _SIZE]
    place = st * size - 0.5
    corner = jnp.floor(place).astype(jnp.int32)
    weight = place - corner
    face_start = mip[..., _FIRST_TEXEL] + face * mip[..., _FACE_STRIDE]

    def texel(dx: int, dy: int) -> jax.Array:
        at = corner + jnp.array([[[dx, dy]]])
        at = jnp.where(clamp[..., None], jnp.clip(at, 0, size - 1), at % size)
        word = texels[face_start + at[..., 1] * size[..., 0] + at[..., 0]]
        return jnp.stack([(word >> bit) & 255 for bit in (0, 8, 16, 24)], -1).astype(jnp.float32)

    upper = lerp(texel(0, 0), texel(1, 0), weight[..., :1])
    lower = lerp(texel(0, 1), texel(1, 1), weight[..., :1])
    return lerp(upper, lower, weight[..., 1:])
