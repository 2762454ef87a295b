"""What the `cpu` and `gpu` backends share: packing arrays as records.py declares."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from render.backends import records
from render.backends.protocol import Settings
from render.scene import Scene
from render.view.types import Camera, Layer, Lights, Parts, Sites, Sky, View

Arrays = dict[str, jax.Array]  # by the name of a records.Table
_BOX_CELLS = 256  # on gpu a splat's box is four bytes, so a side of the picture has at most this many cells


def scene_arrays(scene: Scene) -> Arrays:
    """Pack the arrays of records.SCENE_TABLES."""
    return scene.meshes._asdict() | scene.textures._asdict() | scene.cloud._asdict()


def world_arrays(view: View, behind: jax.Array | None) -> Arrays:
    """Pack the arrays of records.WORLD_TABLES."""
    camera, sky = jax.tree.map(lambda field: field[None], (view.camera, view.sky))
    return {
        "camera": pack_rows(records.CAMERA, camera),
        "parts": pack_rows(records.PART, view.parts),
        "lights": pack_rows(records.LIGHT, view.lights),
        "shadows": pack_rows(records.CAMERA, view.shadows),
        "wide_shadows": pack_rows(records.CAMERA, view.wide_shadows),
        "sites": pack_rows(records.SITE, view.sites),
        "sky": pack_rows(records.SKY, sky),
        "behind": jnp.zeros((0, 0), jnp.float32) if behind is None else behind,
    }


def in_order(tables: Sequence[records.Table], arrays: Arrays) -> list[jax.Array]:
    return [arrays[table.name] for table in tables]


def pack_rows(struct: records.Struct, rows: Camera | Parts | Lights | Sites | Sky) -> jax.Array:
    """Pack (rows, words) floats, with one struct to a row."""
    count = len(rows[0])
    columns = [getattr(rows, field).reshape(count, struct.words_of(field)) for field in struct.fields]
    return jnp.concatenate(columns, 1)


def pack_settings(settings: Settings) -> np.ndarray:
    """Pack the int32 words of records.SETTINGS."""
    longer_side = max(settings.width, settings.height)
    least_cell = max(math.ceil(longer_side / _BOX_CELLS), records.TILE)  # pixels a side
    values: dict[str, object] = {
        "width": settings.width,
        "height": settings.height,
        "cell_bits": math.ceil(math.log2(least_cell)),
    }
    values |= dataclasses.asdict(settings.quality) | {"coverage_offsets": settings.quality.coverage_offsets}
    dtypes = {records.INT.name: np.int32, records.FLOAT.name: np.float32}
    members = records.SETTINGS.members.items()
    # An array that is short of its member is repeated.
    return np.concatenate(
        [np.resize(np.array(values[name], dtypes[kind.name]), kind.words).view(np.int32) for name, kind in members]
    )


def image_shapes(settings: Settings, batch: tuple[int, ...] = ()) -> list[jax.ShapeDtypeStruct]:
    """Return (*batch, height, width, channels) of every image. One that is not wanted has no rows."""
    shapes = []
    for image in records.IMAGES:
        rows = settings.height if image.name in settings.outputs else 0
        shapes.append(jax.ShapeDtypeStruct((*batch, rows, settings.width, image.channels), image.dtype))
    return shapes


def to_layer(settings: Settings, results: Sequence[jax.Array], overflow: jax.Array) -> Layer:
    """Return the wanted images among `results`, which have the shapes that `image_shapes` gives."""
    wanted = {}
    for image, pixels in zip(records.IMAGES, results, strict=True):
        if image.name in settings.outputs:
            wanted[image.name] = pixels[..., 0] if image.channels == 1 else pixels
    return Layer(**wanted, overflow=overflow)
