"""The static options of one picture, as the backends take them."""

import dataclasses

from render.maths import constants


@dataclasses.dataclass(frozen=True)
class Quality:
    """Every approximation, in one place."""

    mesh_error: float  # pixels by which a coarser mesh may stray
    shadow_error: float  # the same, in shadow texels
    shadow_size: int  # texels a side
    min_alpha: float  # a splat ends where it is fainter than this
    stop: float  # a pixel ends when this much light, or less, still passes
    fill: bool  # whether the splat that ends a pixel takes the light that was left
    radius_clip: float = 0.0  # splats that reach no further than this many pixels are left out, as in gsplat

    @property
    def exact(self) -> bool:
        """Whether every splat and triangle is drawn, as with lod=False."""
        return self.mesh_error < 0


EXACT = Quality(-1.0, -1.0, 1024, constants.MIN_ALPHA, constants.STOP, fill=False)
FAST = Quality(0.1, 2.0, 256, 0.018, 0.08, fill=True)


def quality(lod: bool, side: int) -> Quality:
    """For a picture whose longer side has this many samples. Large ones would show a small shadow map's texels."""
    return dataclasses.replace(FAST, shadow_size=256 << (side > 320) + (side > 640)) if lod else EXACT


@dataclasses.dataclass(frozen=True)
class Settings:
    width: int
    height: int
    quality: Quality
    outputs: frozenset[str]  # fields of Layer
    capacity: int | None  # splats in view on gpu; (tile, primitive) pairs in each stage of xla
