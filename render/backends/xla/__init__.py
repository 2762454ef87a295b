"""The `xla` backend: the tile rasterizer in plain JAX, which defines the picture.

`draw_one` lists the stages. Throughout them, `w` is an inverse depth in 1/m, and 0 means that nothing is there.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from render.backends.batching import over_worlds
from render.backends.protocol import Backend, BlendRows, Settings
from render.backends.xla.capacity import Capacities, capacities, scratch_bytes, usual_capacities
from render.backends.xla.composite import Background, composite
from render.backends.xla.folds import Fold, fold_at_once, fold_differentiably, fold_in_turns
from render.backends.xla.meshes.coverage import Coverage, find_coverage
from render.backends.xla.meshes.rasterize import rasterize
from render.backends.xla.meshes.shade import shade
from render.backends.xla.meshes.shadows import cast_shadows
from render.backends.xla.sky import add_sky
from render.backends.xla.splats.blend import Blended, blend, blend_elsewhere, no_splats
from render.backends.xla.splats.clusters import choose_clusters
from render.backends.xla.splats.project import project
from render.backends.xla.splats.sort import sort
from render.backends.xla.tiles import Grid, compact
from render.common import memory
from render.maths.chunks import in_chunks
from render.scene import Scene
from render.scene.cloud import Cloud
from render.scene.clusters import CLUSTER
from render.view.types import Layer, View

_MOST_SCRATCH = 4 << 30  # bytes; a larger chunk of worlds fills a device no better


class Schedule(NamedTuple):
    """How the work is laid out on the device. It does not change the picture, unless a capacity overflows."""

    room: Capacities
    fold_triangles: Fold
    fold_splats: Fold
    blend_rows: BlendRows | None = None  # another backend's, in place of `fold_splats`


def draw_one(scene: Scene, view: View, behind: jax.Array | None, settings: Settings, schedule: Schedule) -> Layer:
    """Render one world from one camera."""
    grid = Grid(settings.width, settings.height)
    quality = settings.quality
    room = schedule.room
    fold = schedule.fold_triangles
    offsets = quality.coverage_offsets
    antialiased = len(offsets) > 1

    surface = rasterize(
        scene.meshes, view.parts, view.camera, grid, quality.mesh_error, room.triangles, fold, behind, offsets=offsets
    )
    coverage = find_coverage(surface, offsets)
    shadows = cast_shadows(scene.meshes, view, quality, room.shadows, fold) if settings.has_color else []
    blank = no_splats(coverage.w, behind, coverage.open)
    blended, splat_overflows = _draw_splats(scene.cloud, view, blank, settings, schedule)
    shaded = jax.lax.map(
        lambda fragments: shade(scene, view, fragments, shadows, grid, antialiased), coverage.fragments
    )
    layer = composite(
        blended, surface, _background(scene, view, coverage, shaded, grid), shadows, view, grid, antialiased
    )

    overflows = [surface.overflow, *(shadow.overflow for shadow in shadows), *splat_overflows]
    images = {name: getattr(layer, name) for name in settings.outputs}
    return Layer(**images, overflow=jnp.stack(overflows).any())


def _background(scene: Scene, view: View, coverage: Coverage, shaded: jax.Array, grid: Grid) -> Background:
    """Compute the fragments' colours `shaded` (fragments, H, W, 4) as one, with the sky beyond and beside them."""
    shares = coverage.fragments.share[..., None]
    covered = shares.sum(0)
    mean = (shaded[..., :3] * shares).sum(0) / jnp.maximum(covered, 1e-6)
    alpha = shaded[0, ..., 3]
    if coverage.open is None:
        return Background(add_sky(scene.textures, view, mean, coverage.w, grid), jnp.zeros_like(mean), alpha)
    colors, depths = (jnp.stack([image, jnp.zeros_like(image)]) for image in (mean, coverage.w))
    triangles, sky = jax.vmap(lambda color, w: add_sky(scene.textures, view, color, w, grid))(colors, depths)
    return Background(triangles * covered, sky * coverage.open[..., None], alpha)


def _draw_splats(
    cloud: Cloud, view: View, blank: Blended, settings: Settings, schedule: Schedule
) -> tuple[Blended, list[jax.Array]]:
    """Draw the splats blended into `blank`, and whether each of their capacities overflowed."""
    if len(cloud.owners) == 0:
        return blank, []
    grid = Grid(settings.width, settings.height)
    room = schedule.room.splats  # (tile, splat) pairs; a splat usually makes two or more

    clusters = compact(choose_clusters(cloud, view, grid, settings.quality.dilation), room // 2 // CLUSTER + 1)
    splats = sort(project(cloud, clusters.indices, clusters.valid, view, grid, settings.quality))
    if schedule.blend_rows is not None:
        return blend_elsewhere(splats, blank, settings, schedule.blend_rows), [clusters.overflow]
    blended, too_many_pairs = blend(splats, blank, grid, settings.quality, room, schedule.fold_splats)
    return blended, [clusters.overflow, too_many_pairs]


def draw(scene: Scene, view: View, behind: jax.Array | None, settings: Settings) -> Layer:
    """Run `draw_one` on the schedule that suits the device. Under any vmaps, all the worlds are scheduled together."""
    draw_batch = _draw_in_turns if jax.default_backend() == "cpu" else _draw_in_chunks
    return over_worlds(functools.partial(draw_batch, settings=settings), scene, (view, behind))


def draw_differentiably(
    scene: Scene, view: View, behind: jax.Array | None, settings: Settings, blend_rows: BlendRows | None = None
) -> Layer:
    """Run `draw_one` on a schedule that reverse mode can follow."""
    schedule = Schedule(capacities(scene, settings), fold_in_turns, fold_differentiably, blend_rows)
    return draw_one(scene, view, behind, settings, schedule)


BACKEND = Backend(
    name="xla",
    platform=None,
    load=lambda: None,
    falls_back=False,
    draw=draw,
    gradients_from="xla",
    draw_differentiably=draw_differentiably,
)

Worlds = tuple[View, jax.Array | None]  # `view` and `behind`, with a leading worlds axis

# Traced once, however many vmaps a draw is under.
_draw_one = jax.jit(draw_one, static_argnames=("settings", "schedule"))


def _draw_in_turns(scene: Scene, worlds: Worlds, settings: Settings) -> Layer:
    """Draw one world at a time, for a CPU, so that its loops end as early as they can."""
    schedule = Schedule(capacities(scene, settings), fold_triangles=fold_in_turns, fold_splats=fold_in_turns)
    return jax.lax.map(lambda world: _draw_one(scene, *world, settings, schedule), worlds)


def _draw_in_chunks(scene: Scene, worlds: Worlds, settings: Settings) -> Layer:
    """Draw as many worlds at a time as the scratch memory holds, for an accelerator.

    Work follows capacities and not contents, so a chunk is drawn with the usual ones, and again only if it overflows.
    """
    usual = usual_capacities(scene, settings)
    full = capacities(scene, settings)

    def worlds_that_fit(room: Capacities) -> int:
        return max(1, _scratch_budget() // scratch_bytes(scene, settings, room))

    def draw_with(room: Capacities, some: Worlds) -> Layer:
        schedule = Schedule(room, fold_triangles=fold_at_once, fold_splats=fold_at_once)
        at_once = jax.vmap(lambda world: _draw_one(scene, *world, settings, schedule))
        return in_chunks(at_once, worlds_that_fit(room), some)

    def draw_chunk(chunk: Worlds) -> Layer:
        layers = draw_with(usual, chunk)
        if usual == full:
            return layers
        assert layers.overflow is not None
        return jax.lax.cond(layers.overflow.any(), lambda: draw_with(full, chunk), lambda: layers)

    return in_chunks(draw_chunk, worlds_that_fit(usual), worlds)


def _scratch_budget() -> int:
    on_device = memory.on_device()
    return min(on_device // 8, _MOST_SCRATCH) if on_device else _MOST_SCRATCH
