"""A clear error for users whose own render.py hides ours. It must run before anything imports `render`."""

import importlib.util
from pathlib import Path


def _check() -> None:
    spec = importlib.util.find_spec("render")
    if spec is not None and spec.origin and not Path(spec.origin).with_name("splats.py").is_file():
        raise ImportError(f"{spec.origin} hides mjxsim's own `render` package; rename it or run from another folder")


_check()
