"""Covering simple solids with flat splats, and baking light into them."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

import render
from render.maths import harmonics
from render.maths.rotations import dot, normalize

Vector = Sequence[float] | np.ndarray  # (3,), in metres
Paint = Callable[[np.ndarray], np.ndarray] | Sequence[float] | np.ndarray  # a colour, or points (N, 3) -> colours
_WIDTH = 0.74  # a splat's standard deviation, in units of the spacing
_UP = np.array([0, 0, 1.0])


class Patch(NamedTuple):
    """N flat splats, before they are lit."""

    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)
    along: np.ndarray  # (N, 3): the direction of each splat's first axis
    size: np.ndarray  # (N, 2): standard deviations along that and across it
    colour: np.ndarray  # (N, 3)
    gloss: np.ndarray  # (N, 1): the strength of the highlight
    glow: np.ndarray  # (N, 1): the share of the colour that light does not change


@dataclasses.dataclass
class Builder:
    """Collects splats surface by surface. `finish` is a Patch's `gloss` and `glow`."""

    rng: np.random.Generator
    patches: list[Patch] = dataclasses.field(default_factory=list)

    def __len__(self) -> int:
        return sum(len(patch.points) for patch in self.patches)

    def add(
        self,
        points: np.ndarray,
        normals: np.ndarray,
        along: np.ndarray,
        size: ArrayLike,
        paint: Paint,
        gloss: float = 0.0,
        glow: float = 0.0,
    ) -> None:
        """Add a Patch, any of whose fields may be given once for all its splats."""

        def each(values: ArrayLike, width: int) -> np.ndarray:
            return np.broadcast_to(values, (len(points), width))

        patch = Patch(
            points=points,
            normals=each(normals, 3),
            along=each(along, 3),
            size=each(size, 2),
            colour=each(paint(points) if callable(paint) else paint, 3),
            gloss=each(gloss, 1),
            glow=each(glow, 1),
        )
        self.patches.append(patch)

    def sheet(self, corner: Vector, u: Vector, v: Vector, spacing: float, paint: Paint, **finish: float) -> None:
        """Add a rectangle with sides `u` and `v`, facing along u x v."""
        sides = np.array([u, v], float)
        lengths = np.linalg.norm(sides, axis=1)
        counts = np.maximum(np.round(lengths / spacing).astype(int), 1)
        cells = np.indices(counts).reshape(2, -1).T + 0.5
        points = corner + (cells + self.rng.uniform(-0.15, 0.15, cells.shape)) / counts @ sides
        self.add(points, normalize(np.cross(*sides)), sides[0], _WIDTH * lengths / counts, paint, **finish)

    def box(
        self, low: Vector, high: Vector, spacing: float, paint: Paint, top: float | None = None, **finish: float
    ) -> None:
        """Add all six faces. The top one has the spacing `top`, if that is given, and the underside is coarse."""
        edges = np.diag(np.subtract(high, low))
        for axis in range(3):
            u = edges[(axis + 1) % 3]
            v = edges[(axis + 2) % 3]
            is_level = axis == 2
            self.sheet(low + edges[axis], u, v, top if top and is_level else spacing, paint, **finish)
            self.sheet(low, v, u, 3 * spacing if is_level else spacing, paint, **finish)

    def lathe(
        self, foot: Vector, profile: Sequence[tuple[float, float]], spacing: float, paint: Paint, **finish: float
    ) -> None:
        """Add the surface swept by (radius, height) points about the vertical through `foot`."""
        for start, stop in itertools.pairwise(np.array(profile)):
            segment = stop - start
            widening, rise = segment
            rings = max(round(np.linalg.norm(segment) / spacing), 1)
            for radius, height in start + (np.arange(rings)[:, None] + 0.5) / rings * segment:
                count = max(round(2 * np.pi * radius / spacing), 3)
                angle = (np.arange(count) + self.rng.random()) * 2 * np.pi / count
                outward = np.stack([np.cos(angle), np.sin(angle), np.zeros(count)], 1)
                points = foot + radius * outward + height * _UP
                normals = normalize(outward * rise - _UP * widening)
                self.add(points, normals, np.cross(_UP, outward), _WIDTH * spacing, paint, **finish)

    def bake(self, light: np.ndarray, openness: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> render.Splats:
        """Bake splats lit from the point `light`, and darkened where openness(points, normals) is under one."""
        points, normals, along, size, colour, gloss, glow = map(np.concatenate, zip(*self.patches, strict=True))
        to_light = normalize(light - points)
        facing = dot(normals, to_light)
        brightness = (0.76 + 0.1 * normals[:, 2] + 0.3 * np.maximum(facing, 0)) * openness(points, normals)
        colour = colour * (glow + (1 - glow) * brightness[:, None] * [1.03, 1.0, 0.95])

        # A soft highlight towards the light's mirror image fills every SH band.
        mirrored = to_light - 2 * facing[:, None] * normals
        lobe = np.stack(harmonics.basis(mirrored, 16), 1) * np.repeat([1.0, 0.8, 0.5, 0.25], [1, 3, 5, 7])
        highlight = np.where(facing[:, None] > 0, gloss + 0.01, 0) * lobe
        sh = np.repeat(highlight[..., None], 3, 2)
        sh[:, 0] += (colour - 0.5) / harmonics.C0

        across = normalize(np.cross(normals, along))
        frames = np.stack([np.cross(across, normals), across, normals], 2)
        return render.Splats(
            means=points.astype(np.float32),
            quats=Rotation.from_matrix(frames).as_quat(scalar_first=True).astype(np.float32),
            scales=np.c_[size, 0.08 * size.min(1)].astype(np.float32),
            opacities=self.rng.uniform(0.85, 0.98, len(points)).astype(np.float32),
            sh=sh.astype(np.float32),
        )


def noise(points: np.ndarray, scale: float | Sequence[float], seed: int = 0) -> np.ndarray:
    """Draw (N, 1) smooth noise of unit spread, varying over about `scale` metres along each axis."""
    rng = np.random.default_rng(seed)
    waves = (points / scale) @ rng.normal(0, 3, (3, 8)) + rng.uniform(0, 2 * np.pi, 8)
    return np.sin(waves.astype(np.float32)).sum(1, keepdims=True) / 2
