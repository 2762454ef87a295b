"""Trilinear look-ups in 2D and cube textures, as OpenGL does them."""

from typing import Any

import jax
import jax.numpy as jnp

from render.scene.textures import MIP_LEVELS, Textures


def sample(textures: Textures, texture: Any, cube: Any, at: Any, right: Any, below: Any) -> jax.Array:
    """The colour in 0..1 at coordinates `at` (H, W, 3), given those of the next pixels. Texture -1 is white."""
    index = jnp.maximum(texture, 0).astype(jnp.int32)
    x, y, z = (jnp.abs(at[..., i]) for i in range(3))
    on_x = (x >= y) & (x >= z)
    on_y = ~on_x & (y >= z)

    def pick(*by_axis: Any) -> Any:
        return jnp.where(on_x, by_axis[0], jnp.where(on_y, by_axis[1], by_axis[2]))

    negative = pick(*jnp.moveaxis(at, -1, 0)) < 0
    sign, face = jnp.where(negative, -1.0, 1.0), jnp.where(cube, pick(0, 2, 4) + negative, 0)

    def flat(v: Any) -> Any:
        x, y, z = jnp.moveaxis(v, -1, 0)
        half = 0.5 / jnp.maximum(pick(x, y, z) * sign, 1e-9)
        s, t = pick(-sign * z, x, sign * x) * half + 0.5, pick(-y, sign * z, -y) * half + 0.5
        return jnp.stack([jnp.where(cube, s, x), jnp.where(cube, t, y)], -1)

    st, size = flat(at), textures.mips[index, 0, 1:3] * jnp.ones((*at.shape[:-1], 1))
    stride = jnp.maximum(*((((flat(v) - st) * size) ** 2).sum(-1) for v in (right, below)))
    level = jax.lax.stop_gradient(jnp.clip(0.5 * jnp.log2(jnp.fmax(stride, 1)), 0, MIP_LEVELS - 2))
    fine = level.astype(jnp.int32)
    st = jnp.where(cube[..., None], jnp.clip(st, 0, 1), st % 1)
    near, far = (_bilinear(textures.texels, textures.mips[index, i], face, st, cube) for i in (fine, fine + 1))
    return jnp.where((texture >= 0)[..., None], (near + (far - near) * (level - fine)[..., None]) / 255, 1)


def _bilinear(texels: Any, mip: Any, face: Any, st: Any, clamp: Any) -> jax.Array:
    size = mip[..., 1:3]
    place = st * size - 0.5
    low = jnp.floor(place).astype(jnp.int32)
    weight = place - low

    def texel(dx: int, dy: int) -> Any:
        at = low + jnp.array([[[dx, dy]]])
        at = jnp.where(clamp[..., None], jnp.clip(at, 0, size - 1), at % size)
        word = texels[mip[..., 0] + face * mip[..., 3] + at[..., 1] * size[..., 0] + at[..., 0]]
        return jnp.stack([word & 255, word >> 8 & 255, word >> 16], -1).astype(jnp.float32)

    upper, lower = (texel(0, dy) + (texel(1, dy) - texel(0, dy)) * weight[..., :1] for dy in range(2))
    return upper + (lower - upper) * weight[..., 1:]
