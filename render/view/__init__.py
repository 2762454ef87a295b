"""View: one world's (model, data, look) as a small pytree, the only per-world input that a backend sees.

inputs.py    picks the arrays that a picture depends on from a model and its data
markers.py   adds sites and tendons to those as further geoms
camera.py    parts.py    lights.py    shadows.py    sites.py    sky.py
             each make one field of the View, most with a table of what MJX does not hold
levels.py    limits each part's level of detail by its lighting and texture
shelter.py   finds where a scanned table stops shadows
types.py     declares the View
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from render.maths.arrays import Array
from render.scene.markers import Markers
from render.scene.parts import PartTable
from render.view.camera import Sensor, place_camera
from render.view.inputs import Inputs, Look, in_float32
from render.view.levels import coarsest_levels
from render.view.lights import LightTable, place_lights
from render.view.markers import with_markers
from render.view.parts import place_parts
from render.view.shadows import caster_boxes, casting_sides, shadow_cameras
from render.view.shelter import with_shelter
from render.view.sites import Site, place_sites
from render.view.sky import SkyTable, place_sky
from render.view.types import Camera, View


class Tables(NamedTuple):
    """Arrays that are taken from the MjModel once, when a Renderer is made."""

    camera: np.ndarray  # (): its index
    parts: PartTable
    is_cube: np.ndarray  # (textures,)
    defaults: dict[str, Array]  # inputs.OPTIONAL_FIELDS
    markers: Markers
    lights: LightTable
    sky: SkyTable
    terrain: np.ndarray  # (P,): parts too large to share a shadow map with the rest
    table: np.ndarray  # (4, 3) or (0, 3): the corners of a scanned table's top


@dataclasses.dataclass(frozen=True)
class Layout:
    """Static facts that decide the shapes of a View's arrays and the code that fills them."""

    sensor: Sensor
    sites: tuple[Site, ...]
    textured: bool
    shadow_maps: int  # fitted to every part but the terrain
    wide_shadow_maps: int  # fitted to the terrain too
    shadow_size: int  # texels a side
    shadows_on_splats: bool


def build_view(layout: Layout, tables: Tables, inputs: Inputs, look: Look) -> View:
    """Place the camera, parts, lights, shadow cameras, sites and sky of one world."""
    inputs = with_markers(tables.markers, in_float32(tables.defaults) | inputs)
    camera = place_camera(layout.sensor, tables.camera, inputs)
    parts = place_parts(tables.parts, jnp.asarray(tables.is_cube), inputs, camera.position, layout.textured)
    lights = place_lights(tables.lights, inputs, camera, layout.shadows_on_splats)
    parts = parts._replace(
        coarsest=coarsest_levels(tables.parts, parts, lights, camera),
        casts=casting_sides(tables.parts, parts, inputs, lights.position[: layout.shadow_maps], camera.near),
    )
    casters = caster_boxes(tables.parts, parts)

    def fit_shadows(casts: jax.Array, count: int) -> Camera:
        chosen = casters._replace(casts=casts)
        return shadow_cameras(tables.lights, inputs, lights, chosen, camera.near, count, layout.shadow_size)

    view = View(
        camera=camera,
        parts=parts,
        lights=with_shelter(lights, tables.table),
        shadows=fit_shadows(casters.casts & ~tables.terrain, layout.shadow_maps),
        wide_shadows=fit_shadows(casters.casts, layout.wide_shadow_maps),
        sites=place_sites(layout.sites, inputs, look),
        sky=place_sky(tables.sky, inputs, camera.position),
    )
    return jax.tree.map(lambda field: jnp.asarray(field, jnp.float32), view)
