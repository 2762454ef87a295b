"""The `xla` backend: the tile rasterizer in plain JAX, which defines the picture."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from render import memory
from render.chunks import in_chunks
from render.scene import Scene
from render.scene.clusters import CLUSTER
from render.settings import Settings
from render.view.types import Layer, View
from render.xla.batching import over_worlds
from render.xla.blend import blend, clear
from render.xla.capacity import Capacities, capacities, scratch_bytes, usual_capacities
from render.xla.clusters import choose_clusters
from render.xla.composite import composite
from render.xla.folds import Loops, fold_at_once, fold_differentiably, fold_in_turns
from render.xla.project import project, sort
from render.xla.rasterize import rasterize
from render.xla.shade import shade
from render.xla.shadows import cast_shadows
from render.xla.sky import add_sky
from render.xla.tiles import Grid, compact

_MOST_SCRATCH = 4 << 30  # bytes


def draw_one(scene: Scene, view: View, behind: Any, settings: Settings, loops: Loops, room: Capacities) -> Layer:
    """Render one world from one camera."""
    grid, quality = Grid(settings.width, settings.height, loops.tile_width), settings.quality
    coloured = bool(settings.outputs & {"rgb", "color"})
    with jax.named_scope("rasterize"):
        surface = rasterize(
            scene.meshes, view.parts, view.camera, grid, quality.mesh_error, room.triangles, loops.triangles, behind
        )
    with jax.named_scope("shadows"):
        shadows = cast_shadows(scene.meshes, view, quality, room.shadows, loops) if coloured else []
    veil = clear(surface.w, True if behind is None else behind > 0)
    overflows = [surface.overflow, *(shadow.overflow for shadow in shadows)]
    if len(scene.cloud.owners):
        with jax.named_scope("project"):
            clusters, real, too_many = compact(
                choose_clusters(scene.cloud, view, grid), room.splats // 2 // CLUSTER + 1
            )
            splats = sort(project(scene.cloud, clusters, real, view, grid, quality))
        with jax.named_scope("blend"):
            veil, too_large = blend(splats, veil, grid, quality, room.splats, loops.splats)
        overflows += [too_many, too_large]
    with jax.named_scope("shade"):
        shaded = add_sky(scene.textures, view, shade(scene, view, surface, shadows, grid), surface.w, grid)
        layer = composite(veil, surface, shaded, shadows, view, grid)
    return Layer(**{name: getattr(layer, name) for name in settings.outputs}, overflow=jnp.stack(overflows).any())


def draw_differentiably(scene: Scene, view: View, behind: Any, settings: Settings) -> Layer:
    loops = Loops(fold_in_turns, fold_differentiably)
    return draw_one(scene, view, behind, settings, loops, capacities(scene, settings))


def draw_in_turns(scene: Scene, view: View, behind: Any, settings: Settings) -> Layer:
    """For a CPU: vmap takes one world at a time, so that its loops end as early as they can."""
    loops, room = Loops(fold_in_turns, fold_in_turns), capacities(scene, settings)
    one = jax.jit(functools.partial(draw_one, settings=settings, loops=loops, room=room))
    return over_worlds(one, lambda bind, worlds: jax.lax.map(lambda w: one(*bind(w)), worlds), scene, view, behind)


def draw_in_chunks(loops: Loops, scene: Scene, view: View, behind: Any, settings: Settings) -> Layer:
    """For an accelerator: vmap takes as many worlds at a time as the scratch memory holds.

    Work follows capacities and not contents, so a chunk is drawn with the usual ones, and again only if it overflows.
    """
    usual, full = usual_capacities(scene, settings), capacities(scene, settings)
    fits = {room: max(1, _scratch_budget() // scratch_bytes(scene, settings, room)) for room in (usual, full)}
    one = {room: jax.jit(functools.partial(draw_one, settings=settings, loops=loops, room=room)) for room in fits}

    def each(bind: Callable[[Any], Any], worlds: Any) -> Layer:
        def draw(room: Capacities, worlds: Any) -> Layer:
            return in_chunks(jax.vmap(lambda world: one[room](*bind(world))), fits[room], worlds)

        def chunk(worlds: Any) -> Layer:
            layers = draw(usual, worlds)
            return (
                layers
                if usual == full
                else jax.lax.cond(layers.overflow.any(), lambda: draw(full, worlds), lambda: layers)
            )

        return in_chunks(chunk, fits[usual], worlds)

    return over_worlds(one[full], each, scene, view, behind)


def draw(scene: Scene, view: View, behind: Any, settings: Settings) -> Layer:
    if jax.default_backend() == "cpu":
        return draw_in_turns(scene, view, behind, settings)
    return draw_in_chunks(Loops(fold_at_once, fold_at_once), scene, view, behind, settings)


def _scratch_budget() -> int:
    """An eighth of the device's memory, up to a size beyond which a chunk fills the device anyway."""
    return min((memory.on_device() or 8 * _MOST_SCRATCH) // 8, _MOST_SCRATCH)
