"""Parts in one world: the pose, scale, material and texture mapping of each."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco

from render.maths.rotations import apply, apply_inverse
from render.scene.parts import DEFAULT_RGBA, PartTable
from render.view.inputs import Inputs
from render.view.types import CUBE, EXPLICIT, PLANAR, Parts

_MAX_SHININESS = 128  # OpenGL's specular exponent for MuJoCo's shininess of 1


class _Texturing(NamedTuple):
    """Fields of Parts that place a texture."""

    texture: jax.Array
    mapping: jax.Array
    scale: jax.Array
    offset: jax.Array


def place_parts(table: PartTable, is_cube: jax.Array, inputs: Inputs, eye: jax.Array, textured: bool) -> Parts:
    """Place every part in one world, whose camera is at `eye`. `is_cube` (textures,) says which are cube maps."""
    rotation = inputs["geom_xmat"][table.geom]
    position = inputs["geom_xpos"][table.geom]
    # The fourth size, 1, is for axes that are not scaled.
    sizes = jnp.pad(inputs["geom_size"][table.geom], ((0, 0), (0, 1)), constant_values=1)
    offset = _offset_from_geom(table, sizes, eye_in_geom=apply_inverse(rotation, eye[None] - position))

    material = inputs["geom_matid"][table.geom]
    rgba = inputs["geom_rgba"][table.geom]
    has_own_rgba = (material < 0) | (rgba != jnp.array([DEFAULT_RGBA])).any(1)
    rgba = jnp.where(has_own_rgba[:, None], rgba, _by_material(inputs["mat_rgba"], material, default=0))
    texturing = _texturing(table, is_cube, inputs, material, sizes) if textured else _no_texturing(len(rgba))
    return Parts(
        rotation=rotation,
        position=position + apply(rotation, offset),
        scale=jnp.take_along_axis(sizes, table.scale_axes, 1) / table.unit,
        rgba=rgba,
        specular=_by_material(inputs["mat_specular"], material, default=0.5),
        shininess=_MAX_SHININESS * _by_material(inputs["mat_shininess"], material, default=0.5),
        emission=_by_material(inputs["mat_emission"], material, default=0),
        casts=jnp.where(rgba[:, 3] > 0, table.casts, 0),
        coarsest=jnp.full(len(rgba), table.spans.shape[1] - 1),
        texture=texturing.texture,
        mapping=texturing.mapping,
        texture_scale=texturing.scale,
        texture_offset=texturing.offset,
    )


def _offset_from_geom(table: PartTable, sizes: jax.Array, eye_in_geom: jax.Array) -> jax.Array:
    """Compute (P, 3) in the geom's frame. Infinite planes follow the camera, and a capsule's ends its length."""
    periods = jnp.round(eye_in_geom[:, :2] / jnp.where(table.period > 0, table.period, 1))
    # The shape of a capsule's end already stands one radius along z.
    along_z = (sizes[:, 1] - sizes[:, 0]) * table.end
    return jnp.concatenate([periods * table.period, along_z[:, None]], 1)


def _by_material(values: jax.Array, material: jax.Array, default: float) -> jax.Array:
    """Take `values[material]`, with `default` for material -1."""
    last_row = jnp.full((1, *values.shape[1:]), default, values.dtype)
    return jnp.concatenate([values, last_row])[material]


def _no_texturing(count: int) -> _Texturing:
    return _Texturing(
        texture=jnp.full(count, -1), mapping=jnp.zeros(count), scale=jnp.ones((count, 3)), offset=jnp.zeros(count)
    )


def _texturing(
    table: PartTable, is_cube: jax.Array, inputs: Inputs, material: jax.Array, sizes: jax.Array
) -> _Texturing:
    """Return texture coordinates as MuJoCo's classic renderer generates them."""
    texture = _by_material(inputs["mat_texid"][:, int(mujoco.mjtTextureRole.mjTEXROLE_RGB)], material, default=-1)
    mapping = jnp.where(_by_material(is_cube, texture, default=False), CUBE, jnp.where(table.has_uv, EXPLICIT, PLANAR))
    extent = jnp.take_along_axis(sizes, table.size_axes, 1)
    extent = jnp.where(extent > 0, extent, 1)
    repeat = jnp.pad(_by_material(inputs["mat_texrepeat"], material, default=1), ((0, 0), (0, 1)))

    planar_scale = repeat * jnp.array([[0.5, -0.5, 0]]) / extent
    explicit_scale = jnp.where(repeat > 0, repeat, 1)
    scale = jnp.where(mapping[:, None] == PLANAR, planar_scale, explicit_scale)
    scale = jnp.where(mapping[:, None] == CUBE, 1, scale)
    scale *= jnp.where(_by_material(inputs["mat_texuniform"], material, default=0)[:, None], extent, 1)

    is_infinite_plane = table.period.any(1)
    is_centred = (mapping == PLANAR) | ((mapping == EXPLICIT) & is_infinite_plane)
    return _Texturing(texture, mapping, scale, offset=jnp.where(is_centred, -0.5, 0))
