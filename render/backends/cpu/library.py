"""Loading the build of the C++ kernel that suits this processor."""

import ctypes
import functools
import os
from typing import NamedTuple

import jax

from render.common.libraries import load_library

DRAW = "mjxsim_draw"
BLEND = "mjxsim_blend"
BLEND_GRADIENT = "mjxsim_blend_gradient"
_FOLDER = "render/backends/cpu"


class Library(NamedTuple):
    instruction_set: str
    functions: ctypes.CDLL


def instruction_sets() -> tuple[str, ...]:
    """List the builds of the kernel that this processor can run, the fastest last."""
    count = load_library(_FOLDER, "baseline").mjxsim_runnable_libraries()
    return ("baseline", "avx2", "avx512")[:count]


@functools.cache
def load() -> Library:
    """Load the best build, and register its XLA calls. Raises OSError if there is none."""
    name = os.environ.get("MJXSIM_ISA") or instruction_sets()[-1]
    functions = load_library(_FOLDER, name)
    for target in (DRAW, BLEND, BLEND_GRADIENT):
        jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(getattr(functions, target)), platform="cpu")
    return Library(name, functions)
