"""Stage: colour the visible triangles as MuJoCo's classic renderer does, with Blinn-Phong at their corners."""

from typing import Any

import jax
import jax.numpy as jnp

from render.backends.xla.meshlets import relative_pose
from render.backends.xla.rasterize import Surface
from render.backends.xla.shadows import Shadow, lit
from render.backends.xla.texture import sample
from render.backends.xla.tiles import Grid
from render.maths.rotations import apply, dot, normalize
from render.scene import Scene
from render.scene.clusters import CLUSTER
from render.view.types import CUBE, EXPLICIT, OPAQUE, Camera, Lights, Parts, View


def rays(camera: Camera, grid: Grid, right: float = 0.0, down: float = 0.0) -> jax.Array:
    """(H, W, 3) directions with z = 1 through the pixel centres, or places that many pixels from them."""
    x, y = grid.pixels()
    u, v = (x + right - camera.centre[0]) / camera.focal[0], (y + down - camera.centre[1]) / camera.focal[1]
    return jnp.stack([u, v, jnp.ones_like(u)], -1)


def shade(scene: Scene, view: View, surface: Surface, shadows: list[Shadow], grid: Grid) -> jax.Array:
    """(H, W, 3), black where there is no triangle. Arrays of corners are (H, W, 3 corners, ...)."""
    if len(scene.meshes.slots) == 0:
        return jnp.zeros((grid.height, grid.width, 3), jnp.float32)
    camera, hit = view.camera, surface.w > 0
    rotation, origin = relative_pose(camera, view.parts.rotation, view.parts.position)
    part = jax.tree.map(lambda f: f[surface.part][:, :, None], view.parts._replace(rotation=rotation, position=origin))
    meshlet, place = jnp.divmod(surface.triangle, CLUSTER)
    local = scene.meshes.corners[meshlet, :, place].reshape(*hit.shape, 3, 3)
    attributes = scene.meshes.attributes[surface.triangle]
    # Barriers keep XLA from working a corner out again for each term that uses it.
    position, normal = jax.lax.optimization_barrier(
        (
            apply(part.rotation, local * part.scale) + part.position,
            normalize(apply(part.rotation, attributes[..., :9].reshape(local.shape) / part.scale)),
        )
    )
    after = jnp.roll(position, -1, 2)
    opposite = jnp.cross(after, jnp.roll(position, -2, 2) - after)

    def weights_at(right: float, down: float) -> Any:
        areas = dot(opposite, rays(camera, grid, right, down)[:, :, None])
        total = jnp.where(hit[..., None], jnp.minimum(areas.sum(2, keepdims=True), -1e-18), 1)
        return (areas / total)[..., None]

    weights = jax.lax.optimization_barrier(jnp.clip(weights_at(0, 0), 0, 1))
    lights = view.lights._replace(
        position=apply(camera.rotation, view.lights.position - camera.position[None]),
        direction=apply(camera.rotation, view.lights.direction),
    )
    reflected = jax.lax.map(lambda light: _reflect(light, part, position, normal), lights)

    # MuJoCo draws one pass for the lights without shadows and adds one for each other light, clamping each.
    opaque = part.rgba[..., 3:] >= OPAQUE
    base = part.rgba[..., :3] * part.emission[..., None] + reflected[len(shadows) :].sum(0)
    color = (jnp.clip(base + ~opaque * reflected[: len(shadows)].sum(0), 0, 1) * weights).sum(2)
    point, flat = rays(camera, grid) / jnp.where(hit, surface.w, 1)[..., None], normalize(opposite.sum(2))
    for shadow, corners in zip(shadows, reflected, strict=False):
        color += (opaque * jnp.clip(corners, 0, 1) * weights).sum(2) * lit(shadow, camera, point, flat)[..., None]

    if len(scene.textures.mips):
        uv = _texture_coordinates(part, local, attributes)
        coordinates = [(uv * weights_at(*offset)).sum(2) for offset in ((0, 0), (1, 0), (0, 1))]
        color *= sample(scene.textures, part.texture[..., 0], part.mapping[..., 0] == CUBE, *coordinates)
    return jnp.where(hit[..., None], jnp.clip(color, 0, 1), 0)


def _reflect(light: Lights, part: Parts, position: Any, normal: Any) -> jax.Array:
    light = jax.tree.map(lambda field: field[None, None, None], light)
    offset = light.position - position
    square = jnp.maximum(dot(offset, offset), 1e-12)
    to_light = jnp.where(light.directional[..., None] > 0, -light.direction, normalize(offset))
    along = -dot(to_light, light.direction)
    falloff = dot(light.attenuation, jnp.stack([jnp.ones_like(square), jnp.sqrt(square), square], -1))
    spot = (along >= light.cos_cutoff) * _power(along, light.exponent) / jnp.maximum(falloff, 1e-12)

    facing = dot(normal, to_light)
    highlight = _power(dot(normal, normalize(to_light - normalize(position))), part.shininess)
    color = part.rgba[..., :3] * (light.ambient + light.diffuse * jnp.maximum(facing, 0)[..., None])
    color += light.specular * ((facing > 0) * highlight * part.specular)[..., None]
    return color * jnp.where(light.directional > 0, 1, spot)[..., None]


def _power(base: Any, exponent: Any) -> jax.Array:
    return jnp.exp(jnp.log(jnp.maximum(base, 1e-18)) * exponent)


def _texture_coordinates(part: Parts, local: Any, attributes: Any) -> jax.Array:
    explicit = jnp.pad(attributes[..., 9:].reshape(*local.shape[:3], 2), [(0, 0)] * 3 + [(0, 1)])
    source = jnp.where(part.mapping[..., None] == EXPLICIT, explicit, local)
    return source * part.texture_scale + part.texture_offset[..., None]
