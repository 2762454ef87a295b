"""Stage: shade the visible triangles as MuJoCo's classic renderer does, with Blinn-Phong at their corners."""

import jax
import jax.numpy as jnp
import numpy as np

from render.backends.xla.camera import PIXEL_AND_NEIGHBOURS, rays, relative_pose
from render.backends.xla.meshes.coverage import Fragments
from render.backends.xla.meshes.shadows import Shadow, lit
from render.backends.xla.texture import sample
from render.backends.xla.tiles import Grid
from render.maths.rotations import apply, dot, normalize
from render.scene import Scene
from render.scene.clusters import CLUSTER
from render.view.types import CUBE, EXPLICIT, OPAQUE, Lights, Parts, View

# The columns of Meshes.attributes.
_NORMALS = slice(None, 9)
_UVS = slice(9, None)
_NOTHING = np.array([[[0, 0, 0, 1]]], np.float32)


@jax.named_scope("shade")
def shade(
    scene: Scene, view: View, fragments: Fragments, shadows: list[Shadow], grid: Grid, antialiased: bool
) -> jax.Array:
    """Shade (H, W, 4) colours and alphas, opaque black with no triangle. Arrays of corners are (H, W, 3, ...)."""
    if len(scene.meshes.slots) == 0:
        return jnp.broadcast_to(_NOTHING, (grid.height, grid.width, 4))
    camera = view.camera
    hit = fragments.w > 0

    # Each pixel's triangle, in the camera's frame.
    rotation, origin = relative_pose(camera, view.parts.rotation, view.parts.position)
    parts = view.parts._replace(rotation=rotation, position=origin)
    part = jax.tree.map(lambda field: field[fragments.part][:, :, None], parts)
    meshlet, place = jnp.divmod(fragments.triangle, CLUSTER)
    local = scene.meshes.corners[meshlet, :, place].reshape(*hit.shape, 3, 3)
    attributes = scene.meshes.attributes[fragments.triangle]
    position = apply(part.rotation, local * part.scale) + part.position
    normal = normalize(apply(part.rotation, attributes[..., _NORMALS].reshape(local.shape) / part.scale))
    # Barriers keep XLA from working a corner out again for each term that uses it.
    position, normal = jax.lax.optimization_barrier((position, normal))

    # The normal of the plane through the camera and the edge opposite each corner.
    following = jnp.roll(position, -1, 2)
    opposite = jnp.cross(following, jnp.roll(position, -2, 2) - following)

    def barycentric(right: float, down: float) -> jax.Array:
        areas = dot(opposite, rays(camera, grid, fragments.right + right, fragments.down + down)[:, :, None])
        total = jnp.where(hit[..., None], jnp.minimum(areas.sum(2, keepdims=True), -1e-18), 1)
        return (areas / total)[..., None]

    weights = jax.lax.optimization_barrier(jnp.clip(barycentric(0, 0), 0, 1))
    lights = view.lights._replace(
        position=apply(camera.rotation, view.lights.position - camera.position[None]),
        direction=apply(camera.rotation, view.lights.direction),
    )
    reflected = jax.lax.map(lambda light: _blinn_phong(light, part, position, normal), lights)
    shadowed = reflected[: len(shadows)]
    unshadowed = reflected[len(shadows) :]

    # MuJoCo draws one pass for the lights without shadows and adds one for each other light, clamping each.
    # Transparent geoms take no shadows, so all their light is in the first pass.
    opaque = part.rgba[..., 3:] >= OPAQUE
    first_pass = part.rgba[..., :3] * part.emission[..., None] + unshadowed.sum(0)
    first_pass += jnp.where(opaque, 0, shadowed.sum(0))
    color = (jnp.clip(first_pass, 0, 1) * weights).sum(2)
    point = rays(camera, grid, fragments.right, fragments.down) / jnp.where(hit, fragments.w, 1)[..., None]
    face_normal = normalize(opposite.sum(2))
    for shadow, corners in zip(shadows, reflected, strict=False):
        own_pass = jnp.where(opaque, jnp.clip(corners, 0, 1), 0)
        color += (own_pass * weights).sum(2) * lit(shadow, camera, point, face_normal, antialiased)[..., None]

    alpha = part.rgba[:, :, 0, 3:]
    if len(scene.textures.mips):
        uv = _texture_coordinates(part, local, attributes)
        at, right, below = ((uv * barycentric(*offset)).sum(2) for offset in PIXEL_AND_NEIGHBOURS)
        texel = sample(scene.textures, part.texture[..., 0], part.mapping[..., 0] == CUBE, at, right, below)
        color *= texel[..., :3]
        alpha = jnp.where(alpha < OPAQUE, alpha * texel[..., 3:], alpha)  # MuJoCo blends only a transparent geom
    return jnp.where(hit[..., None], jnp.concatenate([jnp.clip(color, 0, 1), alpha], -1), _NOTHING)


def _blinn_phong(light: Lights, part: Parts, position: jax.Array, normal: jax.Array) -> jax.Array:
    """Compute the colour that one light gives each corner."""
    light = jax.tree.map(lambda field: field[None, None, None], light)
    offset = light.position - position
    to_light = jnp.where(light.directional[..., None] > 0, -light.direction, normalize(offset))

    distance_squared = jnp.maximum(dot(offset, offset), 1e-12)
    powers = jnp.stack([jnp.ones_like(distance_squared), jnp.sqrt(distance_squared), distance_squared], -1)
    cos_off_axis = -dot(to_light, light.direction)
    spot = jnp.where(cos_off_axis >= light.cos_cutoff, _power(cos_off_axis, light.exponent), 0)
    spot /= jnp.maximum(dot(light.attenuation, powers), 1e-12)

    facing = dot(normal, to_light)
    halfway = normalize(to_light - normalize(position))
    highlight = jnp.where(facing > 0, _power(dot(normal, halfway), part.shininess), 0)
    color = part.rgba[..., :3] * (light.ambient + light.diffuse * jnp.maximum(facing, 0)[..., None])
    color += light.specular * (highlight * part.specular)[..., None]
    return color * jnp.where(light.directional > 0, 1, spot)[..., None]


def _power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    return jnp.exp(jnp.log(jnp.maximum(base, 1e-18)) * exponent)


def _texture_coordinates(part: Parts, local: jax.Array, attributes: jax.Array) -> jax.Array:
    uv = attributes[..., _UVS].reshape(*local.shape[:3], 2)
    explicit = jnp.pad(uv, [(0, 0), (0, 0), (0, 0), (0, 1)])
    source = jnp.where(part.mapping[..., None] == EXPLICIT, explicit, local)
    return source * part.texture_scale + part.texture_offset[..., None]
