"""Capacities: how many (tile, primitive) pairs each stage has room for, and the memory that they take."""

from typing import NamedTuple

from render.backends.protocol import Settings
from render.backends.xla.tiles import TILE, Grid
from render.scene import Scene
from render.scene.clusters import CLUSTER


class Capacities(NamedTuple):
    triangles: int
    shadows: int
    splats: int


def capacities(scene: Scene, settings: Settings) -> Capacities:
    """Compute the user's capacity, or else enough for nearly any view."""
    if settings.capacity is not None:
        return Capacities(triangles=settings.capacity, shadows=settings.capacity, splats=settings.capacity)
    quality = settings.quality
    tiles = Grid(settings.width, settings.height).tiles
    shadow_tiles = Grid(quality.shadow_size, quality.shadow_size).tiles
    triangles = len(scene.meshes.slots) * CLUSTER
    casters = triangles
    splats = scene.cloud.rank.size
    if not quality.exact:  # with levels of detail, what is drawn follows the pixels more than the scan
        triangles = min(triangles, 65_536 + 2 * TILE**2 * tiles)
        casters = min(casters, TILE**2 * shadow_tiles // 2)
        splats = min(splats, 65_536 + 6 * TILE**2 * tiles + splats // 16)
    # Small primitives meet a few tiles each; large ones are few in any one tile.
    return Capacities(
        triangles=triangles + 128 * tiles,
        shadows=2 * casters + 64 * shadow_tiles,
        splats=3 * splats + 512 * tiles,
    )


def usual_capacities(scene: Scene, settings: Settings) -> Capacities:
    """Return enough for most views of a room, since levels of detail tie what is drawn to the pixels."""
    full = capacities(scene, settings)
    if settings.capacity is not None or settings.quality.exact:
        return full
    pixels = settings.width * settings.height
    return Capacities(
        triangles=min(full.triangles, 16_384 + pixels),
        shadows=min(full.shadows, settings.quality.shadow_size**2 // 4),
        splats=min(full.splats, 49_152 + 5 * pixels),
    )


def scratch_bytes(scene: Scene, settings: Settings, room: Capacities) -> int:
    """Compute a generous guess at what one world needs while it is drawn."""
    culled = len(scene.meshes.slots) + scene.cloud.rank.size // CLUSTER
    pixels = settings.width * settings.height
    return (
        64 * culled
        + (400 + 100 * (settings.quality.coverage_samples - 1)) * pixels
        + 40 * settings.quality.shadow_size**2
        + 160 * max(room)
    )
