"""Skybox, and the haze where it meets an infinite plane."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from render.maths.rotations import dot
from render.scene.parts import drawn_geoms
from render.view.inputs import Inputs
from render.view.types import Sky

_RADIUS = 0.7  # of MuJoCo's skybox, in distances to the far plane


class SkyTable(NamedTuple):
    """What MJX does not hold about the sky."""

    sky: Sky  # as it is without a ground, and so without haze
    ground: np.ndarray  # (0 or 1,): the geom of the first infinite plane


def skybox(model: mujoco.MjModel) -> int:
    """Find the texture drawn behind everything, or -1."""
    textures = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    return int(textures[0]) if len(textures) else -1


def sky_table(model: mujoco.MjModel) -> SkyTable:
    haze = model.vis.map.haze
    fields = {
        "texture": skybox(model),
        "radius": _RADIUS * model.vis.map.zfar * model.stat.extent,
        "up": [0, 0, 1],
        "elevation": 0,
        "haze_depth": haze,
        "haze_peak": haze / (1 + haze),
        "haze_color": model.vis.rgba.haze[:3],
    }
    sky = Sky._make(np.array(fields[name], np.float32) for name in Sky._fields)
    geoms = drawn_geoms(model)
    is_plane = model.geom_type[geoms] == mujoco.mjtGeom.mjGEOM_PLANE
    is_infinite = ~model.geom_size[geoms, :2].any(1)
    return SkyTable(sky, ground=geoms[is_plane & is_infinite][:1].astype(np.int32))


def place_sky(table: SkyTable, inputs: Inputs, eye: jax.Array) -> Sky:
    """Place the sky in one world, whose camera is at `eye`."""
    if len(table.ground) == 0:
        return table.sky
    ground = table.ground[0]
    up = inputs["geom_xmat"][ground, :, 2]
    height = dot(up, eye - inputs["geom_xpos"][ground])
    return table.sky._replace(up=up, elevation=jnp.maximum(height, 0))
