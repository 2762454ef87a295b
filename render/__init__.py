"""Batch renderer for MuJoCo models and Gaussian splats, in JAX. Only the names listed here are public.

    splats = render.load_splats("room.ply")
    renderer = render.Renderer(model, {"world": splats}, camera="wrist")
    frame = renderer(model, data)

A Renderer builds its `scene` once, with `levels` of detail. Each call turns one world into a `view`, which the
`pipeline` hands to one of the `backends`. Splat files are read and written in `formats`.
"""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from render import effects
    from render.formats import load_splats, save_splats
    from render.frame import Frame
    from render.lidar import Lidar
    from render.renderer import Renderer
    from render.splats import Splats, concatenate
    from render.view.inputs import Look

__all__ = ["Frame", "Lidar", "Look", "Renderer", "Splats", "concatenate", "effects", "load_splats", "save_splats"]

_MODULES = {"Frame": "frame", "Lidar": "lidar", "Look": "view.inputs", "Renderer": "renderer"}
_MODULES |= {"Splats": "splats", "concatenate": "splats", "load_splats": "formats", "save_splats": "formats"}


def __getattr__(name: str) -> object:
    """Load a public name on first use, so that the command tree in `render.common` starts without JAX."""
    if name == "effects":
        return _importlib.import_module("render.effects")
    if name not in _MODULES:
        raise AttributeError(f"module 'render' has no attribute {name!r}")
    return getattr(_importlib.import_module(f"render.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
