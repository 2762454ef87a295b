"""Visual randomisation, for the option `vary` of the tasks with an arm and for `mjxsim train redraw --vary`."""

from collections.abc import Iterable, Mapping

import jax
import jax.numpy as jnp
import numpy as np

import render
from render.maths import rotations

FIELDS = ("cam_pos", "cam_quat", "light_dir", "light_diffuse", "mat_rgba")  # of the model

# How far each quantity moves, either way.
_CAMERA_QUAT_JITTER = 0.015  # half of an angle in radians, about each axis
_CAMERA_POSITION_JITTER = 0.004  # metres
_LIGHT_DIRECTION_JITTER = 0.4
_LIGHT_BRIGHTNESS_JITTER = 0.5  # as a fraction
_MATERIAL_COLOUR_JITTER = 0.1


def vary_fields(key: jax.Array, fields: Mapping[str, jax.Array], cameras: int | np.ndarray) -> dict[str, jax.Array]:
    """Draw other lights, colours of materials, and mountings of the cameras with these ids. `fields` holds `FIELDS`."""
    keys = iter(jax.random.split(key, 6))
    lights = len(fields["light_dir"])
    materials = len(fields["mat_rgba"])

    def jitter(amount: float, *shape: int) -> jax.Array:
        return jax.random.uniform(next(keys), shape, minval=-amount, maxval=amount)

    turn = jnp.insert(jitter(_CAMERA_QUAT_JITTER, *np.shape(cameras), 3), 0, 1, axis=-1)
    turned = rotations.multiply(fields["cam_quat"][cameras], turn / jnp.linalg.norm(turn, axis=-1, keepdims=True))
    return {
        "cam_quat": fields["cam_quat"].at[cameras].set(turned),
        "cam_pos": fields["cam_pos"].at[cameras].add(jitter(_CAMERA_POSITION_JITTER, *np.shape(cameras), 3)),
        "light_dir": fields["light_dir"] + jitter(_LIGHT_DIRECTION_JITTER, lights, 3),
        "light_diffuse": fields["light_diffuse"] * (1 + jitter(_LIGHT_BRIGHTNESS_JITTER, lights, 1)),
        "mat_rgba": fields["mat_rgba"].at[:, :3].add(jitter(_MATERIAL_COLOUR_JITTER, materials, 3)).clip(0, 1),
    }


def vary_look(key: jax.Array, sites: Iterable[str]) -> render.Look:
    """Draw a tint for the scan on each of these sites."""
    return render.Look(color={site: _tint(jax.random.fold_in(key, index)) for index, site in enumerate(sites)})


def _tint(key: jax.Array) -> jax.Array:
    """Draw a map (3, 4) of colours, which desaturates, brightens or darkens, and mixes the channels a little."""
    greyness, gain, *noise = jax.random.uniform(key, (2 + 3 * 4,))
    desaturate = (1 - greyness) * jnp.eye(3, 4) + greyness * jnp.array([[1, 1, 1, 0]]) / 3
    return (0.25 + gain) * desaturate + 0.2 * (jnp.array(noise).reshape(3, 4) - 0.5)
