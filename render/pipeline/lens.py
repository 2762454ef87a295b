"""Distorted and fisheye lenses: draw pinhole pictures that cover the lens's rays, then look each ray up."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from render.backends.xla.texture import lerp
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
_FIVE_FACES = -0.4  # the same, for all the faces but the back
_LEAST_COSINE = 0.05  # of a ray with its face's axis; one that is further off is not drawn
_WIDEST_TANGENT = 8.0  # of a distorted pinhole's rays
_TANGENTIAL_ROUNDS = 5

Array = TypeVar("Array", np.ndarray, jax.Array)


@dataclasses.dataclass(frozen=True)
class Lens:
    """One of OpenCV's two distortion models, and the pinhole pictures that cover its rays."""

    fisheye: bool
    coefficients: tuple[float, ...]  # OpenCV's, in its order
    faces: int = 1  # how many of _FACES are drawn
    width: int = 0  # of each
    height: int = 0

    def rays(self, u: Array, v: Array) -> tuple[Array, Array]:
        """Compute unit rays (..., 3) through distorted normalised points, and whether the lens has a ray there."""
        return self._fisheye_rays(u, v) if self.fisheye else self._pinhole_rays(u, v)

    def _fisheye_rays(self, u: Array, v: Array) -> tuple[Array, Array]:
        xp = namespace(u)
        radius = xp.sqrt(u * u + v * v + 1e-20)
        angle, valid = _invert(self._fisheye_radius, radius, np.pi)
        return xp.stack([xp.sin(angle) * u / radius, xp.sin(angle) * v / radius, xp.cos(angle)], -1), valid

    def _pinhole_rays(self, u: Array, v: Array) -> tuple[Array, Array]:
        xp = namespace(u)
        p1, p2 = self.coefficients[2:4]
        x = 0 * u
        y = 0 * v
        # The tangential terms are small, so they are taken off in turns with solving for the radius.
        for _ in range(_TANGENTIAL_ROUNDS if p1 or p2 else 1):
            r2 = x * x + y * y
            radial_x = u - 2 * p1 * x * y - p2 * (r2 + 2 * x * x)
            radial_y = v - p1 * (r2 + 2 * y * y) - 2 * p2 * x * y
            radius = xp.sqrt(radial_x * radial_x + radial_y * radial_y + 1e-20)
            tangent, valid = _invert(self._pinhole_radius, radius, _WIDEST_TANGENT)
            x = radial_x * tangent / radius
            y = radial_y * tangent / radius
        return xp.stack([x, y, 1 + 0 * x], -1) / xp.sqrt(x * x + y * y + 1)[..., None], valid

    def _fisheye_radius(self, angle: np.ndarray) -> np.ndarray:
        k1, k2, k3, k4 = self.coefficients[:4]
        a2 = angle * angle
        return angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4))))

    def _pinhole_radius(self, r: np.ndarray) -> np.ndarray:
        k1, k2, _, _, k3, k4, k5, k6 = self.coefficients
        r2 = r * r
        return r * (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))


def _invert(curve: Callable[[np.ndarray], np.ndarray], value: Array, limit: float) -> tuple[Array, Array]:
    """Find where a lens's curve takes `value`, on the stretch before it first turns back, and whether it does."""
    inputs = np.linspace(0, limit**0.5, 1024) ** 2
    with np.errstate(all="ignore"):
        outputs = curve(inputs)
    rises = np.append(np.diff(outputs) > 0, False)
    end = int(np.argmin(rises)) + 1
    inputs = inputs[:end].astype(np.float32)
    outputs = outputs[:end].astype(np.float32)
    return namespace(value).interp(value, outputs, inputs), value <= outputs[-1]


def plan(lens: Lens, focal: np.ndarray, centre: np.ndarray, width: int, height: int) -> Lens:
    """Give `lens` pinholes that are at least as sharp as it is at its centre."""
    x, y = np.meshgrid(np.linspace(0, width, 65), np.linspace(0, height, 65))
    rays, valid = lens.rays((x - centre[0]) / focal[0], (y - centre[1]) / focal[1])
    rays = rays[valid] if valid.any() else np.array([[0, 0, 1]], np.float32)
    least_cosine = rays[:, 2].min()
    if least_cosine > _ONE_FACE:
        faces = 1
        span = np.ptp(rays[:, :2] / rays[:, 2:], axis=0)
    else:
        faces = 5 if least_cosine > _FIVE_FACES else 6
        span = np.full(2, 2.0)
    size = np.ceil(span * focal).astype(int) + 4
    return dataclasses.replace(lens, faces=faces, width=int(size[0]), height=int(size[1]))


def through_lens(lens: Lens, draw: Callable[[Camera], Layer], camera: Camera, width: int, height: int) -> Layer:
    """Draw the picture through `lens`, where draw(pinhole) gives one of lens.width x lens.height."""
    x, y = Grid(width, height).pixels()
    rays, valid = lens.rays((x - camera.centre[0]) / camera.focal[0], (y - camera.centre[1]) / camera.focal[1])
    faces = jnp.asarray(_FACES[: lens.faces])
    face = apply(faces[:, None, None], rays[None])[..., 2].argmax(0)
    in_face = apply(faces[face], rays)
    valid &= in_face[..., 2] > _LEAST_COSINE
    forward = jnp.where(valid, in_face[..., 2], 1)
    tangent = in_face[..., :2] / forward[..., None]
    size = jnp.array([lens.width, lens.height], jnp.float32)

    def pinhole(index: jax.Array) -> Camera:
        if lens.faces == 1:  # fitted in each world, since the field of view may be randomised
            low = jnp.min(tangent, (0, 1), where=valid[..., None], initial=9)
            high = jnp.max(tangent, (0, 1), where=valid[..., None], initial=-9)
        else:
            low = jnp.full(2, -1.0)
            high = jnp.full(2, 1.0)
        focal = (size - 2) / jnp.maximum(high - low, 1e-6)  # leaves a border of one pixel
        return camera._replace(rotation=compose(faces[index], camera.rotation), focal=focal, centre=1 - low * focal)

    pinholes = jax.vmap(pinhole)(jnp.arange(lens.faces))
    layers = jax.vmap(draw)(pinholes)
    place = jnp.clip(tangent * pinholes.focal[face] + pinholes.centre[face] - 0.5, 0, size[None, None] - 1.001)
    corner = place.astype(jnp.int32)
    nearest = jnp.round(place).astype(jnp.int32)

    def look_up(images: jax.Array, at: jax.Array, nothing: int) -> jax.Array:
        values = images[face, at[..., 1], at[..., 0]]
        return jnp.where(valid.reshape(values.shape[:2] + (1,) * (values.ndim - 2)), values, nothing)

    def bilinear(images: jax.Array) -> jax.Array:
        weight = place - corner
        taps = [[look_up(images, corner + jnp.array([[[dx, dy]]]), 0) for dx in range(2)] for dy in range(2)]
        upper, lower = (lerp(left, right, weight[..., :1]) for left, right in taps)
        return lerp(upper, lower, weight[..., 1:])

    return Layer(
        color=None if layers.color is None else bilinear(layers.color),
        depth=None if layers.depth is None else look_up(layers.depth, nearest, 0) * rays[..., 2] / forward,
        owner=None if layers.owner is None else look_up(layers.owner, nearest, -1),
        overflow=None if layers.overflow is None else layers.overflow.any(),
    )
