"""The `cpu` backend: every stage in one call to C++."""

import jax
import jax.numpy as jnp

from render.backends import native, records
from render.backends.cpu import library
from render.backends.cpu.gradients import blend_rows
from render.backends.protocol import Backend, Settings
from render.scene import Scene
from render.view.types import Layer, View


def load() -> str:
    """Register the best kernel for this processor and return its name. Raises OSError if there is none."""
    return library.load().instruction_set


def draw(scene: Scene, view: View, behind: jax.Array | None, settings: Settings) -> Layer:
    """Render one world from one camera."""
    arrays = native.scene_arrays(scene) | native.world_arrays(view, behind)
    # "expand_dims" hands the kernel one copy of the scene, however many worlds there are.
    images = jax.ffi.ffi_call(library.DRAW, native.image_shapes(settings), vmap_method="expand_dims")(
        *native.in_order(records.CPU_INPUTS, arrays), settings=native.pack_settings(settings)
    )
    return native.to_layer(settings, images, overflow=jnp.zeros((), bool))


BACKEND = Backend(
    name="cpu", platform="cpu", load=load, falls_back=False, draw=draw, gradients_from="xla", blend_rows=blend_rows
)
