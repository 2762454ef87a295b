"""Shadow cameras: for each light, the pinhole that draws its shadow map, fitted to the parts that cast shadows."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from render.maths import constants
from render.maths.rotations import apply, compose, dot, normalize
from render.scene.parts import PartTable
from render.view.inputs import Inputs
from render.view.lights import LightTable
from render.view.types import Camera, Lights, Parts

# A directional light's camera stands this many map widths away. Nearer bends its rays; further rounds its depths.
_DISTANCE = 256.0
_MAX_CONE = 80  # degrees from a spot light's axis
_STEPS = 128  # from the centre to the edge of the widest map


class Casters(NamedTuple):
    """Each part's oriented bounding box in the world."""

    centre: jax.Array  # (P, 3)
    rotation: jax.Array  # (P, 3, 3)
    half: jax.Array  # (P, 3)
    casts: jax.Array  # (P,) bool


class _Light(NamedTuple):
    position: jax.Array  # (3,)
    direction: jax.Array  # (3,)
    directional: jax.Array
    cutoff: jax.Array  # degrees
    enabled: jax.Array


def terrain(model: mujoco.MjModel, parts: PartTable) -> np.ndarray:
    """Compute (P,) casters so much larger than the rest that one map for all would blur the others' shadows away."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    is_geom = parts.geom < model.ngeom  # and not a marker
    geoms = parts.geom[is_geom]
    centres = data.geom_xpos[geoms]
    radii = np.where(parts.casts[is_geom] > 0, model.geom_rbound[geoms], 0)

    # The shadows that matter are those of moving parts, or in a still scene those of its small ones.
    small = (radii > 0) & (model.body_weldid[model.geom_bodyid[geoms]] > 0)
    if not small.any():
        small = (radii > 0) & (radii < radii.max(initial=0) / 16)
    is_terrain = np.zeros(len(is_geom), bool)
    if small.any():
        radius_of_small = np.linalg.norm(np.ptp(centres[small], axis=0)) / 2 + radii[small].max()
        is_terrain[is_geom] = radii > 2 * radius_of_small
    return is_terrain


def casting_sides(table: PartTable, parts: Parts, inputs: Inputs, lamps: jax.Array, near: jax.Array) -> jax.Array:
    """Extend `parts.casts` to both sides of a closed shape that may hold one of the lights at `lamps` (lights, 3)."""
    reach = inputs["geom_size"][table.geom].sum(1) + near
    offsets = inputs["geom_xpos"][table.geom, None] - lamps[None]
    holds_a_light = (dot(offsets, offsets) < reach[:, None] ** 2).any(1)
    return jnp.where(holds_a_light & (parts.casts > 0), 2, parts.casts)


def caster_boxes(table: PartTable, parts: Parts) -> Casters:
    """Compute the parts' boxes, without gradients. A part whose pose has diverged casts no shadow."""
    parts = jax.lax.stop_gradient(parts)
    centre = parts.position + apply(parts.rotation, parts.scale * table.centre)
    return Casters(
        centre=centre,
        rotation=parts.rotation,
        half=parts.scale * table.half,
        casts=(parts.casts > 0) & jnp.isfinite(centre).all(1),
    )


def shadow_cameras(
    table: LightTable, inputs: Inputs, lights: Lights, casters: Casters, near: jax.Array, count: int, size: int
) -> Camera:
    """Fit to each of the first `count` lights a camera whose `size` texels a side just hold the casters."""
    ids = table.light[:count]
    shadowed = _Light(
        position=lights.position[:count],
        direction=lights.direction[:count],
        directional=lights.directional[:count],
        cutoff=inputs["light_cutoff"][ids],
        enabled=(inputs["light_castshadow"][ids] != 0) & (inputs["light_active"][ids] != 0),
    )
    fit = functools.partial(_fit_camera, table=table, casters=casters, near=near, size=size)
    return jax.vmap(fit)(jax.lax.stop_gradient(shadowed))


def _fit_camera(light: _Light, table: LightTable, casters: Casters, near: jax.Array, size: int) -> Camera:
    """Fit one light's camera. Lengths on its map are tangents for a spot light, and metres for a directional one."""
    rotation = _look_along(light.direction)
    low, high = _bounds_on_map(light, rotation, casters, near)
    cone = jnp.tan(jnp.radians(jnp.minimum(light.cutoff * table.shadow_scale, _MAX_CONE)))
    limit = jnp.where(light.directional, table.shadow_clip, cone)

    # Whole steps keep the texels still while parts move a little.
    step = limit / _STEPS
    start = step * jnp.floor(jnp.clip(low / step - 0.5, -_STEPS, _STEPS - 1))
    stop = step * jnp.ceil(jnp.clip(high / step + 0.5, 1 - _STEPS, _STEPS))
    width = jnp.maximum(stop - start, step)

    # A directional light's camera moves over the middle of its map and far back. A spot light's stays at the light.
    back = jnp.where(light.directional, _DISTANCE * width.max(), 0)
    middle = jnp.where(light.directional, start + width / 2, 0)
    return Camera(
        rotation=rotation,
        position=light.position + middle[0] * rotation[0] + middle[1] * rotation[1] - back * light.direction,
        focal=size / width * jnp.where(light.directional, back, 1),
        centre=size / width * (middle - start),
        near=jnp.where(light.enabled, back + near, constants.HUGE),
        far=jnp.float32(constants.HUGE),
    )


def _look_along(direction: jax.Array) -> jax.Array:
    """Compute the rotation from the world to a camera whose z is `direction`."""
    up = jnp.where(jnp.abs(direction[2]) < 0.9, jnp.array([0.0, 0, 1]), jnp.array([0.0, 1, 0]))
    right = normalize(jnp.cross(direction, up))
    return jnp.stack([right, jnp.cross(direction, right), direction])


def _bounds_on_map(
    light: _Light, rotation: jax.Array, casters: Casters, near: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Compute the corners, (2,) each, of a rectangle around the casters that are in front of the light."""
    centre = apply(rotation, casters.centre - light.position[None])
    half = apply(jnp.abs(compose(rotation, casters.rotation)), casters.half)
    low = centre - half
    high = centre + half
    in_front = (casters.casts & (high[:, 2] > near))[:, None]
    nearest = jnp.where(light.directional, 1, jnp.maximum(low[:, 2:], near))
    furthest = jnp.where(light.directional, 1, jnp.maximum(high[:, 2:], near))
    lowest = jnp.minimum(low[:, :2] / nearest, low[:, :2] / furthest)
    highest = jnp.maximum(high[:, :2] / nearest, high[:, :2] / furthest)
    return (
        lowest.min(0, where=in_front, initial=constants.HUGE),
        highest.max(0, where=in_front, initial=-constants.HUGE),
    )
