"""From one world's arrays to its Frame: the steps around a backend, which all backends share."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from render.backends import BACKENDS, xla
from render.backends.protocol import Quality, Settings
from render.frame import Frame, to_bytes
from render.pipeline.lens import Lens, through_lens
from render.pipeline.transparency import peel
from render.scene import Scene
from render.support.errors import UserError
from render.view.types import Camera, Layer, View


@dataclasses.dataclass(frozen=True)
class Plan:
    """The static options of a renderer."""

    backend: str
    width: int
    height: int
    outputs: frozenset[str]
    samples: int
    quality: Quality
    capacity: int | None
    lens: Lens | None
    transparent: bool

    @property
    def frame_bytes(self) -> int:
        """Of the pictures that a backend gives for one world."""
        pixels = self.width * self.height * self.samples**2
        pixels = pixels if self.lens is None else self.lens.faces * self.lens.width * self.lens.height
        return pixels * sum({"rgb": 3, "color": 12, "surface": 8}.get(name, 4) for name in _layer_outputs(self))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def develop(plan: Plan, scene: Scene, view: View, objects: Any) -> Frame:
    """`objects` (owners + 1, 2) is the segmentation value of each owner, and last of nothing."""
    return _develop(plan, scene, view, objects, differentiable=False)


@develop.defjvp
def _(plan: Plan, primals: Any, tangents: Any) -> Any:
    if plan.backend == "cpu":
        raise UserError('the cpu backend has no gradients; use Renderer(backend="xla")')
    return jax.jvp(functools.partial(_develop, plan, differentiable=True), primals, tangents)


def _develop(plan: Plan, scene: Scene, view: View, objects: Any, differentiable: bool) -> Frame:
    width, height = plan.width * plan.samples, plan.height * plan.samples
    size = (width, height) if plan.lens is None else (plan.lens.width, plan.lens.height)
    settings = Settings(*size, plan.quality, _layer_outputs(plan), plan.capacity)
    backend = xla.draw_differentiably if differentiable else BACKENDS[plan.backend]

    def pinhole(camera: Camera) -> Layer:
        def one_layer(behind: Any) -> Layer:
            return backend(scene, view._replace(camera=camera), behind, settings)

        return peel(one_layer, settings.height, settings.width, differentiable) if plan.transparent else one_layer(None)

    camera = view.camera._replace(focal=view.camera.focal * plan.samples, centre=view.camera.centre * plan.samples)
    layer = pinhole(camera) if plan.lens is None else through_lens(plan.lens, pinhole, camera, width, height)
    layer = _downsize(layer, plan.samples)
    makers = {
        "rgb": lambda: to_bytes(layer.color) if layer.rgb is None else layer.rgb,
        "color": lambda: layer.color,
        "depth": lambda: layer.depth,
        "segmentation": lambda: objects[layer.owner],
    }
    return Frame(**{name: makers[name]() for name in plan.outputs}, overflow=layer.overflow)


def _layer_outputs(plan: Plan) -> frozenset[str]:
    resampled = plan.transparent or plan.samples > 1 or plan.lens is not None
    names = {"rgb": "color" if resampled else "rgb", "color": "color", "depth": "depth", "segmentation": "owner"}
    return frozenset([names[output] for output in plan.outputs] + ["color", "surface"] * plan.transparent)


def _downsize(layer: Layer, samples: int) -> Layer:
    """Average colours. Depths and owners would mean nothing once mixed, so they take the middle sample."""
    if samples == 1:
        return layer
    middle = slice(samples // 2, None, samples)
    picked = jax.tree.map(lambda image: image[middle, middle], (layer.depth, layer.owner))
    color = layer.color
    if color is not None:
        rows = jnp.asarray(sum(color[i::samples] for i in range(samples)))
        color = sum(rows[:, i::samples] for i in range(samples)) / samples**2
    return layer._replace(color=color, depth=picked[0], owner=picked[1])
