"""A batch renderer for MuJoCo models and Gaussian splats, in JAX. Only the names listed here are public.

    splats = render.load_splats("room.ply")
    renderer = render.Renderer(model, {"world": splats}, camera="wrist")
    frame = renderer(model, data)

A Renderer builds its `scene` once, with `levels` of detail. Each call turns one world into a `view`, which the
`pipeline` hands to one of the `backends`. Splat files are read and written in `formats`.
"""

from render import effects
from render.formats import load_splats, save_splats
from render.frame import Frame
from render.lidar import Lidar
from render.renderer import Renderer
from render.splats import Splats, concatenate
from render.view.inputs import Look

__all__ = ["Frame", "Lidar", "Look", "Renderer", "Splats", "concatenate", "effects", "load_splats", "save_splats"]
