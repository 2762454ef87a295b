"""Distorted and fisheye lenses: draw pinhole pictures that cover the lens's rays, then look each ray up."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from render.backends.xla.tiles import Grid
from render.maths.rotations import apply, compose, namespace
from render.view.types import Camera, Layer

# Rotations from the lens to pinholes that look forward, right, left, down, up and back.
_FACES = np.array(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[0, 0, -1], [0, 1, 0], [1, 0, 0]],
        [[0, 0, 1], [0, 1, 0], [-1, 0, 0]],
        [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
        [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
        [[-1, 0, 0], [0, 1, 0], [0, 0, -1]],
    ],
    np.float32,
)
_ONE_FACE = 0.45  # the cosine of the widest ray that one pinhole serves well


@dataclasses.dataclass(frozen=True)
class Lens:
    fisheye: bool
    coefficients: tuple[float, ...]  # OpenCV's, in its order
    faces: int = 1  # how many of _FACES are drawn
    width: int = 0  # of each
    height: int = 0

    def rays(self, u: Any, v: Any) -> tuple[Any, Any]:
        """Unit rays (..., 3) through distorted normalised points, and whether the lens has a ray there."""
        xp = namespace(u)
        if self.fisheye:
            radius = xp.sqrt(u * u + v * v + 1e-20)
            angle, valid = _invert(self._fisheye, radius, np.pi)
            return xp.stack([xp.sin(angle) * u / radius, xp.sin(angle) * v / radius, xp.cos(angle)], -1), valid
        # The tangential terms are small, so they are taken off in turns with solving for the radius.
        x, y, (p1, p2) = 0 * u, 0 * v, self.coefficients[2:4]
        for _ in range(5 if p1 or p2 else 1):
            r2 = x * x + y * y
            x, y = u - 2 * p1 * x * y - p2 * (r2 + 2 * x * x), v - p1 * (r2 + 2 * y * y) - 2 * p2 * x * y
            radius = xp.sqrt(x * x + y * y + 1e-20)
            tangent, valid = _invert(self._radial, radius, 8.0)
            x, y = x * tangent / radius, y * tangent / radius
        return xp.stack([x, y, 1 + 0 * x], -1) / xp.sqrt(x * x + y * y + 1)[..., None], valid

    def _fisheye(self, angle: Any) -> Any:
        (k1, k2, k3, k4), s = self.coefficients[:4], angle * angle
        return angle * (1 + s * (k1 + s * (k2 + s * (k3 + s * k4))))

    def _radial(self, r: Any) -> Any:
        (k1, k2, _, _, k3, k4, k5, k6), s = self.coefficients, r * r
        return r * (1 + s * (k1 + s * (k2 + s * k3))) / (1 + s * (k4 + s * (k5 + s * k6)))


def _invert(curve: Callable[[Any], Any], value: Any, limit: float) -> tuple[Any, Any]:
    """Where a lens's curve takes `value`, on the stretch before it first turns back."""
    xp, inputs = namespace(value), np.linspace(0, limit**0.5, 1024) ** 2
    with np.errstate(all="ignore"):
        outputs = curve(inputs)
    end = int(np.argmin(np.r_[np.diff(outputs) > 0, False])) + 1
    inputs, outputs = inputs[:end].astype(np.float32), outputs[:end].astype(np.float32)
    return xp.interp(value, outputs, inputs), value <= outputs[-1]


def plan(lens: Lens, focal: np.ndarray, centre: np.ndarray, width: int, height: int) -> Lens:
    """Choose pinholes that are at least as sharp as the lens is at its centre."""
    x, y = np.meshgrid(np.linspace(0, width, 65), np.linspace(0, height, 65))
    rays, valid = lens.rays((x - centre[0]) / focal[0], (y - centre[1]) / focal[1])
    rays = rays[valid] if valid.any() else _FACES[0, 2:]
    if rays[:, 2].min() > _ONE_FACE:
        span, faces = np.ptp(rays[:, :2] / rays[:, 2:], axis=0), 1
    else:
        span, faces = np.full(2, 2.0), 5 if rays[:, 2].min() > -0.4 else 6
    size = np.ceil(span * focal).astype(int) + 4
    return dataclasses.replace(lens, faces=faces, width=int(size[0]), height=int(size[1]))


def through_lens(lens: Lens, draw: Callable[[Camera], Layer], camera: Camera, width: int, height: int) -> Layer:
    """The picture through `lens`, where draw(pinhole) gives one of lens.width x lens.height."""
    x, y = Grid(width, height).pixels()
    rays, valid = lens.rays((x - camera.centre[0]) / camera.focal[0], (y - camera.centre[1]) / camera.focal[1])
    faces = jnp.asarray(_FACES[: lens.faces])
    face = apply(faces[:, None, None], rays[None])[..., 2].argmax(0)
    turned = apply(faces[face], rays)
    valid &= turned[..., 2] > 0.05
    forward = jnp.where(valid, turned[..., 2], 1)
    tangent = turned[..., :2] / forward[..., None]
    size = jnp.array([lens.width, lens.height], jnp.float32)

    def pinhole(index: Any) -> Camera:
        low, high = jnp.full(2, -1.0), jnp.full(2, 1.0)
        if lens.faces == 1:  # fitted in each world, since the field of view may be randomised
            low, high = (
                f(tangent, (0, 1), where=valid[..., None], initial=s) for f, s in ((jnp.min, 9), (jnp.max, -9))
            )
        focal = (size - 2) / jnp.maximum(high - low, 1e-6)
        return camera._replace(rotation=compose(faces[index], camera.rotation), focal=focal, centre=1 - low * focal)

    pinholes = jax.vmap(pinhole)(jnp.arange(lens.faces))
    layers = jax.vmap(draw)(pinholes)
    place = jnp.clip(tangent * pinholes.focal[face] + pinholes.centre[face] - 0.5, 0, size[None, None] - 1.001)
    corner, nearest = place.astype(jnp.int32), jnp.round(place).astype(jnp.int32)

    def pick(images: Any, at: Any, nothing: Any) -> Any:
        values = images[face, at[..., 1], at[..., 0]]
        return jnp.where(valid.reshape(values.shape[:2] + (1,) * (values.ndim - 2)), values, nothing)

    def mix(images: Any) -> Any:
        taps = [[pick(images, corner + jnp.array([[[dx, dy]]]), 0) for dx in range(2)] for dy in range(2)]
        upper, lower = (left + (right - left) * (place - corner)[..., :1] for left, right in taps)
        return upper + (lower - upper) * (place - corner)[..., 1:]

    return Layer(
        color=None if layers.color is None else mix(layers.color),
        depth=None if layers.depth is None else pick(layers.depth, nearest, 0) * rays[..., 2] / forward,
        owner=None if layers.owner is None else pick(layers.owner, nearest, -1),
        overflow=layers.overflow.any(),
    )
