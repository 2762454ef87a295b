"""XLA call of the CUDA kernels: its operands, its scratch memory and the sizes of its launches."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from render.backends import native, records
from render.backends.batching import over_worlds
from render.backends.gpu.launcher import KERNELS, TARGET
from render.backends.protocol import Settings
from render.common import memory
from render.scene import Scene
from render.scene.clusters import CLUSTER
from render.view.types import Layer, View

_MOST_SCRATCH = 2 << 30  # bytes; a larger chunk of worlds fills a card no better
_MOST_WORLDS = 65_535  # in a chunk: CUDA's limit on a grid's second axis


class Scratch(NamedTuple):
    """Shapes, in 32-bit words, of one world's working memory. The fields are records.GPU_SCRATCH."""

    hits: tuple[int, ...]
    shaded: tuple[int, ...]
    maps: tuple[int, ...]
    drawn: tuple[int, ...]
    chosen: tuple[int, ...]
    cluster_marks: tuple[int, ...]
    span_marks: tuple[int, ...]
    marks: tuple[int, ...]
    ellipses: tuple[int, ...]
    caps: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return 4 * sum(map(math.prod, self))


def draw(scene: Scene, view: View, behind: jax.Array | None, settings: Settings) -> Layer:
    """Render one world from one camera. Under any vmaps, all the worlds go to one call."""
    shadow_maps = len(view.shadows.near) + len(view.wide_shadows.near) if settings.has_color else 0
    draw_batch = functools.partial(_draw_batch, settings=settings, shadow_maps=shadow_maps)
    world = native.in_order(records.WORLD_TABLES, native.world_arrays(view, behind))
    return over_worlds(draw_batch, scene, world)


def _draw_batch(scene: Scene, world_tables: list[jax.Array], settings: Settings, shadow_maps: int) -> Layer:
    worlds = len(world_tables[0])
    room = _room_for_clusters(scene, settings, shadow_maps, worlds)
    scratch = _scratch(scene, settings, shadow_maps, room)
    chunk = _chunk(worlds, scratch)
    result_shapes = [
        *native.image_shapes(settings, (worlds,)),
        jax.ShapeDtypeStruct((worlds,), jnp.int32),  # records.GPU_COUNT
        *(jax.ShapeDtypeStruct((chunk, *getattr(scratch, table.name)), jnp.int32) for table in records.GPU_SCRATCH),
    ]
    results = jax.ffi.ffi_call(TARGET, result_shapes)(
        *(table[None] for table in _scene_tables(scene)),
        *world_tables,
        launches=_launches(settings, shadow_maps, chunk),
        settings=native.pack_settings(settings),
        worlds=np.int32(worlds),
        chunk=np.int32(chunk),
        scratch=np.int32(len(scratch)),
    )
    *images, clusters_in_view = results[: -len(scratch)]
    return native.to_layer(settings, images, overflow=clusters_in_view > room)


def _scene_tables(scene: Scene) -> list[jax.Array]:
    """Return the scene's arrays, with each records.RANGE of meshlets extended to a records.LEVEL."""
    ranges = scene.meshes.levels
    counts = ranges[..., 1]
    first_slots = jnp.cumsum(counts.ravel()).reshape(counts.shape) - counts
    levels = jnp.concatenate([ranges, first_slots[..., None]], 2)
    return native.in_order(records.SCENE_TABLES, native.scene_arrays(scene) | {"levels": levels})


def _launches(settings: Settings, shadow_maps: int, chunk: int) -> np.ndarray:
    """List for each launch in turn the kernel's index, its blocks for each world, and the threads of a block."""
    targets = 1 + shadow_maps
    tiles = math.ceil(settings.width / records.TILE) * math.ceil(settings.height / records.TILE)
    spread = int(np.clip(2048 // chunk, 8, 256))  # so that a few worlds still fill the card
    sizes = {
        "choose_meshlets": (targets, 256),
        "rasterize": (targets * spread, 256),
        "shade": (math.ceil(settings.width * settings.height / 128), 128),
        "choose_clusters": (1, 512),
        "project": (spread, 256),
        "mark_spans": (1, 256),
        "draw_tile": (tiles, records.TILE * records.TILE),
    }
    if not settings.quality.exact:
        del sizes["mark_spans"]
    return np.array([(KERNELS.index(name), *size) for name, size in sizes.items()], np.int32).ravel()


def _scratch(scene: Scene, settings: Settings, shadow_maps: int, clusters: int) -> Scratch:
    pixels = settings.width * settings.height
    return Scratch(
        hits=(settings.quality.coverage_samples, pixels, 4),
        shaded=(pixels, 8),
        maps=(shadow_maps, settings.quality.shadow_size**2),
        drawn=(1 + shadow_maps, 1 + len(scene.meshes.slots)),
        chosen=(clusters,),
        cluster_marks=(clusters, 2),
        span_marks=(math.ceil(clusters / records.SPAN) if settings.quality.exact else 0, 2),
        marks=(clusters, CLUSTER, 2),
        ellipses=(clusters, CLUSTER, 16),
        caps=(clusters if settings.quality.caps_near else 0, CLUSTER, 4),
    )


def _room_for_clusters(scene: Scene, settings: Settings, shadow_maps: int, worlds: int) -> int:
    """Find how many clusters of splats one world may have in view."""
    every = len(scene.cloud.geometry)
    if settings.capacity is not None:
        return min(every, math.ceil(settings.capacity / CLUSTER))
    if settings.quality.exact or worlds * _scratch(scene, settings, shadow_maps, every).nbytes <= _scratch_budget():
        return every
    # With levels of detail, what is in view follows the pixels more than the scan.
    return min(every, 4096 + settings.width * settings.height // 8 + every // 16)


def _chunk(worlds: int, scratch: Scratch) -> int:
    """Return the worlds that are drawn at once, in chunks of like size."""
    most = int(np.clip(_scratch_budget() // scratch.nbytes, 1, _MOST_WORLDS))
    return math.ceil(worlds / math.ceil(worlds / most)) if worlds else 1


def _scratch_budget() -> int:
    on_card = memory.on_device()
    return min(on_card // 8, _MOST_SCRATCH) if on_card else _MOST_SCRATCH
