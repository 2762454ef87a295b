"""The renderer that users hold."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from render import backends, options
from render.backends import protocol as settings
from render.frame import Frame
from render.pipeline import Plan, develop
from render.scene import Scene
from render.scene.cloud import build_cloud
from render.scene.meshes import build_meshes
from render.scene.parts import build_parts, geom_rgba, geom_textures
from render.scene.textures import build_textures
from render.splats import Splats, checked
from render.support.errors import UserError
from render.support.names import find
from render.view import Layout, Tables, build_view
from render.view.camera import pinhole
from render.view.inputs import Inputs, Look, gather, in_float32
from render.view.lights import light_table, shadow_lights, terrain
from render.view.parts import material_table
from render.view.sky import sky_table, skybox
from render.view.types import OPAQUE


@jax.tree_util.register_pytree_node_class
class Renderer:
    """Draws a model's geoms, and splats on its sites, from one camera.

    It is a pytree whose arrays all worlds share. Pass it to jitted functions as an argument: closing over it copies
    the scene into the compiled program.

    Args:
        model: The model that is drawn.
        splats: Splats by the name of the site that carries them; "world" is the identity pose.
        camera: A camera's name or id.
        outputs: Any of "rgb", "color", "depth" and "segmentation".
        backend: "cpu", "gpu", "xla", or "auto" for the fastest that works.
        lod: Choose detail by size on screen. False draws every splat and triangle.
        shadows: True, False, or "meshes" for shadows that fall on meshes but not on splats.
        samples: Average samples x samples points in each pixel.
        crop: (x, y, w, h), the part of the sensor that is shown, in its pixels.
        capacity: Room for splats in view on "gpu", and for (tile, primitive) pairs in each stage of "xla". Raise it if
            frames overflow, which on "cpu" they never do.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        splats: Mapping[str, Splats] | None = None,
        camera: str | int = 0,
        *,
        width: int = 128,
        height: int = 128,
        outputs: Sequence[str] = ("rgb",),
        backend: str = "auto",
        lod: bool = True,
        shadows: bool | str = True,
        samples: int = 1,
        crop: Sequence[float] | None = None,
        capacity: int | None = None,
    ) -> None:
        if not isinstance(model, mujoco.MjModel):
            raise UserError(f"a Renderer is built from a mujoco.MjModel, not {type(model).__name__}")
        if not isinstance(splats := {} if splats is None else splats, Mapping):
            raise UserError('splats must be a dict by site name, such as {"world": splats}')
        if shadows not in (True, False, "meshes"):
            raise UserError(f'shadows must be True, False or "meshes", not {shadows!r}')
        samples = options.whole_number("samples", samples, 16)
        width = options.whole_number("width", width, options.MAX_SIDE // samples)
        height = options.whole_number("height", height, options.MAX_SIDE // samples)
        capacity = None if capacity is None else options.whole_number("capacity", capacity, 2**29)
        sensor, wanted = options.sensor(model, camera, width, height, crop), options.outputs(outputs)
        sites = tuple((name, -1 if name == "world" else find(model, "site", name)) for name in splats)
        clouds = [checked(value, f"the splats of site {name!r}") for name, value in splats.items()]
        backend, quality = backends.choose(backend), settings.quality(lod, max(width, height) * samples)
        options.warn_of_undrawn(model)

        # Under a caller's jit, as when splats are being fitted, the model's own numbers are still known.
        with jax.ensure_compile_time_eval():
            lens = options.lens(model, sensor, samples)
        parts, levels = build_parts(model, lod)
        textured = bool((geom_textures(model)[parts.geom] >= 0).any()) or skybox(model) >= 0
        transparent = bool((geom_rgba(model)[parts.geom, 3] < OPAQUE).any())
        shadow_maps = int(shadow_lights(model).sum()) if shadows and parts.casts.any() else 0
        huge = terrain(model, parts)
        maps = (shadow_maps, shadow_maps * bool(huge.any()), quality.shadow_size)
        objects = [(geom, int(mujoco.mjtObj.mjOBJ_GEOM)) for geom in parts.geom]
        objects += [(site, int(mujoco.mjtObj.mjOBJ_SITE)) for _, site in sites] + [(-1, -1)]

        self._plan = Plan(backend, width, height, wanted, samples, quality, capacity, lens, transparent)
        self._layout = Layout(sensor, sites, textured, *maps, shadows != "meshes")
        self._counts = (("geom", model.ngeom), ("site", model.nsite), ("camera", model.ncam), ("light", model.nlight))
        scene = Scene(build_meshes(levels, textured), build_textures(model, textured), build_cloud(clouds, lod))
        tables = Tables(parts, material_table(model), light_table(model), sky_table(model), huge)
        self._scene, self._tables, self._objects = jax.device_put((scene, tables, np.array(objects, np.int32)))

    @property
    def backend(self) -> str:
        """The backend in use."""
        return self._plan.backend

    @property
    def width(self) -> int:
        """Of a frame, in pixels."""
        return self._plan.width

    @property
    def height(self) -> int:
        """Of a frame, in pixels."""
        return self._plan.height

    def __call__(self, model: Any, data: Any, look: Look | None = None) -> Frame:
        """Render one world, from MJX or plain MuJoCo structs. Use jax.vmap for many."""
        if look is not None and not isinstance(look, Look):
            raise UserError(f"look must be a render.Look, not {type(look).__name__}")
        return _render(self, gather(model, data, dict(self._counts)), look or Look())

    def intrinsics(self, model: Any) -> jax.Array:
        """OpenCV's 3x3 matrix for the output, in which the first pixel's centre is (0, 0)."""
        fields = {name: jnp.asarray(getattr(model, name)) for name in ("cam_fovy", "cam_intrinsic", "cam_sensorsize")}
        (fx, fy), (cx, cy) = pinhole(self._layout.sensor, fields)
        return jnp.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]], jnp.float32)

    def __repr__(self) -> str:
        plan = self._plan
        return f"Renderer({plan.width}x{plan.height}, outputs={sorted(plan.outputs)}, backend={plan.backend!r})"

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self._scene, self._tables, self._objects), (self._plan, self._layout, self._counts)

    @classmethod
    def tree_unflatten(cls, static: Any, arrays: Any) -> "Renderer":
        self = object.__new__(cls)
        (self._plan, self._layout, self._counts), (self._scene, self._tables, self._objects) = static, arrays
        return self


@jax.jit
def _render(renderer: Renderer, inputs: Inputs, look: Look) -> Frame:
    view = build_view(renderer._layout, renderer._tables, in_float32(inputs), look)
    return develop(renderer._plan, renderer._scene, view, renderer._objects)
