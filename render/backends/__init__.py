"""Render backends, and the choice among them. Each is a `protocol.Backend`."""

import functools
import warnings

import jax

from render.backends import cpu, gpu, xla
from render.backends.protocol import Backend, Draw
from render.common.errors import UserError

BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (cpu.BACKEND, gpu.BACKEND, xla.BACKEND)}
_FALLBACK = xla.BACKEND  # runs wherever JAX does
_LONGEST_REASON = 300  # characters of a failure that a warning quotes


def choose(name: str) -> str:
    """Choose the name of the backend that serves a request for `name`, loaded and ready."""
    if name == "auto":
        return _load_or_fall_back(_for_platform(jax.default_backend()))
    if name not in BACKENDS:
        raise UserError(f"unknown backend {name!r}; use one of auto, {', '.join(BACKENDS)}")
    backend = BACKENDS[name]
    if backend.falls_back:
        return _load_or_fall_back(backend)
    try:
        backend.load()
    except OSError as error:
        raise UserError(f"the {name} backend is not available: {error}") from None
    return name


def differentiable_draw(backend: Backend) -> Draw:
    """Choose the draw that stands in for `backend.draw` under differentiation."""
    draw = BACKENDS[backend.gradients_from].draw_differentiably
    assert draw is not None
    return functools.partial(draw, blend_rows=backend.blend_rows)


def _for_platform(platform: str) -> Backend:
    for backend in BACKENDS.values():
        if backend.platform == platform:
            return backend
    return _FALLBACK


@functools.cache  # so that each warning is given once
def _load_or_fall_back(backend: Backend) -> str:
    try:
        backend.load()
    except (OSError, jax.errors.JaxRuntimeError) as error:
        reason = " ".join(str(error).split())[:_LONGEST_REASON]
        warnings.warn(
            f"the {backend.name} backend is not available: {reason}. "
            f"Rendering with the {_FALLBACK.name} backend, which is far slower.",
            stacklevel=4,
        )
        return _FALLBACK.name
    return backend.name
