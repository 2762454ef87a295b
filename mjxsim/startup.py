"""What must happen before the rest of `mjxsim` is imported. Importing this module does it."""

import contextlib
import importlib
import importlib.util
import io
from pathlib import Path


def _refuse_shadowed_render() -> None:
    """Give a clear error where a user's own render.py hides our `render` package."""
    spec = importlib.util.find_spec("render")
    if spec is not None and spec.origin and not Path(spec.origin).with_name("splats.py").is_file():
        raise ImportError(f"{spec.origin} hides mjxsim's own `render` package; rename it or run from another folder")


def _import_mjx_quietly() -> None:
    """Hide the two lines that MJX prints when Warp, which is an extra, is absent."""
    with contextlib.redirect_stdout(io.StringIO()):
        importlib.import_module("mujoco.mjx")


_refuse_shadowed_render()
_import_mjx_quietly()
