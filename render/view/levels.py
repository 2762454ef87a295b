"""How coarse each part may be in one world, whatever the error in its outline.

Light is worked out at the corners of triangles, so a pool of light or a highlight is lost between corners that are far
apart. The angle that matters is the one under which a lamp, or the camera, sees a triangle.
"""

import jax
import jax.numpy as jnp

from render.maths import constants
from render.maths.rotations import apply, dot
from render.scene.parts import PartTable
from render.view.types import EXPLICIT, Camera, Lights, Parts

_UNSEEN_PIXELS = 2.0  # a triangle this short shows no change of light within it
_FROM_THE_CAMERA = 0.25  # radians
_FROM_A_LAMP = 0.3  # of the angle over which its light falls off
_WIDEST_FALL_OFF = 0.5  # radians; even a bare lamp's light changes with the slant and the distance


def coarsest_levels(table: PartTable, parts: Parts, lights: Lights, camera: Camera) -> jax.Array:
    """Compute (P,) the last level of each part that keeps its lighting and its texture."""
    parts, lights, camera = jax.lax.stop_gradient((parts, lights, camera))
    centres = parts.position + apply(parts.rotation, parts.scale * table.centre)

    def distances(points: jax.Array) -> jax.Array:
        offsets = centres[:, None] - points[None]
        return jnp.sqrt(dot(offsets, offsets))

    cone = jnp.arccos(jnp.clip(lights.cos_cutoff, -1, 1)) / 2
    fall_off = jnp.minimum(jnp.minimum(cone, jax.lax.rsqrt(lights.exponent + 1e-6)), _WIDEST_FALL_OFF)
    by_lamp = jnp.where(lights.directional > 0, constants.HUGE, _FROM_A_LAMP * fall_off * distances(lights.position))
    to_camera = distances(camera.position[None])[:, 0]
    longest = jnp.minimum(by_lamp.min(1), _FROM_THE_CAMERA * to_camera)
    longest = jnp.maximum(longest, _UNSEEN_PIXELS * to_camera / camera.focal.max())

    too_long = table.spans * parts.scale.max(1, keepdims=True) > longest[:, None]
    lit_levels = jnp.where(too_long.any(1), too_long.argmax(1), too_long.shape[1])
    needs_uv = (parts.texture >= 0) & (parts.mapping == EXPLICIT)
    return jnp.where(needs_uv, jnp.minimum(lit_levels, table.uv_levels), lit_levels) - 1
