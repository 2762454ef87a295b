"""Pipeline around a backend, from one world's View to its Frame: lens, transparency, samples and colour."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from render.backends import BACKENDS, differentiable_draw, records
from render.backends.protocol import Quality, Settings
from render.frame import Frame, to_bytes
from render.pipeline.lens import Lens, through_lens
from render.pipeline.transparency import peel
from render.scene import Scene
from render.view.types import Camera, Layer, View

_SAMPLES_IN_TURNS = 4
_PIXELS_IN_TURNS = 512 * 512


@dataclasses.dataclass(frozen=True)
class Plan:
    """Static options of a renderer."""

    backend: str
    width: int
    height: int
    outputs: frozenset[str]
    samples: int
    quality: Quality
    capacity: int | None
    lens: Lens | None
    transparent: bool
    color_map: tuple[float, ...] | None  # the rows of an affine map (3, 4), from rendered colours to the camera's

    @property
    def takes_turns(self) -> bool:
        """Whether worlds are drawn one at a time, since their samples would take far more memory than their frames."""
        return self.samples >= _SAMPLES_IN_TURNS and self.width * self.height * self.samples**2 >= _PIXELS_IN_TURNS

    @property
    def frame_bytes(self) -> int:
        """Bytes of the pictures that are held for each world."""
        if self.takes_turns:
            pixels = self.width * self.height
        elif self.lens is None:
            pixels = self.width * self.height * self.samples**2
        else:
            pixels = self.lens.faces * self.lens.width * self.lens.height
        images = [image for image in records.IMAGES if image.name in self.layer_outputs]
        return pixels * sum(image.channels * np.dtype(image.dtype).itemsize for image in images)

    @property
    def layer_outputs(self) -> frozenset[str]:
        """Fields of Layer that the backend must draw."""
        processed = self.transparent or self.samples > 1 or self.lens is not None or self.color_map is not None
        sources = {"rgb": "color" if processed else "rgb", "color": "color", "depth": "depth", "segmentation": "owner"}
        fields = {sources[output] for output in self.outputs}
        if self.transparent:
            fields |= {"color", "surface"}
        return frozenset(fields)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def develop(plan: Plan, scene: Scene, view: View, objects: jax.Array) -> Frame:
    """Render one world's Frame.

    Args:
        plan: The renderer's static options.
        scene: What all worlds share.
        view: This world's camera, poses, materials and lights.
        objects: (owners + 1, 2) the segmentation value of each owner, and last of nothing.
    """
    develop_one = functools.partial(_develop, plan, differentiable=False)
    if plan.takes_turns:
        develop_one = jax.custom_batching.sequential_vmap(develop_one)
    return develop_one(scene, view, objects)


_Arrays = tuple[Scene, View, jax.Array]


@develop.defjvp
def _develop_jvp(plan: Plan, primals: _Arrays, tangents: _Arrays) -> tuple[Frame, Frame]:
    return jax.jvp(functools.partial(_develop, plan, differentiable=True), primals, tangents)


def _develop(plan: Plan, scene: Scene, view: View, objects: jax.Array, differentiable: bool) -> Frame:
    draw_pinhole = functools.partial(_draw_pinhole, plan, scene, view, differentiable=differentiable)
    camera = view.camera._replace(focal=view.camera.focal * plan.samples, centre=view.camera.centre * plan.samples)
    if plan.lens is None:
        layer = draw_pinhole(camera)
    else:
        layer = through_lens(plan.lens, draw_pinhole, camera, plan.width * plan.samples, plan.height * plan.samples)
    layer = _recolour(_downsample(layer, plan.samples), plan.color_map)
    return _to_frame(layer, plan.outputs, objects)


def _draw_pinhole(plan: Plan, scene: Scene, view: View, camera: Camera, differentiable: bool) -> Layer:
    backend = BACKENDS[plan.backend]
    draw = differentiable_draw(backend) if differentiable else backend.draw
    settings = Settings(
        width=plan.width * plan.samples if plan.lens is None else plan.lens.width,
        height=plan.height * plan.samples if plan.lens is None else plan.lens.height,
        quality=plan.quality,
        outputs=plan.layer_outputs,
        capacity=plan.capacity,
    )

    def draw_layer(behind: jax.Array | None) -> Layer:
        return draw(scene, view._replace(camera=camera), behind, settings)

    if plan.transparent:
        return peel(draw_layer, settings.height, settings.width, differentiable)
    return draw_layer(None)


def _downsample(layer: Layer, samples: int) -> Layer:
    """Average colours. Depths and owners would mean nothing once mixed, so they take the middle sample."""
    if samples == 1:
        return layer
    middle = slice(samples // 2, None, samples)
    depth, owner = jax.tree.map(lambda image: image[middle, middle], (layer.depth, layer.owner))
    color = layer.color
    if color is not None:
        rows = jnp.asarray(sum(color[i::samples] for i in range(samples)))
        color = jnp.asarray(sum(rows[:, i::samples] for i in range(samples))) / samples**2
    return layer._replace(color=color, depth=depth, owner=owner)


def _recolour(layer: Layer, color_map: tuple[float, ...] | None) -> Layer:
    if color_map is None or layer.color is None:
        return layer
    affine = np.array(color_map, np.float32).reshape(1, 1, 3, 4)
    return layer._replace(color=jnp.clip((affine[..., :3] * layer.color[:, :, None]).sum(3) + affine[..., 3], 0, 1))


def _to_frame(layer: Layer, outputs: frozenset[str], objects: jax.Array) -> Frame:
    rgb = layer.rgb
    if "rgb" in outputs and rgb is None:
        assert layer.color is not None
        rgb = to_bytes(layer.color)
    return Frame(
        rgb=rgb,
        color=layer.color if "color" in outputs else None,
        depth=layer.depth,
        segmentation=None if layer.owner is None else objects[layer.owner],
        overflow=layer.overflow,
    )
