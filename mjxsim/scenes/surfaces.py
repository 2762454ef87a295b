"""Covering simple solids with flat splats, and baking light into them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import render
from render.maths import harmonics
from render.maths.rotations import dot, normalize

Paint = Callable[[np.ndarray], np.ndarray] | Sequence[float] | np.ndarray  # a colour, or points (N, 3) -> colours
_WIDTH = 0.74  # a splat's standard deviation, in units of the spacing


@dataclasses.dataclass
class Builder:
    """Collects splats surface by surface."""

    rng: np.random.Generator
    patches: list[tuple[np.ndarray, ...]] = dataclasses.field(default_factory=list)

    def __len__(self) -> int:
        return sum(len(patch[0]) for patch in self.patches)

    def add(
        self, points: Any, normals: Any, along: Any, size: Any, paint: Paint, gloss: float = 0.0, glow: float = 0.0
    ) -> None:
        """Splats at `points`, with standard deviations `size` along `along` and across it."""
        colour = paint(points) if callable(paint) else paint
        fields = zip((points, normals, along, size, colour, gloss, glow), (3, 3, 3, 2, 3, 1, 1), strict=True)
        self.patches.append(tuple(np.broadcast_to(field, (len(points), width)) for field, width in fields))

    def sheet(self, corner: Any, u: Any, v: Any, spacing: float, paint: Paint, **finish: float) -> None:
        """A rectangle with sides `u` and `v`, facing along u x v."""
        sides = np.array([u, v], float)
        lengths = np.linalg.norm(sides, axis=1)
        counts = np.maximum(np.round(lengths / spacing).astype(int), 1)
        cells = np.indices(counts).reshape(2, -1).T + 0.5
        points = corner + (cells + self.rng.uniform(-0.15, 0.15, cells.shape)) / counts @ sides
        self.add(points, normalize(np.cross(*sides)), sides[0], _WIDTH * lengths / counts, paint, **finish)

    def box(self, low: Any, high: Any, spacing: float, paint: Paint, top: float | None = None, **finish: float) -> None:
        """All six faces, the top one at its own spacing if that is given."""
        edges = np.diag(np.subtract(high, low))
        for axis in range(3):
            u, v = edges[(axis + 1) % 3], edges[(axis + 2) % 3]
            self.sheet(low + edges[axis], u, v, top if top and axis == 2 else spacing, paint, **finish)
            self.sheet(low, v, u, spacing * (3 if axis == 2 else 1), paint, **finish)

    def lathe(
        self, foot: Any, profile: Sequence[tuple[float, float]], spacing: float, paint: Paint, **finish: float
    ) -> None:
        """The surface swept by (radius, height) points about the vertical through `foot`."""
        for start, stop in zip(np.array(profile[:-1]), np.array(profile[1:]), strict=True):
            rings = max(round(np.linalg.norm(stop - start) / spacing), 1)
            for radius, height in start + (np.arange(rings)[:, None] + 0.5) / rings * (stop - start):
                count = max(round(2 * np.pi * radius / spacing), 3)
                angle = (np.arange(count) + self.rng.random()) * 2 * np.pi / count
                out, up = np.stack([np.cos(angle), np.sin(angle), 0 * angle], 1), np.array([0, 0, 1.0])
                normals = normalize(out * (stop - start)[1] - up * (stop - start)[0])
                self.add(
                    foot + radius * out + height * up, normals, np.cross(up, out), _WIDTH * spacing, paint, **finish
                )

    def bake(self, light: Any, openness: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> render.Splats:
        """Splats lit from the point `light`, and darkened where openness(points, normals) is under one."""
        points, normals, along, size, colour, gloss, glow = map(np.concatenate, zip(*self.patches, strict=True))
        to_light, across = normalize(light - points), normalize(np.cross(normals, along))
        facing = dot(normals, to_light)
        brightness = (0.76 + 0.1 * normals[:, 2] + 0.3 * np.maximum(facing, 0)) * openness(points, normals)
        colour = colour * (glow + (1 - glow) * brightness[:, None] * [1.03, 1.0, 0.95])
        # A soft highlight towards the light's mirror image fills every SH band.
        view = to_light - 2 * facing[:, None] * normals
        lobe = np.stack(harmonics.basis(view, 16), 1) * np.repeat([1.0, 0.8, 0.5, 0.25], [1, 3, 5, 7])
        sh = np.repeat(((gloss + 0.01) * (facing > 0)[:, None] * lobe)[..., None], 3, 2)
        sh[:, 0] += (colour - 0.5) / harmonics.C0
        frames = np.stack([np.cross(across, normals), across, normals], 2)
        fields = (
            points,
            Rotation.from_matrix(frames).as_quat()[:, [3, 0, 1, 2]],
            np.c_[size, 0.08 * size.min(1)],
            self.rng.uniform(0.85, 0.98, len(points)),
            sh,
        )
        return render.Splats(*(field.astype(np.float32) for field in fields))  # type: ignore[arg-type]


def noise(points: np.ndarray, scale: Any, seed: int = 0) -> np.ndarray:
    """(N, 1) smooth noise of unit spread, varying over about `scale` metres along each axis."""
    rng = np.random.default_rng(seed)
    waves = (points / scale) @ rng.normal(0, 3, (3, 8)) + rng.uniform(0, 2 * np.pi, 8)
    return np.sin(waves.astype(np.float32)).sum(1, keepdims=True) / 2
