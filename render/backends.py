"""Choosing a backend."""

import functools
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from render import cpu, gpu, xla
from render.scene import Scene
from render.settings import Settings
from render.view.types import Layer, View

_AGREEMENT = 2e-4  # mean difference in colour that rounding explains

Draw = Callable[[Scene, View, Any, Settings], Layer]
BACKENDS: dict[str, Draw] = {"cpu": cpu.draw, "gpu": gpu.draw, "xla": xla.draw}


Trial = Callable[[str], Any]


def choose(name: str, trial: Trial) -> str:
    """`trial(backend)` gives the colours of a small frame."""
    if name == "auto":
        return _fastest(jax.default_backend(), trial)
    if name not in BACKENDS:
        raise ValueError(f"unknown backend {name!r}; use one of auto, {', '.join(BACKENDS)}")
    if name == "cpu":
        try:
            cpu.load()
        except OSError as error:
            raise ValueError(f"the cpu backend is not available: {error}") from None
    return name


@functools.cache
def _fastest(platform: str, trial: Trial) -> str:
    try:
        return choose("cpu", trial) if platform == "cpu" else _proven_gpu(trial) if platform == "gpu" else "xla"
    except ValueError as error:
        warnings.warn(f"{error}. Rendering with the xla backend, which is far slower.", stacklevel=4)
        return "xla"


def _proven_gpu(trial: Trial) -> str:
    try:
        with ThreadPoolExecutor(1) as apart:  # from any jit or vmap that the caller is under
            ours, reference = [apart.submit(trial, name).result() for name in ("gpu", "xla")]
    except Exception as error:  # Mosaic, ptxas and the driver each fail in their own way
        raise ValueError(f"the gpu backend failed on this card ({' '.join(str(error).split())[:200]})") from None
    if not (difference := np.abs(ours - reference).mean()) < _AGREEMENT:
        raise ValueError(f"the gpu backend's test frame differs from xla's by {255 * difference:.2g} of 255")
    return "gpu"
