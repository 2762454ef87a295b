"""Shelter: where a scanned table keeps a light off, so that no shadow falls through it to the floor.

Splats cast no shadows, and the table's own is in the scan already. Its hidden collider says where it stands.
"""

import itertools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from render.maths.rotations import dot
from render.scene.parts import drawn_geoms
from render.view.types import SHELTER_PLANES, Lights

_LEVEL = 0.99  # the least z of a table's normal
_THICKNESS = 0.06  # metres under its top, within which splats are of the top itself
_ON_IT = 0.02  # metres under its top, from which a geom still counts as over it
NO_TABLE = np.zeros((0, 3), np.float32)


def find_table(model: mujoco.MjModel) -> np.ndarray:
    """Find (4, 3), in order, the corners of the hidden top that most drawn geoms stand over. There may be none."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    drawn = drawn_geoms(model)
    is_fixed = (model.body_weldid == 0) & (model.body_mocapid[model.body_rootid] < 0)
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    hidden = np.setdiff1d(np.flatnonzero(collides & is_fixed[model.geom_bodyid]), drawn)
    axes = data.geom_xmat[hidden].reshape(-1, 3, 3)
    is_level = np.abs(axes[:, 2]).max(1) > _LEVEL
    hidden, axes = hidden[is_level], axes[is_level]
    if len(hidden) == 0 or len(drawn) == 0:
        return NO_TABLE

    is_plane = model.geom_type[hidden] == mujoco.mjtGeom.mjGEOM_PLANE
    boxes = model.geom_aabb[hidden].reshape(-1, 2, 3)
    boxes[is_plane, 0] = 0
    boxes[is_plane, 1] = model.geom_size[hidden[is_plane]] * [1, 1, 0]
    centres = data.geom_xpos[hidden] + np.einsum("gij,gj->gi", axes, boxes[:, 0])
    upright = np.abs(axes[:, 2]) > _LEVEL  # which of each box's axes
    tops = centres[:, 2] + boxes[:, 1][upright]
    offsets = np.einsum("gji,dgj->dgi", axes, data.geom_xpos[drawn, None] - centres)
    is_over = ((np.abs(offsets) <= boxes[:, 1]) | upright).all(2) & (data.geom_xpos[drawn, 2:] > tops - _ON_IT)
    if not is_over.any():
        return NO_TABLE
    table = np.bincount(np.where(is_over, tops, -np.inf).argmax(1)[is_over.any(1)]).argmax()

    along, across = (axes[table] * boxes[table, 1]).T[~upright[table]]
    middle = np.append(centres[table, :2], tops[table])
    return np.array([middle + u * along + v * across for u, v in ((1, 1), (-1, 1), (-1, -1), (1, -1))], np.float32)


def with_shelter(lights: Lights, table: np.ndarray) -> Lights:
    """Give each light the planes that bound the table's shadow."""
    if len(table) == 0:
        return lights
    middle = table.mean(0)

    def planes(position: jax.Array, direction: jax.Array, directional: jax.Array) -> jax.Array:
        rows = [jnp.array([0, 0, -1, middle[2] - _THICKNESS])]
        for corner, following in itertools.pairwise([*table, table[0]]):
            normal = jnp.cross(following - corner, jnp.where(directional, direction, corner - position))
            normal *= jnp.sign(dot(normal, middle - corner))
            rows.append(jnp.append(normal, -dot(normal, corner)))
        shines_down = jnp.where(directional, direction[2] < 0, position[2] > middle[2])
        return jnp.where(shines_down, jnp.stack(rows), jnp.zeros((SHELTER_PLANES, 4)))

    poses = jax.lax.stop_gradient((lights.position, lights.direction, lights.directional))
    return lights._replace(shelter=jax.vmap(planes)(*poses))
