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
    turn_key, shift_key, direction_key, brightness_key, colour_key, _ = jax.random.split(key, 6)
    lights = len(fields["light_dir"])
    colours = fields["mat_rgba"]
    colour_changes = _jitter(colour_key, _MATERIAL_COLOUR_JITTER, len(colours), 3)
    return vary_mounting(turn_key, shift_key, fields["cam_pos"], fields["cam_quat"], cameras) | {
        "light_dir": fields["light_dir"] + _jitter(direction_key, _LIGHT_DIRECTION_JITTER, lights, 3),
        "light_diffuse": fields["light_diffuse"] * (1 + _jitter(brightness_key, _LIGHT_BRIGHTNESS_JITTER, lights, 1)),
        "mat_rgba": colours.at[:, :3].add(colour_changes).clip(0, 1),
    }


def vary_mounting(
    turn_key: jax.Array, shift_key: jax.Array, positions: jax.Array, quats: jax.Array, cameras: int | np.ndarray
) -> dict[str, jax.Array]:
    """Draw "cam_pos" and "cam_quat" in which the cameras with these ids are slightly off."""
    turn = jnp.insert(_jitter(turn_key, _CAMERA_QUAT_JITTER, *np.shape(cameras), 3), 0, 1, axis=-1)
    turned = rotations.multiply(quats[cameras], turn / jnp.linalg.norm(turn, axis=-1, keepdims=True))
    shift = _jitter(shift_key, _CAMERA_POSITION_JITTER, *np.shape(cameras), 3)
    return {"cam_quat": quats.at[cameras].set(turned), "cam_pos": positions.at[cameras].add(shift)}


def _jitter(key: jax.Array, amount: float, *shape: int) -> jax.Array:
    return jax.random.uniform(key, shape, minval=-amount, maxval=amount)


def vary_look(key: jax.Array, sites: Iterable[str]) -> render.Look:
    """Draw a tint for the scan on each of these sites."""
    return render.Look(color={site: _tint(jax.random.fold_in(key, index)) for index, site in enumerate(sites)})


def _tint(key: jax.Array) -> jax.Array:
    """Draw a map (3, 4) of colours, which desaturates, brightens or darkens, and mixes the channels a little."""
    greyness, gain, *noise = jax.random.uniform(key, (2 + 3 * 4,))
    desaturate = (1 - greyness) * jnp.eye(3, 4) + greyness * jnp.array([[1, 1, 1, 0]]) / 3
    return (0.25 + gain) * desaturate + 0.2 * (jnp.array(noise).reshape(3, 4) - 0.5)
