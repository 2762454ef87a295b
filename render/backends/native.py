"""What the `cpu` and `gpu` backends share: their compiled libraries, and the arrays that their kernels exchange."""

import ctypes
import importlib.metadata
import math
import os
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp

from render.backends.protocol import Settings
from render.view.types import Layer, View

# The channels and type of each image, in the order of the kernels' results.
_IMAGES = {"rgb": (3, "u1"), "color": (3, "f4"), "depth": (1, "f4"), "owner": (1, "i4"), "surface": (2, "f4")}


def library(backend: str, name: str) -> ctypes.CDLL:
    """A library that was built at install. Raises OSError if it was not."""
    # An editable install keeps what it built apart from the source.
    installed = [Path(str(d.locate_file("render/backends"))) for d in importlib.metadata.distributions(name="mjxsim")]
    folders = [package / backend for package in (Path(__file__).parent, *installed)]
    if instrumented := os.environ.get("MJXSIM_LIBRARIES"):  # .ci/sanitize builds its own
        folders = [Path(instrumented)]
    for folder in folders:
        path = folder / f"lib{name}.so"
        if path.is_file():
            return ctypes.CDLL(str(path))
    raise OSError(f"lib{name}.so was not built; install a C++17 compiler and reinstall mjxsim")


def records(view: View, behind: jax.Array | None) -> list[jax.Array]:
    """One world's view as tables (rows, floats), with a struct to a row; then `behind`, which is empty if None."""
    camera, sky = jax.tree.map(lambda field: field[None], (view.camera, view.sky))
    tables = (camera, view.parts, view.lights, view.shadows, view.wide_shadows, view.sites, sky)
    return [*map(_rows, tables), jnp.zeros((0, 0), jnp.float32) if behind is None else behind]


def _rows(fields: Sequence[jax.Array]) -> jax.Array:
    return jnp.concatenate([field.reshape(len(field), math.prod(field.shape[1:])) for field in fields], 1)


def image_shapes(settings: Settings, batch: tuple[int, ...] = ()) -> list[jax.ShapeDtypeStruct]:
    """(*batch, height, width, channels) of every image. One that is not wanted has no rows."""
    shapes = []
    for name, (channels, dtype) in _IMAGES.items():
        rows = settings.height if name in settings.outputs else 0
        shapes.append(jax.ShapeDtypeStruct((*batch, rows, settings.width, channels), dtype))
    return shapes


def to_layer(settings: Settings, images: Sequence[jax.Array], overflow: jax.Array) -> Layer:
    """`images` have the shapes that `image_shapes` gives."""
    wanted = {name: image for name, image in zip(_IMAGES, images, strict=True) if name in settings.outputs}
    squeezed = {name: image[..., 0] if image.shape[-1] == 1 else image for name, image in wanted.items()}
    return Layer(**squeezed, overflow=overflow)
