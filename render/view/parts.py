"""Where each part stands and what it is made of."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from render.maths.rotations import apply, apply_inverse
from render.scene.parts import PartTable
from render.view.inputs import Inputs
from render.view.types import CUBE, EXPLICIT, PLANAR, Parts


class MaterialTable(NamedTuple):
    """What MJX does not hold. Each array ends in a row for index -1."""

    repeat: Any  # (materials + 1, 2)
    uniform: Any  # (materials + 1,)
    cube: Any  # (textures + 1,)


def material_table(model: mujoco.MjModel) -> MaterialTable:
    return MaterialTable(
        np.r_[model.mat_texrepeat, np.ones((1, 2))].astype(np.float32),
        np.r_[model.mat_texuniform, False].astype(bool),
        np.r_[model.tex_type != mujoco.mjtTexture.mjTEXTURE_2D, False],
    )


def place_parts(table: PartTable, materials: MaterialTable, inputs: Inputs, eye: Any, textured: bool) -> Parts:
    rotation, position = inputs["geom_xmat"][table.geom], inputs["geom_xpos"][table.geom]
    sizes = jnp.pad(inputs["geom_size"][table.geom], ((0, 0), (0, 1)), constant_values=1)
    # Infinite planes follow the camera, and a capsule's ends move with its length.
    below = apply_inverse(rotation, eye[None] - position)[:, :2]
    slide = table.period * jnp.round(below / jnp.where(table.period > 0, table.period, 1))
    shift = jnp.concatenate([slide, (table.end * (sizes[:, 1] - sizes[:, 0]))[:, None]], 1)

    material = inputs["geom_matid"][table.geom]

    def of_material(values: Any, default: float) -> Any:
        return jnp.concatenate([values, jnp.full((1, *values.shape[1:]), default, values.dtype)])[material]

    rgba = inputs["geom_rgba"][table.geom]
    own = (material < 0) | (rgba != jnp.array([[0.5, 0.5, 0.5, 1]])).any(1)
    rgba = jnp.where(own[:, None], rgba, of_material(inputs["mat_rgba"], 0))
    texture, mapping, stretch, offset = (
        jnp.full(len(rgba), -1),
        jnp.zeros(len(rgba)),
        jnp.ones((len(rgba), 3)),
        0 * rgba[:, 0],
    )
    if textured:
        texture = of_material(inputs["mat_texid"][:, int(mujoco.mjtTextureRole.mjTEXROLE_RGB)], -1)
        mapping = jnp.where(materials.cube[texture], CUBE, jnp.where(table.has_uv, EXPLICIT, PLANAR))
        extent = jnp.take_along_axis(sizes, table.size_axes, 1)
        extent, repeat = jnp.where(extent > 0, extent, 1), jnp.pad(materials.repeat[material], ((0, 0), (0, 1)))
        by_mapping = [repeat * jnp.array([[0.5, -0.5, 0]]) / extent, jnp.where(repeat > 0, repeat, 1), 1 + 0 * repeat]
        stretch = jnp.choose(mapping[:, None], by_mapping, mode="clip")
        stretch *= jnp.where(materials.uniform[material][:, None], extent, 1)
        offset = jnp.where((mapping == PLANAR) | (mapping == EXPLICIT) & table.period.any(1), -0.5, 0)
    return Parts(
        rotation=rotation,
        position=position + apply(rotation, shift),
        scale=jnp.take_along_axis(sizes, table.scale_axes, 1) / table.unit,
        rgba=rgba,
        specular=of_material(inputs["mat_specular"], 0.5),
        shininess=128 * of_material(inputs["mat_shininess"], 0.5),
        emission=of_material(inputs["mat_emission"], 0),
        casts=table.casts * (rgba[:, 3] > 0),
        texture=texture,
        mapping=mapping,
        texture_scale=stretch,
        texture_offset=offset,
    )
