"""The adapter from (model, data, look) to a View, the only per-world input that a backend sees."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from render.scene.parts import PartTable
from render.support.errors import UserError
from render.view.camera import Sensor, place_camera
from render.view.inputs import Inputs, Look
from render.view.lights import LightTable, place_lights, shadow_cameras
from render.view.parts import MaterialTable, place_parts
from render.view.sky import SkyTable, place_sky
from render.view.types import Camera, Sites, View


class Tables(NamedTuple):
    """The arrays that the adapter takes from the MjModel at load."""

    parts: PartTable
    materials: MaterialTable
    lights: LightTable
    sky: SkyTable
    terrain: Any  # (P,): parts too large to share a shadow map with the rest


@dataclasses.dataclass(frozen=True)
class Layout:
    """The static facts that the adapter needs."""

    sensor: Sensor
    sites: tuple[tuple[str, int], ...]  # name and id; -1 for "world"
    textured: bool
    shadow_maps: int
    wide_shadow_maps: int
    shadow_size: int
    shadows_on_splats: bool


def build_view(layout: Layout, tables: Tables, inputs: Inputs, look: Look) -> View:
    camera = place_camera(layout.sensor, inputs)
    parts = place_parts(tables.parts, tables.materials, inputs, camera.position, layout.textured)
    lights = place_lights(tables.lights, inputs, camera, layout.shadows_on_splats)

    def fitted(casts: Any, count: int) -> Camera:
        held = parts._replace(casts=casts)
        return shadow_cameras(tables.lights, inputs, lights, tables.parts, held, camera.near, count, layout.shadow_size)

    shadows = fitted(parts.casts * ~tables.terrain, layout.shadow_maps), fitted(parts.casts, layout.wide_shadow_maps)
    sites = _place_sites(layout.sites, inputs, look)
    view = View(camera, parts, lights, *shadows, sites, place_sky(tables.sky, inputs, camera.position))
    return jax.tree.map(lambda field: jnp.asarray(field, jnp.float32), view)


def _place_sites(sites: tuple[tuple[str, int], ...], inputs: Inputs, look: Look) -> Sites:
    names = [name for name, _ in sites]
    if unknown := sorted({*look.visible, *look.color} - {*names}):
        raise UserError(f"Look names the site {unknown[0]!r}, which has no splats; those with splats are {names}")

    def column(field: str, default: Any) -> Any:
        rows = [jnp.asarray(getattr(look, field).get(name, default), jnp.float32) for name in names]
        for name, row in zip(names, rows, strict=True):
            if row.shape != default.shape:
                raise UserError(f"Look.{field}[{name!r}] has shape {row.shape} in one world, expected {default.shape}")
        return jnp.stack(rows) if rows else jnp.zeros((0, *default.shape))

    ids = jnp.array([site for _, site in sites], int)
    return Sites(
        rotation=jnp.concatenate([inputs["site_xmat"], jnp.eye(3)[None]])[ids],
        position=jnp.concatenate([inputs["site_xpos"], jnp.zeros((1, 3))])[ids],
        visible=column("visible", jnp.ones(())),
        color=column("color", jnp.eye(3, 4)),
    )
