"""Choosing a backend."""

import functools
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax

from render.backends import cpu, gpu, xla
from render.backends.gpu import launcher, self_check
from render.backends.protocol import Settings
from render.scene import Scene
from render.support.errors import UserError
from render.view.types import Layer, View

Draw = Callable[[Scene, View, jax.Array | None, Settings], Layer]
BACKENDS: dict[str, Draw] = {"cpu": cpu.draw, "gpu": gpu.draw, "xla": xla.draw}


def choose(name: str) -> str:
    """The backend that serves a request for `name`, loaded and ready."""
    if name != "auto" and name not in BACKENDS:
        raise UserError(f"unknown backend {name!r}; use one of auto, {', '.join(BACKENDS)}")
    if name == "auto":
        return _loaded_or_xla(jax.default_backend()) if jax.default_backend() in ("cpu", "gpu") else "xla"
    if name == "gpu":
        return _loaded_or_xla("gpu")
    if name == "cpu":
        try:
            cpu.load()
        except OSError as error:
            raise UserError(f"the cpu backend is not available: {error}") from None
    return name


@functools.cache
def _loaded_or_xla(name: str) -> str:
    """Cached, so that whatever it has to say is said once."""
    try:
        if name == "cpu":
            cpu.load()
        elif jax.default_backend() == "gpu":
            _load_on_cards()
        else:
            launcher.load_emulator()
            warnings.warn('JAX sees no GPU, so backend="gpu" runs its kernels in a slow emulator.', stacklevel=4)
    except (OSError, jax.errors.JaxRuntimeError) as error:
        reason = " ".join(str(error).split())[:300]
        warnings.warn(
            f"the {name} backend is not available: {reason}. Rendering with the xla backend, which is far slower.",
            stacklevel=4,
        )
        return "xla"
    return name


def _load_on_cards() -> None:
    cards = jax.local_devices()
    launcher.load_on_cards(cards)
    with ThreadPoolExecutor(1) as apart:  # from any jit, vmap or mesh that the caller is under
        for card in cards:
            apart.submit(self_check.check, card).result()
