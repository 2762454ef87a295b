"""The `cpu` backend: every stage in one call to C++."""

import ctypes
import functools
import importlib.metadata
import math
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from render.scene import Scene
from render.settings import Settings
from render.view.types import Layer, View

_TARGET = "mjxsim_draw"


@functools.cache
def load() -> str:
    """Register the best kernel for this processor and return its name. Raises OSError if there is none."""
    name = os.environ.get("MJXSIM_ISA") or ("avx2" if _library("baseline").mjxsim_can_run_avx2() else "baseline")
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(_library(name).mjxsim_draw), platform="cpu")
    return name


def _library(name: str) -> ctypes.CDLL:
    # An editable install keeps what it built apart from the source.
    installed = [Path(str(d.locate_file("render/cpu"))) for d in importlib.metadata.distributions(name="mjxsim")]
    for folder in [Path(__file__).parent, *installed]:
        if (path := folder / f"lib{name}.so").is_file():
            return ctypes.CDLL(str(path))
    raise OSError(f"lib{name}.so was not built; install a C++17 compiler and reinstall mjxsim")


def draw(scene: Scene, view: View, behind: Any, settings: Settings) -> Layer:
    """Render one world from one camera."""
    size, quality = (settings.height, settings.width), settings.quality
    kinds = {"rgb": (3, "u1"), "color": (3, "f4"), "depth": (1, "f4"), "owner": (1, "i4"), "surface": (2, "f4")}
    results = [
        jax.ShapeDtypeStruct((*size, channels * (name in settings.outputs)), dtype)
        for name, (channels, dtype) in kinds.items()
    ]
    records = [_rows(_stacked(view.camera)), *map(_rows, view[1:6]), _rows(_stacked(view.sky))]
    # "expand_dims" hands the kernel one copy of the scene, however many worlds there are.
    images = jax.ffi.ffi_call(_TARGET, results, vmap_method="expand_dims")(
        *scene.meshes[:5],
        *scene.textures,
        *scene.cloud,
        *records,
        jnp.zeros((0, 0), jnp.float32) if behind is None else behind,
        **{k: np.int32(v) for k, v in dict(width=size[1], height=size[0], shadow_size=quality.shadow_size).items()},
        **{k: np.float32(getattr(quality, k)) for k in ("mesh_error", "shadow_error", "min_alpha", "stop")},
        radius_clip=np.float32(quality.radius_clip),
        fill=quality.fill,
    )
    wanted = {name: image for name, image in zip(kinds, images, strict=True) if name in settings.outputs}
    return Layer(**{k: v[..., 0] if v.shape[-1] == 1 else v for k, v in wanted.items()}, overflow=jnp.zeros((), bool))


def _stacked(record: Any) -> Any:
    return jax.tree.map(lambda field: field[None], record)


def _rows(record: Any) -> jax.Array:
    return jnp.concatenate([field.reshape(len(field), math.prod(field.shape[1:])) for field in record], 1)
