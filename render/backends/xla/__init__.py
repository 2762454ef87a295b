"""The `xla` backend: the tile rasterizer in plain JAX, which defines the picture."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from render.backends.batching import over_worlds
from render.backends.protocol import Settings
from render.backends.xla.blend import blend, clear
from render.backends.xla.capacity import Capacities, capacities, scratch_bytes, usual_capacities
from render.backends.xla.clusters import choose_clusters
from render.backends.xla.composite import composite
from render.backends.xla.folds import Fold, fold_at_once, fold_differentiably, fold_in_turns
from render.backends.xla.project import project, sort
from render.backends.xla.rasterize import rasterize
from render.backends.xla.shade import shade
from render.backends.xla.shadows import cast_shadows
from render.backends.xla.sky import add_sky
from render.backends.xla.tiles import Grid, compact
from render.scene import Scene
from render.scene.clusters import CLUSTER
from render.support import memory
from render.support.chunks import in_chunks
from render.view.types import Layer, View

_MOST_SCRATCH = 4 << 30  # bytes

Worlds = tuple[View, jax.Array | None]  # views, and the inverse depths that triangles must lie behind


def draw_one(
    scene: Scene, view: View, behind: Any, settings: Settings, room: Capacities, fold: Fold, fold_splats: Fold
) -> Layer:
    """Render one world from one camera. The folds run the per-tile loops over triangles, and over splats."""
    grid, quality = Grid(settings.width, settings.height), settings.quality
    coloured = bool(settings.outputs & {"rgb", "color"})
    with jax.named_scope("rasterize"):
        surface = rasterize(
            scene.meshes, view.parts, view.camera, grid, quality.mesh_error, room.triangles, fold, behind
        )
    with jax.named_scope("shadows"):
        shadows = cast_shadows(scene.meshes, view, quality, room.shadows, fold) if coloured else []
    veil = clear(surface.w, True if behind is None else behind > 0)
    overflows = [surface.overflow, *(shadow.overflow for shadow in shadows)]
    if len(scene.cloud.owners):
        with jax.named_scope("project"):
            clusters, real, too_many = compact(
                choose_clusters(scene.cloud, view, grid), room.splats // 2 // CLUSTER + 1
            )
            splats = sort(project(scene.cloud, clusters, real, view, grid, quality))
        with jax.named_scope("blend"):
            veil, too_large = blend(splats, veil, grid, quality, room.splats, fold_splats)
        overflows += [too_many, too_large]
    with jax.named_scope("shade"):
        shaded = add_sky(scene.textures, view, shade(scene, view, surface, shadows, grid), surface.w, grid)
        layer = composite(veil, surface, shaded, shadows, view, grid)
    return Layer(**{name: getattr(layer, name) for name in settings.outputs}, overflow=jnp.stack(overflows).any())


def draw(scene: Scene, view: View, behind: Any, settings: Settings) -> Layer:
    draw_batch = _draw_in_turns if jax.default_backend() == "cpu" else _draw_in_chunks
    return over_worlds(functools.partial(draw_batch, settings=settings), scene, (view, behind))


def draw_differentiably(scene: Scene, view: View, behind: Any, settings: Settings) -> Layer:
    return draw_one(scene, view, behind, settings, capacities(scene, settings), fold_in_turns, fold_differentiably)


# Traced once, however many vmaps a draw is under.
_draw_one = jax.jit(draw_one, static_argnames=("settings", "room", "fold", "fold_splats"))


def _draw_in_turns(scene: Scene, worlds: Worlds, settings: Settings) -> Layer:
    """For a CPU: one world at a time, so that its loops end as early as they can."""
    room = capacities(scene, settings)
    return jax.lax.map(lambda world: _draw_one(scene, *world, settings, room, fold_in_turns, fold_in_turns), worlds)


def _draw_in_chunks(scene: Scene, worlds: Worlds, settings: Settings) -> Layer:
    """For an accelerator: as many worlds at a time as the scratch memory holds.

    Work follows capacities and not contents, so a chunk is drawn with the usual ones, and again only if it overflows.
    """
    usual = usual_capacities(scene, settings)
    full = capacities(scene, settings)

    def worlds_that_fit(room: Capacities) -> int:
        return max(1, _scratch_budget() // scratch_bytes(scene, settings, room))

    def draw_with(room: Capacities, some: Worlds) -> Layer:
        at_once = jax.vmap(lambda world: _draw_one(scene, *world, settings, room, fold_at_once, fold_at_once))
        return in_chunks(at_once, worlds_that_fit(room), some)

    def draw_chunk(chunk: Worlds) -> Layer:
        layers = draw_with(usual, chunk)
        if usual == full:
            return layers
        return jax.lax.cond(layers.overflow.any(), lambda: draw_with(full, chunk), lambda: layers)

    return in_chunks(draw_chunk, worlds_that_fit(usual), worlds)


def _scratch_budget() -> int:
    """An eighth of the device's memory, up to a size beyond which a chunk fills the device anyway."""
    return min((memory.on_device() or 8 * _MOST_SCRATCH) // 8, _MOST_SCRATCH)
