"""How many (tile, primitive) pairs each stage has room for, and what that costs."""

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
    if settings.capacity is not None:
        return Capacities(*[settings.capacity] * 3)
    quality, tiles = settings.quality, Grid(settings.width, settings.height).tiles
    texel_tiles = Grid(quality.shadow_size, quality.shadow_size).tiles
    triangles, splats = len(scene.meshes.slots) * CLUSTER, scene.cloud.rank.size
    casters = triangles
    if not quality.exact:  # with levels of detail, what is drawn follows the pixels
        triangles, casters = min(triangles, 65_536 + 2 * TILE**2 * tiles), min(casters, TILE**2 * texel_tiles // 2)
        splats = min(splats, 65_536 + 6 * TILE**2 * tiles)
    # Small primitives meet a few tiles each; large ones are few in any one tile.
    return Capacities(triangles + 128 * tiles, 2 * casters + 64 * texel_tiles, 3 * splats + 512 * tiles)


def usual_capacities(scene: Scene, settings: Settings) -> Capacities:
    """Enough for most views of a room, since levels of detail tie what is drawn to the pixels."""
    full, pixels = capacities(scene, settings), settings.width * settings.height
    if settings.capacity is not None or settings.quality.exact:
        return full
    usual = (16_384 + pixels, settings.quality.shadow_size**2 // 4, 49_152 + 5 * pixels)
    return Capacities(*map(min, full, usual))


def scratch_bytes(scene: Scene, settings: Settings, room: Capacities) -> int:
    """A generous guess at what one world needs while it is drawn."""
    culled = len(scene.meshes.slots) + scene.cloud.rank.size // CLUSTER
    pixels = settings.width * settings.height
    return 64 * culled + 400 * pixels + 40 * settings.quality.shadow_size**2 + 160 * max(room)
