"""The protocol of a render backend, and the static options that a backend takes."""

import dataclasses
from collections.abc import Callable
from typing import Protocol

import jax

from render.maths import constants
from render.scene import Scene
from render.view.types import Layer, View


@dataclasses.dataclass(frozen=True)
class Quality:
    """Every approximation that a backend makes."""

    mesh_error: float  # pixels by which a coarser mesh may stray
    shadow_error: float  # the same, in shadow texels
    shadow_size: int  # texels a side
    min_alpha: float  # a splat ends where it is fainter than this, and is made denser by as much as it loses
    stop: float  # a pixel ends when its transmittance falls to this
    fill: bool  # whether a pixel fades to opaque as it nears that end
    caps_near: bool  # whether splats near the lens paint only where their real extent reaches
    radius_clip: float = 0.0  # splats that reach no further than this many pixels are left out, as in gsplat

    @property
    def exact(self) -> bool:
        """Whether every splat and triangle is drawn, as with lod=False."""
        return self.mesh_error < 0


EXACT = Quality(
    mesh_error=-1.0,
    shadow_error=-1.0,
    shadow_size=1024,
    min_alpha=constants.MIN_ALPHA,
    stop=constants.STOP,
    fill=False,
    caps_near=False,
)
# Ending a pixel early changes it by `stop` at most, which is 34 dB even if that happens in every pixel.
FAST = Quality(mesh_error=0.1, shadow_error=2.0, shadow_size=256, min_alpha=0.018, stop=0.02, fill=True, caps_near=True)


def quality(lod: bool, side: int, antialiased: bool) -> Quality:
    """The quality of a picture whose longer side has `side` samples, and whose splats are all `antialiased` or not."""
    if not lod:
        return EXACT
    # A large picture would show a small shadow map's texels.
    shadow_size = 1024 if side > 640 else 512 if side > 320 else FAST.shadow_size
    # Other splats do not fade as they shrink, so hundreds stack in a pixel, and their faint edges make the picture.
    min_alpha = FAST.min_alpha if antialiased else constants.MIN_ALPHA
    # In a tiny picture, one pixel that changes sides at an outline is all the error that there is room for.
    mesh_error = FAST.mesh_error * min(side / 64, 1) ** 2
    return dataclasses.replace(FAST, shadow_size=shadow_size, min_alpha=min_alpha, mesh_error=mesh_error)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The static options of one pinhole picture."""

    width: int
    height: int
    quality: Quality
    outputs: frozenset[str]  # fields of Layer
    capacity: int | None  # splats in view on gpu; (tile, primitive) pairs in each stage of xla

    @property
    def has_color(self) -> bool:
        """Whether any output needs shading and shadows."""
        return "rgb" in self.outputs or "color" in self.outputs


class Draw(Protocol):
    def __call__(self, scene: Scene, view: View, behind: jax.Array | None, settings: Settings) -> Layer:
        """Render one world from one pinhole camera. It works under jit, scan and any number of vmaps.

        Args:
            scene: What all worlds share.
            view: This world's camera, poses, materials and lights.
            behind: None, or (H, W) inverse depths in 1/m. Only triangles beyond them are drawn, and nothing where 0.
            settings: The size, quality and outputs.
        """


@dataclasses.dataclass(frozen=True)
class Backend:
    """One implementation of the rasterizer. The pipeline and `choose` know nothing else about it.

    Attributes:
        name: What `Renderer(backend=...)` calls it.
        platform: The JAX platform on which "auto" picks it, if any.
        load: Makes `draw` ready. Raises OSError, or JAX's runtime error, if it cannot.
        falls_back: Whether a failure to load is only a warning even when the backend was asked for by name.
        draw: The forward pass.
        gradients_from: The backend whose `draw_differentiably` takes over under `jax.grad`; None for no gradients.
        draw_differentiably: A `draw` that JAX can differentiate, if the backend has one of its own.
    """

    name: str
    platform: str | None
    load: Callable[[], object]
    falls_back: bool
    draw: Draw
    gradients_from: str | None
    draw_differentiably: Draw | None = None
