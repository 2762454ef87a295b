"""Renderer: it builds a scene once, and draws one world of it at each call."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from render import backends, options
from render.backends import protocol
from render.common.errors import UserError
from render.frame import Frame
from render.levels import pack_levels, pack_unfitted_levels
from render.maths.arrays import Array
from render.pipeline import Plan, develop
from render.scene import Scene
from render.scene.cloud import pack_originals
from render.scene.markers import MarkedModel, find_markers
from render.scene.meshes import build_meshes
from render.scene.parts import build_parts, geom_rgba
from render.scene.shared_clouds import shared_cloud
from render.scene.textures import build_textures
from render.splats import Splats, checked
from render.view import Layout, Tables, build_view
from render.view.camera import PINHOLE_FIELDS, pinhole
from render.view.inputs import Look, defaults, gather, in_float32
from render.view.lights import light_table, shadow_lights
from render.view.shadows import terrain
from render.view.shelter import NO_TABLE, find_table
from render.view.sites import Site
from render.view.sky import sky_table
from render.view.types import OPAQUE

if TYPE_CHECKING:
    from mujoco import mjx

# The two halves of a Renderer as a pytree.
_Arrays = tuple[Scene, Tables, jax.Array]
_Static = tuple[Plan, Layout, tuple[tuple[str, int], ...]]


@jax.tree_util.register_pytree_node_class
class Renderer:
    """Renderer of a model's geoms, and of Gaussian splats on its sites, from one camera.

    It is a pytree whose arrays all worlds share. Pass it to jitted functions as an argument: closing over it copies
    the scene into the compiled program. Renderers that are built one after another from the same splats share them too.

    Args:
        model: The model that is drawn. Its meshes and textures are read once, here.
        splats: Splats by the name of the site that carries them; "world" is the identity pose.
        camera: A camera's name or id.
        width: Of a frame, in pixels. `width * samples` may be up to 8192.
        height: Likewise.
        outputs: The fields of Frame to fill: any of "rgb", "color", "depth" and "segmentation".
        backend: "cpu", "gpu", "xla", or "auto" for the fastest that works.
        lod: Whether to draw what a large frame would be when averaged down, from levels of detail. False draws every
            splat and triangle at the pixels' centres, as gsplat and OpenGL do.
        shadows: True, False, or "meshes" for shadows that fall on meshes but not on splats.
        samples: Supersampling, from 1 to 64: each pixel's colour is the mean of samples x samples points.
        crop: (x, y, w, h), the part of the sensor that is shown, in its pixels from the top left. The camera needs
            a `resolution`.
        capacity: Room for splats in view on "gpu", and for (tile, primitive) pairs in each stage of "xla". It is
            estimated by default. Raise it if frames overflow, which on "cpu" they never do.
        markers: Whether to draw visible sites and spatial tendons too, as MuJoCo's viewer does.
        groups: The geom groups to draw, from 0 to 5. By default those of the camera's `<numeric name="NAME:groups">`,
            or else 0 to 2.
        near: The metres within which nothing is drawn. By default it is MuJoCo's near plane, but at most a centimetre
            unless `lod` is False or the model's `znear` is over 0.01.

    Raises:
        ValueError: An option is invalid, or names something that the model lacks.
    """

    _fits_levels = True

    def __init__(
        self,
        model: mujoco.MjModel,
        splats: Mapping[str, Splats] | None = None,
        camera: str | int = 0,
        *,
        width: int = options.USUAL_SIDE,
        height: int = options.USUAL_SIDE,
        outputs: Sequence[str] = ("rgb",),
        backend: str = "auto",
        lod: bool = True,
        shadows: bool | str = True,
        samples: int = 1,
        crop: Sequence[float] | None = None,
        capacity: int | None = None,
        markers: bool = False,
        groups: Sequence[int] | None = None,
        near: float | None = None,
    ) -> None:
        # Every option is checked before the scene is built, which may be slow.
        if not isinstance(model, mujoco.MjModel):
            raise UserError(f"a Renderer is built from a mujoco.MjModel, not {type(model).__name__}")
        if shadows not in (True, False, "meshes"):
            raise UserError(f'shadows must be True, False or "meshes", not {shadows!r}')
        if splats is None:
            splats = {}
        samples = options.whole_number("samples", samples, options.MAX_SAMPLES)
        width = options.whole_number("width", width, options.MAX_SIDE // samples)
        height = options.whole_number("height", height, options.MAX_SIDE // samples)
        if capacity is not None:
            capacity = options.whole_number("capacity", capacity, options.MAX_CAPACITY)
        if near is None:
            near = options.near_plane(model, lod)
        sensor = options.sensor(model, camera, width, height, crop, near)
        index = options.camera_index(model, camera)
        model = options.showing_groups(model, index, groups)
        output_names = options.outputs(outputs)
        sites = options.sites(model, splats)
        site_splats = [checked(value, f"the splats of site {name!r}") for name, value in splats.items()]
        backend = backends.choose(backend)
        quality = protocol.quality(lod, max(width, height) * samples)
        if not output_names & {"rgb", "color"}:  # Depth and segmentation are those of a pixel's centre.
            quality = dataclasses.replace(quality, coverage_samples=1)
        carriers = [site.id for site in sites]
        options.warn_of_undrawn(model, carriers, markers)
        # Under a caller's jit, as when splats are being fitted, the model's own numbers are still known.
        with jax.ensure_compile_time_eval():
            lens = options.lens(model, index, sensor, samples)

        marker_table = find_markers(model, carriers, markers)
        drawn = MarkedModel(model, marker_table)
        parts, levels = build_parts(drawn, lod)
        textured = model.ntex > 0  # even if no geom has one yet
        with_levels = pack_levels if self._fits_levels else pack_unfitted_levels
        scene = Scene(
            meshes=build_meshes(levels, textured),
            textures=build_textures(model, textured),
            cloud=shared_cloud(next(iter(splats.values()), None), site_splats, with_levels if lod else pack_originals),
        )
        tables = Tables(
            camera=np.array(index, np.int32),
            parts=parts,
            is_cube=model.tex_type != mujoco.mjtTexture.mjTEXTURE_2D,
            defaults=defaults(model),
            markers=marker_table,
            lights=light_table(model),
            sky=sky_table(model),
            terrain=terrain(model, parts),
            table=find_table(model) if site_splats else NO_TABLE,
        )
        shadow_maps = int(shadow_lights(model).sum()) if shadows and parts.casts.any() else 0

        self._plan = Plan(
            backend=backend,
            width=width,
            height=height,
            outputs=output_names,
            samples=samples,
            quality=quality,
            capacity=capacity,
            lens=lens,
            transparent=bool((geom_rgba(drawn)[parts.geom, 3] < OPAQUE).any()),
            color_map=options.color_map(model, index),
        )
        self._layout = Layout(
            sensor=sensor,
            sites=sites,
            textured=textured,
            shadow_maps=shadow_maps,
            wide_shadow_maps=shadow_maps if tables.terrain.any() else 0,
            shadow_size=quality.shadow_size,
            shadows_on_splats=shadows != "meshes",
        )
        self._counts = _element_counts(model)
        self._scene: Scene = jax.device_put(scene)
        self._tables: Tables = jax.device_put(tables)
        self._objects: jax.Array = jax.device_put(_segmentation_table(drawn.objects[parts.geom], sites))

    @property
    def backend(self) -> str:
        """Backend in use: "cpu", "gpu" or "xla"."""
        return self._plan.backend

    @property
    def width(self) -> int:
        """Width of a frame, in pixels."""
        return self._plan.width

    @property
    def height(self) -> int:
        """Height of a frame, in pixels."""
        return self._plan.height

    def __call__(
        self, model: "mujoco.MjModel | mjx.Model", data: "mujoco.MjData | mjx.Data", look: Look | None = None
    ) -> Frame:
        """Render one world. Use `jax.vmap` for many.

        Args:
            model: The model that the renderer was built for, from MuJoCo or MJX. The sizes and colours of its geoms,
                and its materials, lights and camera intrinsics, may differ at each call.
            data: Its state, with the poses of bodies, geoms, sites and cameras up to date, as after `forward`.
            look: Which sites' splats are shown, and in what colours. By default all are shown as they are.

        Returns:
            A frame of `height` by `width` pixels, with the renderer's `outputs`.
        """
        if look is None:
            look = Look()
        if not isinstance(look, Look):
            raise UserError(f"look must be a render.Look, not {type(look).__name__}")
        return self._render(gather(model, data, dict(self._counts)), look)

    def _render(self, fields: dict[str, Array], look: Look) -> Frame:
        return render_fields(self, fields, look)

    def intrinsics(self, model: "mujoco.MjModel | mjx.Model") -> jax.Array:
        """Compute the camera matrix of the frames, in OpenCV's convention: the first pixel's centre is (0, 0).

        Args:
            model: One world's model, from MuJoCo or MJX.

        Returns:
            (3, 3) float32, `[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]`, in pixels of the output, after any crop.
        """
        fields = {name: jnp.asarray(getattr(model, name)) for name in PINHOLE_FIELDS}
        (fx, fy), (cx, cy) = pinhole(self._layout.sensor, self._tables.camera, fields)
        return jnp.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]], jnp.float32)

    def __repr__(self) -> str:
        return f"Renderer({self.width}x{self.height}, outputs={sorted(self._plan.outputs)}, backend={self.backend!r})"

    def tree_flatten(self) -> tuple[_Arrays, _Static]:
        return (self._scene, self._tables, self._objects), (self._plan, self._layout, self._counts)

    @classmethod
    def tree_unflatten(cls, static: _Static, arrays: _Arrays) -> Self:
        renderer = object.__new__(cls)
        renderer._plan, renderer._layout, renderer._counts = static
        renderer._scene, renderer._tables, renderer._objects = arrays
        return renderer


@jax.tree_util.register_pytree_node_class
class RangeRenderer(Renderer):
    """Renderer for measuring. Its levels of detail are finer and not fitted: quicker to build, and truer in depth."""

    _fits_levels = False


@jax.jit
def render_fields(renderer: Renderer, fields: Mapping[str, Array], look: Look) -> Frame:
    """Draw one world's frame, from what `gather` gives."""
    view = build_view(renderer._layout, renderer._tables, in_float32(fields), look)
    return develop(renderer._plan, renderer._scene, view, renderer._objects)


def _element_counts(model: mujoco.MjModel) -> tuple[tuple[str, int], ...]:
    """Return the sizes that each call's model must have, as pairs because JAX hashes them."""
    return ("geom", model.ngeom), ("site", model.nsite), ("camera", model.ncam), ("light", model.nlight)


def _segmentation_table(part_objects: np.ndarray, sites: Sequence[Site]) -> np.ndarray:
    """Return the (id, mjtObj) of each part, then of each site, and last of nothing."""
    rows = part_objects.tolist()
    rows += [(site.id, int(mujoco.mjtObj.mjOBJ_SITE)) for site in sites]
    rows.append((-1, -1))
    return np.array(rows, np.int32)
