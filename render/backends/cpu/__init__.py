"""The `cpu` backend: every stage in one call to C++."""

import functools
import os

import jax
import jax.numpy as jnp
import numpy as np

from render.backends import native, records
from render.backends.protocol import Backend, Settings
from render.scene import Scene
from render.support.libraries import load_library
from render.view.types import Layer, View

_TARGET = "mjxsim_draw"
_FOLDER = "render/backends/cpu"


def instruction_sets() -> tuple[str, ...]:
    """The builds of the kernel that this processor can run, the fastest last."""
    count = load_library(_FOLDER, "baseline").mjxsim_runnable_libraries()
    return ("baseline", "avx2", "avx512")[:count]


@functools.cache
def load() -> str:
    """Register the best kernel for this processor and return its name. Raises OSError if there is none."""
    name = os.environ.get("MJXSIM_ISA") or instruction_sets()[-1]
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(load_library(_FOLDER, name).mjxsim_draw), platform="cpu")
    return name


def draw(scene: Scene, view: View, behind: jax.Array | None, settings: Settings) -> Layer:
    """Render one world from one camera."""
    quality = settings.quality
    arrays = native.scene_arrays(scene) | native.world_arrays(view, behind)
    # "expand_dims" hands the kernel one copy of the scene, however many worlds there are.
    images = jax.ffi.ffi_call(_TARGET, native.image_shapes(settings), vmap_method="expand_dims")(
        *native.in_order(records.CPU_INPUTS, arrays),
        width=np.int32(settings.width),
        height=np.int32(settings.height),
        shadow_size=np.int32(quality.shadow_size),
        mesh_error=np.float32(quality.mesh_error),
        shadow_error=np.float32(quality.shadow_error),
        min_alpha=np.float32(quality.min_alpha),
        stop=np.float32(quality.stop),
        radius_clip=np.float32(quality.radius_clip),
        fill=quality.fill,
        caps_near=quality.caps_near,
    )
    return native.to_layer(settings, images, overflow=jnp.zeros((), bool))


BACKEND = Backend(name="cpu", platform="cpu", load=load, falls_back=False, draw=draw, gradients_from=None)
