"""Lights: where they are and what they emit, as MuJoCo's classic renderer has them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from render.maths.rotations import apply, normalize
from render.view.inputs import Inputs
from render.view.types import SHELTER_PLANES, Camera, Lights

Mode = mujoco.mjtCamLight
_SPOT = int(mujoco.mjtLightType.mjLIGHT_SPOT)
_DIRECTIONAL = int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
_IMAGE = int(mujoco.mjtLightType.mjLIGHT_IMAGE)
_UNLIT_AMBIENT = 0.3  # MuJoCo's glow for a scene without lights
_NO_CUTOFF = -2  # under every cosine


class LightTable(NamedTuple):
    """What MJX does not hold about lights. Rows are the model's L lights, those with shadow maps first."""

    light: np.ndarray  # (L,) ids
    body: np.ndarray  # (L,) the body that carries it
    target: np.ndarray  # (L,) the body that it aims at, or -1
    mode: np.ndarray  # (L,) mjtCamLight
    headlight: np.ndarray  # (3, 3): ambient, diffuse, specular
    shadow_clip: np.float32  # half the width of MuJoCo's own map for a directional light, in metres
    shadow_scale: np.float32  # the fraction of a spot light's cone that has shadows


def shadow_lights(model: mujoco.MjModel) -> np.ndarray:
    """Find (nlight,) which lights have shadows."""
    return model.light_castshadow.astype(bool) & np.isin(model.light_type, [_SPOT, _DIRECTIONAL])


def light_table(model: mujoco.MjModel) -> LightTable:
    order = np.argsort(~shadow_lights(model), kind="stable").astype(np.int32)
    return LightTable(
        light=order,
        body=model.light_bodyid[order],
        target=model.light_targetbodyid[order],
        mode=model.light_mode[order],
        headlight=_headlight_colours(model),
        shadow_clip=np.float32(model.vis.map.shadowclip * model.stat.extent),
        shadow_scale=np.float32(model.vis.map.shadowscale),
    )


def _headlight_colours(model: mujoco.MjModel) -> np.ndarray:
    headlight = model.vis.headlight
    if headlight.active:
        return np.array([headlight.ambient, headlight.diffuse, headlight.specular], np.float32)
    colours = np.zeros((3, 3), np.float32)
    if not model.light_active.any():
        colours[0] = _UNLIT_AMBIENT
    return colours


def place_lights(table: LightTable, inputs: Inputs, camera: Camera, shadows_on_splats: bool) -> Lights:
    """Place the model's lights in one world, then the headlight."""
    fields = {
        name.removeprefix("light_"): value[table.light] for name, value in inputs.items() if name.startswith("light_")
    }
    position, direction = _poses(table, fields, inputs)
    is_spot = fields["type"] == _SPOT
    is_on = ((fields["active"] != 0) & (fields["type"] != _IMAGE))[:, None]
    cos_cutoff = jnp.where(is_spot, jnp.cos(jnp.radians(fields["cutoff"])), _NO_CUTOFF)
    ambient = _with_headlight(jnp.where(is_on, fields["ambient"], 0), table.headlight[0])
    diffuse = _with_headlight(jnp.where(is_on, fields["diffuse"], 0), table.headlight[1])
    specular = _with_headlight(jnp.where(is_on, fields["specular"], 0), table.headlight[2])
    return Lights(
        position=_with_headlight(position, camera.position),
        direction=_with_headlight(direction, camera.rotation[2]),
        ambient=ambient,
        diffuse=diffuse,
        specular=specular,
        attenuation=_with_headlight(fields["attenuation"], [1, 0, 0]),
        directional=_with_headlight(fields["type"] == _DIRECTIONAL, True),
        cos_cutoff=_with_headlight(cos_cutoff, _NO_CUTOFF),
        exponent=_with_headlight(jnp.where(is_spot, fields["exponent"], 0), 0),
        share=_shares(ambient + diffuse) if shadows_on_splats else jnp.zeros_like(ambient),
        shelter=jnp.zeros((len(ambient), SHELTER_PLANES, 4)),
    )


def _poses(table: LightTable, fields: Inputs, inputs: Inputs) -> tuple[jax.Array, jax.Array]:
    """Return positions and directions in the world, as mj_camlight finds them for each mode."""

    def in_mode(mode: mujoco.mjtCamLight) -> np.ndarray:
        return (table.mode == int(mode))[:, None]

    tracks_body = in_mode(Mode.mjCAMLIGHT_TRACK)
    tracks_com = in_mode(Mode.mjCAMLIGHT_TRACKCOM)
    targets_body = in_mode(Mode.mjCAMLIGHT_TARGETBODY)
    targets_com = in_mode(Mode.mjCAMLIGHT_TARGETBODYCOM)
    xpos = inputs["xpos"]
    com = inputs["subtree_com"]
    rotation = inputs["xmat"][table.body]

    position = xpos[table.body] + jnp.where(tracks_body, fields["pos0"], apply(rotation, fields["pos"]))
    position = jnp.where(tracks_com, com[table.body] + fields["poscom0"], position)

    direction = jnp.where(tracks_body | tracks_com, fields["dir0"], apply(rotation, fields["dir"]))
    target = jnp.where(targets_body, xpos[table.target], com[table.target])
    is_aimed = (targets_body | targets_com) & (table.target >= 0)[:, None]
    return position, normalize(jnp.where(is_aimed, target - position, direction))


def _with_headlight(rows: jax.Array, headlight: object) -> jax.Array:
    return jnp.concatenate([rows, jnp.asarray(headlight, rows.dtype)[None]])


def _shares(brightness: jax.Array) -> jax.Array:
    """Compute each light's share of all the light there is, which is what its shadow takes from a splat.

    A scan has its light baked in and no normals, so splats cannot be lit again.
    """
    total = sum(brightness)  # a row at a time, so that the order of the sum does not depend on the batch
    return brightness / jnp.maximum(total, 1e-6)[None]
