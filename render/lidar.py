"""Lidar: ranges all round, read from depth pictures, so that it sees splats as well as geoms."""

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from render import options
from render.common.errors import UserError
from render.frame import Frame
from render.maths.arrays import Array
from render.maths.rotations import compose
from render.renderer import RangeRenderer, render_fields
from render.splats import Splats
from render.view.inputs import Look, in_float32

if TYPE_CHECKING:
    from mujoco import mjx

# The axes of pictures that look forward, left, back, right, up and down, in the camera's frame.
_TURNS = [[0, 0], [90, 0], [180, 0], [270, 0], [0, 90], [0, -90]]
_FACES = Rotation.from_euler("YX", _TURNS, degrees=True).as_matrix().round().astype(np.float32)
_SIDES_ONLY = 45.0  # degrees of elevation, up to which the first four serve
_BORDER = 1  # pixels around each, so that every beam's pixel has neighbours
_LEAST_FOCAL = 32.0  # pixels; in coarser pictures, splats swell
_LEAST_RANGE = 0.01  # metres
_MOST_BEAMS = 4096  # rings or columns
_MOST_SAMPLES = 4


@dataclasses.dataclass(frozen=True)
class _Beams:
    """Beams, and the pictures that cover them. Places on a picture are tangents: right, and down."""

    rings: int
    columns: int
    elevation: tuple[float, float]
    samples: int

    @property
    def directions(self) -> np.ndarray:
        lowest, highest = np.radians(self.elevation)
        of_rings = np.linspace(highest, lowest, self.rings) if self.rings > 1 else np.array([(lowest + highest) / 2])
        of_columns = 2 * np.pi * (np.arange(self.columns) - self.columns // 2) / self.columns
        azimuth, elevation = np.meshgrid(of_columns, of_rings)
        level = np.cos(elevation)
        return np.stack([level * np.sin(azimuth), np.sin(elevation), -level * np.cos(azimuth)], -1)

    @property
    def faces(self) -> np.ndarray:
        return _FACES[:4] if max(map(abs, self.elevation)) <= _SIDES_ONLY else _FACES

    @property
    def focal(self) -> np.ndarray:
        """(2,) in pixels."""
        across = max(self.samples * self.columns / (2 * np.pi), _LEAST_FOCAL)
        spread = np.radians(self.elevation[1] - self.elevation[0])
        down = self.samples * (self.rings - 1) / spread if spread else across
        return np.array([across, np.clip(down, across / 2, 4 * across)])

    def pixels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find each beam's face, its (x, y) in pixels from that face's axis, and its cosine with that axis."""
        local = np.einsum("rcd,fde->rcfe", self.directions, self.faces)
        face = local[..., 2].argmin(2)
        x, y, z = np.moveaxis(np.take_along_axis(local, face[..., None, None], 2)[:, :, 0], -1, 0)
        return face, np.stack([x / -z, y / z], -1) * self.focal, -z

    def window(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the top left corner (2,) of every face, in pixels from its axis, and its width and height."""
        places = self.pixels()[1].reshape(-1, 2)
        corner = places.min(0) - _BORDER - 0.5
        return corner, np.floor(places.max(0) - corner).astype(int) + 1 + _BORDER


@jax.tree_util.register_pytree_node_class
class Lidar(RangeRenderer):
    """Spinning range sensor, mounted where a camera is. It turns about that camera's y axis, which is its up.

    Call it as a `Renderer`. The frame's `depth` (rings, columns) holds the metres along each beam, and 0 where it hits
    nothing. Row 0 is the highest ring. Column `columns // 2` looks where the camera does, and later ones to its right.

    Args:
        model: The model that is sensed. Beams hit what is drawn, whether or not it collides.
        splats: Splats by the name of the site that carries them.
        camera: The name or id of the camera that gives the pose. Its lens does not matter.
        rings: The beams above each other, evenly spaced in angle.
        columns: The beams around, over 360 degrees.
        elevation: The lowest and the highest ring's degrees above the horizon. A single ring lies between them.
        samples: The pixels that are drawn for each beam, each way. More give sharper edges.
        backend: As for `Renderer`.
        lod: Likewise.
        capacity: Likewise.
        groups: Likewise.

    Raises:
        ValueError: An option is invalid, or names something that the model lacks.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        splats: Mapping[str, Splats] | None = None,
        camera: str | int = 0,
        *,
        rings: int = 16,
        columns: int = 360,
        elevation: Sequence[float] = (-15.0, 15.0),
        samples: int = 1,
        backend: str = "auto",
        lod: bool = True,
        capacity: int | None = None,
        groups: Sequence[int] | None = None,
    ) -> None:
        if not isinstance(model, mujoco.MjModel):
            raise UserError(f"a Lidar is built from a mujoco.MjModel, not {type(model).__name__}")
        self._beams = _Beams(
            rings=options.whole_number("rings", rings, _MOST_BEAMS),
            columns=options.whole_number("columns", columns, _MOST_BEAMS),
            elevation=_checked_elevation(elevation),
            samples=options.whole_number("samples", samples, _MOST_SAMPLES),
        )
        pinholes = copy.copy(model)
        pinholes.cam_projection = mujoco.mjtProjection.mjPROJ_PERSPECTIVE
        pinholes.cam_distortion = 0
        pinholes.cam_sensorsize = 1
        width, height = self._beams.window()[1].tolist()
        super().__init__(
            pinholes,
            splats,
            camera,
            width=width,
            height=height,
            outputs=["depth"],
            backend=backend,
            lod=lod,
            shadows=False,
            capacity=capacity,
            groups=groups,
            near=min(options.near_plane(model), _LEAST_RANGE),
        )

    @property
    def width(self) -> int:
        """Number of columns."""
        return self._beams.columns

    @property
    def height(self) -> int:
        """Number of rings."""
        return self._beams.rings

    @property
    def directions(self) -> np.ndarray:
        """(rings, columns, 3), each beam's unit vector in the camera's frame. Times the ranges, they give points."""
        return self._beams.directions.astype(np.float32)

    def intrinsics(self, model: "mujoco.MjModel | mjx.Model") -> NoReturn:
        """Refuse, since a lidar has none.

        Args:
            model: Ignored.
        """
        raise UserError("a Lidar has no camera matrix; use its `directions`")

    def _render(self, fields: dict[str, Array], look: Look) -> Frame:
        return _scan(self, fields, look)

    def __repr__(self) -> str:
        return f"Lidar(rings={self.height}, columns={self.width}, backend={self.backend!r})"

    def tree_flatten(self) -> tuple[Any, Any]:
        arrays, static = super().tree_flatten()
        return arrays, (static, self._beams)

    @classmethod
    def tree_unflatten(cls, static: Any, arrays: Any) -> "Lidar":
        lidar = super().tree_unflatten(static[0], arrays)
        lidar._beams = static[1]
        return lidar


@jax.jit
def _scan(lidar: Lidar, fields: dict[str, Array], look: Look) -> Frame:
    beams = lidar._beams
    corner, size = beams.window()
    inputs = in_float32(fields)
    # The sensor is one unit wide and high, so these are fractions of the picture.
    intrinsic = np.concatenate([beams.focal / size, 0.5 + corner / size])
    inputs["cam_intrinsic"] = jnp.broadcast_to(jnp.float32(intrinsic), inputs["cam_intrinsic"].shape)
    inputs["cam_sensorsize"] = jnp.ones_like(inputs["cam_sensorsize"])

    def draw_face(axes: jax.Array) -> Frame:
        return render_fields(lidar, inputs | {"cam_xmat": compose(inputs["cam_xmat"], axes)}, look)

    pictures = jax.vmap(draw_face)(jnp.asarray(beams.faces))
    face, place, cosine = beams.pixels()
    depth = _between_pixels(pictures.depth, face, place - corner)
    return Frame(depth=depth / jnp.float32(cosine), overflow=pictures.overflow.any())


def _between_pixels(depths: jax.Array, face: np.ndarray, place: np.ndarray) -> jax.Array:
    """Read the depth at exact places. Its inverse is linear on a plane, so each pixel's goes on along its slope."""
    pixel = np.floor(place).astype(int)
    offset = (place - pixel - 0.5).astype(np.float32)

    def inverse_depth(step: np.ndarray) -> jax.Array:
        depth = depths[face, pixel[..., 1] + step[1], pixel[..., 0] + step[0]]
        return jnp.where(depth > 0, 1 / jnp.where(depth > 0, depth, 1), 0)

    middle = inverse_depth(np.zeros(2, int))
    inverse = middle
    for axis, step in enumerate(np.eye(2, dtype=int)):
        ahead = inverse_depth(step) - middle
        behind = middle - inverse_depth(-step)
        # The gentler of the two, so that no beam lands in the air between an edge and what is behind it.
        slope = jnp.clip(ahead, jnp.minimum(behind, 0), jnp.maximum(behind, 0))
        inverse += slope * offset[..., axis]
    return jnp.where(inverse > 0, 1 / jnp.where(inverse > 0, inverse, 1), 0)


def _checked_elevation(elevation: Sequence[float]) -> tuple[float, float]:
    try:
        lowest, highest = map(float, elevation)
    except (TypeError, ValueError):
        lowest = highest = math.nan
    if not -90 <= lowest <= highest <= 90:
        raise UserError(f"elevation must be (lowest, highest) in degrees from -90 to 90, not {elevation!r}")
    return lowest, highest
