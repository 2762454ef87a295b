"""Where the lights are, and the cameras that draw their shadow maps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from render.maths import constants
from render.maths.rotations import apply, compose, normalize
from render.scene.parts import PartTable
from render.view.inputs import Inputs
from render.view.types import Camera, Lights, Parts

Mode, Kind = mujoco.mjtCamLight, mujoco.mjtLightType
# A directional light's camera stands this many map widths away. Nearer bends its rays; further rounds its depths.
_DISTANCE = 256.0


class LightTable(NamedTuple):
    """What MJX does not hold. Rows are the model's lights, those with shadow maps first."""

    light: Any
    body: Any
    target: Any
    mode: Any
    headlight: Any  # (3, 3): ambient, diffuse, specular
    shadow_clip: Any  # half the width of MuJoCo's own map for a directional light, in metres
    shadow_scale: Any  # the share of a spot light's cone that has shadows


def shadow_lights(model: mujoco.MjModel) -> np.ndarray:
    """(nlight,) which lights have shadows."""
    kinds = np.isin(model.light_type, [int(Kind.mjLIGHT_SPOT), int(Kind.mjLIGHT_DIRECTIONAL)])
    return model.light_castshadow.astype(bool) & kinds


def terrain(model: mujoco.MjModel, parts: PartTable) -> np.ndarray:
    """(P,) casters so much larger than the rest that one map for all would blur the others' shadows away."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    centres, radii = data.geom_xpos[parts.geom], model.geom_rbound[parts.geom] * (parts.casts > 0)
    moving = (model.body_weldid[model.geom_bodyid[parts.geom]] > 0) & (radii > 0)
    small = moving if moving.any() else (radii > 0) & (radii < radii.max(initial=0) / 16)
    if not small.any():
        return small
    return radii > 2 * (np.linalg.norm(np.ptp(centres[small], axis=0)) / 2 + radii[small].max())


def light_table(model: mujoco.MjModel) -> LightTable:
    order = np.argsort(~shadow_lights(model), kind="stable").astype(np.int32)
    head = model.vis.headlight
    headlight = np.array([head.ambient, head.diffuse, head.specular], np.float32) * bool(head.active)
    if not head.active and not model.light_active.any():
        headlight[0] = 0.3  # MuJoCo's glow for a scene without lights
    return LightTable(
        *(order, model.light_bodyid[order], model.light_targetbodyid[order], model.light_mode[order], headlight),
        np.float32(model.vis.map.shadowclip * model.stat.extent),
        np.float32(model.vis.map.shadowscale),
    )


def place_lights(table: LightTable, inputs: Inputs, camera: Camera, shadows_on_splats: bool) -> Lights:
    """The model's lights, then the headlight."""

    def field(name: str) -> Any:
        return inputs["light_" + name][table.light]

    def when(*modes: Any) -> Any:
        return jnp.isin(table.mode, np.array([int(mode) for mode in modes]))[:, None]

    xpos, xmat, com = inputs["xpos"], inputs["xmat"][table.body], inputs["subtree_com"]
    position = xpos[table.body] + jnp.where(when(Mode.mjCAMLIGHT_TRACK), field("pos0"), apply(xmat, field("pos")))
    position = jnp.where(when(Mode.mjCAMLIGHT_TRACKCOM), com[table.body] + field("poscom0"), position)
    direction = jnp.where(
        when(Mode.mjCAMLIGHT_TRACK, Mode.mjCAMLIGHT_TRACKCOM), field("dir0"), apply(xmat, field("dir"))
    )
    target = jnp.where(when(Mode.mjCAMLIGHT_TARGETBODY), xpos[table.target], com[table.target])
    aimed = when(Mode.mjCAMLIGHT_TARGETBODY, Mode.mjCAMLIGHT_TARGETBODYCOM) & (table.target >= 0)[:, None]
    direction = normalize(jnp.where(aimed, target - position, direction))

    kind = field("type")
    spot, on = kind == int(Kind.mjLIGHT_SPOT), (field("active") != 0) & (kind != int(Kind.mjLIGHT_IMAGE))

    def and_headlight(rows: Any, last: Any) -> Any:
        return jnp.concatenate([rows, jnp.asarray(last, rows.dtype)[None]])

    ambient, diffuse, specular = (
        and_headlight(field(name) * on[:, None], table.headlight[i])
        for i, name in enumerate(("ambient", "diffuse", "specular"))
    )
    # A scan has its light baked in and no normals, so a shadow takes this light's share of all the light there is.
    share = (ambient + diffuse) / jnp.maximum(sum(ambient + diffuse), 1e-6)[None] * shadows_on_splats
    return Lights(
        position=and_headlight(position, camera.position),
        direction=and_headlight(direction, camera.rotation[2]),
        ambient=ambient,
        diffuse=diffuse,
        specular=specular,
        attenuation=and_headlight(field("attenuation"), [1, 0, 0]),
        directional=and_headlight(kind == int(Kind.mjLIGHT_DIRECTIONAL), True),
        cos_cutoff=and_headlight(jnp.where(spot, jnp.cos(jnp.radians(field("cutoff"))), -2), -2),
        exponent=and_headlight(field("exponent") * spot, 0),
        share=share,
    )


def shadow_cameras(
    table: LightTable, inputs: Inputs, lights: Lights, shapes: PartTable, parts: Parts, near: Any, count: int, size: int
) -> Camera:
    """For each of the first `count` lights, a camera whose `size` texels just hold the parts that cast shadows."""
    parts = jax.lax.stop_gradient(parts)
    centres = parts.position + apply(parts.rotation, shapes.centre * parts.scale)
    casts = (parts.casts > 0) & jnp.isfinite(centres).all(1)

    def fit(position: Any, direction: Any, directional: Any, cutoff: Any, enabled: Any) -> Camera:
        helper = jnp.where(jnp.abs(direction[2]) < 0.9, jnp.array([0.0, 0, 1]), jnp.array([0.0, 1, 0]))
        right = normalize(jnp.cross(direction, helper))
        rotation = jnp.stack([right, jnp.cross(direction, right), direction])
        centre = apply(rotation, centres - position[None])
        half = apply(jnp.abs(compose(rotation, parts.rotation)), shapes.half * parts.scale)
        low, high = centre - half, centre + half
        seen = (casts & (high[:, 2] > near))[:, None]
        # Bounds are tangents for a spot light and metres for a directional one.
        depths = [jnp.where(directional, 1, jnp.maximum(z[:, 2:], near)) for z in (low, high)]
        cone = jnp.tan(jnp.radians(jnp.minimum(cutoff * table.shadow_scale, 80)))
        limit = jnp.where(directional, table.shadow_clip, cone)
        start = jnp.minimum(*(low[:, :2] / z for z in depths)).min(0, where=seen, initial=constants.HUGE)
        stop = jnp.maximum(*(high[:, :2] / z for z in depths)).max(0, where=seen, initial=-constants.HUGE)
        # Whole steps keep the texels still while parts move a little.
        step = limit / 128
        start = step * jnp.floor(jnp.clip(start / step - 0.5, -128, 127))
        width = jnp.maximum(step * jnp.ceil(jnp.clip(stop / step + 0.5, -127, 128)) - start, step)
        back = jnp.where(directional, _DISTANCE * width.max(), 0)
        middle = jnp.where(directional, start + width / 2, 0)
        return Camera(
            rotation=rotation,
            position=position + middle[0] * rotation[0] + middle[1] * rotation[1] - back * direction,
            focal=size / width * jnp.where(directional, back, 1),
            centre=size / width * (middle - start),
            near=jnp.where(enabled, back + near, constants.HUGE),
            far=jnp.float32(constants.HUGE),
        )

    rows = table.light[:count]
    enabled = (inputs["light_castshadow"][rows] != 0) & (inputs["light_active"][rows] != 0)
    placed = jax.lax.stop_gradient((lights.position[:count], lights.direction[:count], inputs["light_cutoff"][rows]))
    return jax.vmap(fit)(placed[0], placed[1], lights.directional[:count], placed[2], enabled)
