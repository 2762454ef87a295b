"""The skybox and its haze."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from render.maths.rotations import dot
from render.scene.parts import drawn_geoms
from render.view.inputs import Inputs
from render.view.types import Sky


class SkyTable(NamedTuple):
    sky: Sky
    ground: Any  # (0 or 1,): the first infinite plane


def skybox(model: mujoco.MjModel) -> int:
    """The texture drawn behind everything, or -1."""
    return int(next(iter(np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)), -1))


def sky_table(model: mujoco.MjModel) -> SkyTable:
    geoms = drawn_geoms(model)
    infinite = (model.geom_type[geoms] == mujoco.mjtGeom.mjGEOM_PLANE) & ~model.geom_size[geoms, :2].any(1)
    depth, radius = model.vis.map.haze, 0.7 * model.vis.map.zfar * model.stat.extent
    fields = (skybox(model), radius, [0, 0, 1], 0, depth, depth / (1 + depth), model.vis.rgba.haze[:3])
    return SkyTable(Sky(*(np.array(f, np.float32) for f in fields)), geoms[infinite][:1].astype(np.int32))


def place_sky(table: SkyTable, inputs: Inputs, eye: Any) -> Sky:
    if len(table.ground) == 0:
        return table.sky
    up = inputs["geom_xmat"][table.ground[0], :, 2]
    return table.sky._replace(up=up, elevation=jnp.maximum(dot(up, eye - inputs["geom_xpos"][table.ground[0]]), 0))
