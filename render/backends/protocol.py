"""Protocol of a render backend, and the static options that a backend takes."""

import dataclasses
import math
from collections.abc import Callable
from typing import Protocol

import jax
import numpy as np

from render.maths import constants
from render.scene import Scene
from render.view.types import Layer, View

# By the number of samples. Each squared is -1 modulo that, so the grid is square.
_LATTICE_STRIDES = {1: 0, 5: 2, 13: 5}
MOST_COVERAGE_SAMPLES = max(_LATTICE_STRIDES)


@dataclasses.dataclass(frozen=True)
class Quality:
    """Every approximation that a backend makes."""

    mesh_error: float  # pixels by which a coarser mesh may stray
    shadow_error: float  # the same, in shadow texels
    shadow_size: int  # texels a side
    coverage_samples: int  # points in a pixel at which the nearest triangle is found: 1, 5 or 13
    dilation: float  # px^2 added to the variance of every splat on screen
    pixel_filter: float  # the part of that which stands for a pixel's area, and so dims a splat as it widens it
    min_alpha: float  # a splat ends where it is fainter than this, and is made denser by as much as it loses
    stop: float  # a pixel ends when its transmittance falls to this
    fill: bool  # whether a pixel fades to opaque as it nears that end
    caps_near: bool  # whether splats near the lens paint only where their real extent reaches
    radius_clip: float = 0.0  # splats that reach no further than this many pixels are left out, as in gsplat

    @property
    def exact(self) -> bool:
        """Whether every splat and triangle is drawn, as with lod=False."""
        return self.mesh_error < 0

    @property
    def coverage_offsets(self) -> np.ndarray:
        """(samples, 2) from a pixel's centre, which is the first. They lie on a turned grid, no two in a line."""
        count = self.coverage_samples
        steps = np.outer(np.arange(count), [1, _LATTICE_STRIDES[count]])
        return (((steps + count // 2) % count - count // 2) / count).astype(np.float32)


EXACT = Quality(
    mesh_error=-1.0,
    shadow_error=-1.0,
    shadow_size=1024,
    coverage_samples=1,
    dilation=constants.DILATION,
    pixel_filter=0.0,
    min_alpha=constants.MIN_ALPHA,
    stop=constants.STOP,
    fill=False,
    caps_near=False,
)
TRUE_SIDE = 1024  # the true picture is an exact one of at least this many pixels a side, averaged down
_PIXEL_VARIANCE = 0.1  # px^2; a little over a square's 1/12, or splats under a pixel would flicker


def true_samples(side: int) -> int:
    """Find how many pixels of the large frame, each way, make one of a true picture whose longer side is `side`."""
    return math.ceil(TRUE_SIDE / side)


def quality(lod: bool, side: int) -> Quality:
    """Choose the quality of a picture whose longer side has `side` samples. With `lod`, it aims at the true picture."""
    if not lod:
        return EXACT
    large_pixel = 1 / true_samples(side) ** 2  # its area, in pixels of this picture
    pixel_filter = _PIXEL_VARIANCE * (1 - large_pixel)
    return Quality(
        # In a tiny picture, one pixel that changes sides at an outline is all the error that there is room for.
        mesh_error=0.1 * min(side / 64, 1) ** 2,
        shadow_error=2.0,
        # A large picture would show a small shadow map's texels.
        shadow_size=1024 if side > 640 else 512 if side > 320 else 256,
        # The fewer the pixels, the more of them lie on an edge.
        coverage_samples=1 if side >= TRUE_SIDE else 5 if side > 96 else 13,
        dilation=constants.DILATION * large_pixel + pixel_filter,
        pixel_filter=pixel_filter,
        min_alpha=0.018,
        stop=0.02,  # which changes a pixel by as much at most: 34 dB, even if that happens in every pixel
        fill=True,
        caps_near=True,
    )


@dataclasses.dataclass(frozen=True)
class Settings:
    """Static options of one pinhole picture."""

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


class BlendRows(Protocol):
    def __call__(self, rows: jax.Array, start: jax.Array, settings: Settings) -> jax.Array:
        """Blend ellipses in order, with a gradient from the colour and the transmittance to `rows`.

        Args:
            rows: (N, 19) records.ELLIPSE_ROW. A row of zeros draws nothing.
            start: (2, H, W) each pixel's transmittance, 0 or 1, and the inverse depth that hides splats in it.
            settings: The size and quality.

        Returns:
            (6, H, W) red, green, blue, transmittance, weighted inverse depth and site.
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
        gradients_from: The backend whose `draw_differentiably` takes over under `jax.grad`.
        draw_differentiably: A `draw` that JAX can differentiate, if the backend has one of its own.
            It also takes `blend_rows`.
        blend_rows: A faster way for that to blend, if the backend has one.
    """

    name: str
    platform: str | None
    load: Callable[[], object]
    falls_back: bool
    draw: Draw
    gradients_from: str
    draw_differentiably: Callable[..., Layer] | None = None
    blend_rows: BlendRows | None = None
